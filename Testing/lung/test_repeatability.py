from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lesioncad.guidelines.growth import VolumeTrend
from lesioncad.guidelines.nodule import Density
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume
from lesioncad.lung.advice.exam import compute_chest_advice
from lesioncad.lung.findings import Method
from lesioncad.lung.measurement.kernel import normalise_kernel
from lesioncad.lung.review import ChestReview, Setting
from lesioncad.lung.segmentation.network import segment_with_network
from Testing.helpers.findings import make_axes, make_chest_findings, make_nodule, make_prior


def compare_nodules(prior_nodule, nodule, thickness_mm=1.25, prior_method=Method.AUTO):
    prior = replace(make_chest_findings(prior_nodule, study_day=0, thickness_mm=thickness_mm), method=prior_method)
    findings = make_chest_findings(nodule, study_day=180, thickness_mm=thickness_mm)
    return compute_chest_advice(findings, ChestReview(Setting.SCREENING), make_prior(prior)).nodules[0]


def create_ball_volume(diameter_mm, noise_hu=0):
    distance_mm = np.linalg.norm(np.indices((64, 64, 64)) - 31.5, axis=0) * 0.6
    hu = -850 + 880 * ndimage.gaussian_filter((distance_mm < diameter_mm / 2).astype(float), 0.8)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 3 * noise_hu, hu.shape), (0, 0.9, 0.9))
    return Volume(hu + noise, np.diag([0.6, 0.6, 0.6, 1]))


def test_a_doubling_on_thin_slices_is_growth_with_an_interval():
    volume = compare_nodules(make_nodule(1, 6), make_nodule(1, 6 * 2 ** (1 / 3))).change.volume
    assert volume.trend is VolumeTrend.GROWING
    assert 0 < volume.interval_percent[0] < 100 < volume.interval_percent[1]


def test_the_same_change_is_growth_on_thin_slices_and_indeterminate_on_thick_ones():
    nodules = make_nodule(1, 6), make_nodule(1, 7)
    assert compare_nodules(*nodules).change.status == VolumeTrend.GROWING
    change = compare_nodules(*nodules, thickness_mm=5).change
    assert change.status == VolumeTrend.INDETERMINATE
    assert change.volume.doubling_days is None


def test_different_methods_widen_the_interval():
    advice = compare_nodules(make_nodule(1, 12), make_nodule(1, 13.2), prior_method=Method.MEM)
    assert advice.change.status == VolumeTrend.INDETERMINATE
    assert any("different methods" in note for note in advice.notes)


@pytest.mark.parametrize(
    ("solid_part_range_mm", "expected_status", "expected_code"),
    [((0, 3, 4), VolumeTrend.INDETERMINATE, "3"), ((2.5, 3, 4), VolumeTrend.GROWING, "4A")],
    ids=["at the threshold", "well above it"],
)
def test_a_new_solid_part_counts_only_if_it_survives_a_moved_threshold(
    solid_part_range_mm, expected_status, expected_code
):
    prior = make_nodule(1, 20, density=Density.GROUND_GLASS, solid_part_range_mm=(0, 0, 3.5))
    current = replace(
        prior, density=Density.PART_SOLID, solid_axes=make_axes(3), solid_part_range_mm=solid_part_range_mm
    )
    advice = compare_nodules(prior, current)
    assert advice.change.status == expected_status
    assert advice.lung_rads.code == expected_code
    assert not any("volume has grown" in note for note in advice.notes)


def test_the_volume_depends_neither_on_the_slice_positions_nor_on_the_seed_point():
    ball, volumes_mm3 = create_ball_volume(7), []
    for first_k, seed_mm in ((1, 17.5), (3, 20)):
        ct = resample_volume(ball, ball.grid.create_subgrid((first_k, 0, 0), (15, 64, 64), (4, 1, 1)))
        volumes_mm3.append(compute_volume_mm3(segment_with_network(ct, (seed_mm, 18.9, 18.9))))
    assert volumes_mm3[0] == pytest.approx(volumes_mm3[1], rel=0.1)


def test_kernel_normalisation_removes_most_of_a_sharp_kernels_effect():
    standard = create_ball_volume(6, noise_hu=20).crop_to_box(np.s_[28:36, :, :])
    hu = standard.voxels_kji
    sharp = standard.replace_voxels(hu + 1.5 * (hu - ndimage.gaussian_filter(hu, (0, 1.3, 1.3))))
    difference_hu = normalise_kernel(sharp).voxels_kji - normalise_kernel(standard).voxels_kji
    assert difference_hu.std() < 0.4 * (sharp.voxels_kji - hu).std()
