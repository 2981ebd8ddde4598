import itertools

import numpy as np
import pytest

from lesioncad.images import measurements
from lesioncad.images.resampling import resample_volume
from lesioncad.images.study import SourceImage, Study
from lesioncad.images.volume import Mask, Volume, create_label_map, crop_to_bounding_box
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume

ORIENTATIONS = list(itertools.product(itertools.permutations(range(3)), [(), (0,), (1, 2), (0, 1, 2)]))


@pytest.mark.parametrize(("axes", "flips"), ORIENTATIONS)
def test_canonical_orientation_undoes_any_axis_order_and_flip(axes, flips):
    grid = create_scan_grid((4, 5, 6), tilt_degrees=20)
    scan = Volume(np.arange(120).reshape(4, 5, 6), grid.ijk_to_lps)
    canonical = reorient_volume(scan, axes, flips).to_canonical_orientation()
    np.testing.assert_array_equal(canonical.voxels_kji, scan.voxels_kji)
    np.testing.assert_allclose(canonical.ijk_to_lps, scan.ijk_to_lps, atol=1e-9)


@pytest.mark.parametrize(("axes", "flips"), ORIENTATIONS[::5])
def test_a_cropped_mask_keeps_its_position_in_a_label_map(axes, flips):
    mask = create_ellipsoid_mask(create_scan_grid((20, 40, 50), tilt_degrees=15), (3, -2, 1), (12, 8, 9))
    reoriented = reorient_volume(mask, axes, flips)
    np.testing.assert_array_equal(
        create_label_map(reoriented.grid, [(300, crop_to_bounding_box(mask))]).voxels_kji, reoriented.voxels_kji * 300
    )
    assert reoriented.get_masked_values(crop_to_bounding_box(mask)).all()


def test_only_boolean_voxels_give_a_mask():
    ct = Volume(np.zeros((2, 3, 4)), np.eye(4))
    mask = ct.replace_voxels(ct.voxels_kji == 0)
    assert type(mask) is Mask
    assert type(mask.crop_to_mask(mask)) is Mask
    assert type(ct.crop_to_mask(mask)) is Volume
    assert type(mask.replace_voxels(ct.voxels_kji)) is Volume


def test_gantry_tilt_changes_no_volume_or_centre():
    mask = create_ellipsoid_mask(create_scan_grid((40, 80, 80), tilt_degrees=25), (1, 2, 3), (30, 30, 30))
    assert measurements.compute_volume_mm3(mask) == pytest.approx(np.pi / 6 * 30**3, rel=0.01)
    assert measurements.compute_centre_lps_mm(mask) == pytest.approx((1, 2, 3), abs=0.1)


@pytest.mark.parametrize("diameter_mm", [4, 5, 6, 8, 11, 15, 22, 30])
@pytest.mark.parametrize("offset_mm", [0, 0.2, 0.35])
def test_a_sphere_measures_its_diameter(diameter_mm, offset_mm):
    grid = create_scan_grid((41, 60, 60), (1, 0.7, 0.7))
    axes = measurements.measure_in_plane_axes(
        crop_to_bounding_box(create_ellipsoid_mask(grid, (offset_mm, 0.1, 0), [diameter_mm] * 3))
    )
    assert axes.long.length_mm == pytest.approx(diameter_mm, abs=0.5)
    assert axes.short.length_mm == pytest.approx(diameter_mm, abs=0.5)


@pytest.mark.parametrize(("slice_axis", "long_mm", "short_mm"), [(0, 24, 10), (1, 30, 24), (2, 30, 10)])
def test_axes_lie_in_the_chosen_plane(slice_axis, long_mm, short_mm):
    axes = measurements.measure_in_plane_axes(
        create_ellipsoid_mask(create_scan_grid((51, 51, 51), (0.8, 0.5, 0.7)), (0, 0, 0), (24, 10, 30)), slice_axis
    )
    assert axes.long.length_mm == pytest.approx(long_mm, abs=0.7)
    assert axes.short.length_mm == pytest.approx(short_mm, abs=0.7)
    assert axes.long.start_lps_mm[2 - slice_axis] == pytest.approx(axes.short.end_lps_mm[2 - slice_axis])


def test_a_single_voxel_has_axes_no_longer_than_itself():
    assert 0 < measurements.measure_in_plane_axes(Mask(np.ones((1, 1, 1), bool), np.eye(4))).long.length_mm <= 1


def test_image_number_is_that_of_the_nearest_slice_in_a_tilted_series():
    grid = create_scan_grid((5, 200, 8), tilt_degrees=20)
    images = tuple(SourceImage(50 - k, tuple(grid.map_kji_to_lps([k, 0, 0]))) for k in range(5))
    scan = Volume(np.zeros(grid.shape_kji), grid.ijk_to_lps, Study(images=images))
    assert (
        measurements.find_image_number(reorient_volume(scan, (2, 0, 1), (1,)), grid.map_kji_to_lps([3.2, 190, 4])) == 47
    )


def compute_ramp(grid):
    return grid.map_kji_to_lps(np.moveaxis(np.indices(grid.shape_kji), 0, -1)) @ [1, 2, 3]


@pytest.mark.parametrize("spacing_mm", [0.4, 1.4, 4.0])
def test_resampling_preserves_a_linear_ramp(spacing_mm):
    grid = create_scan_grid((30, 70, 70), tilt_degrees=10)
    patch_grid = grid.create_patch_grid((1, 2, 3), (6, 6, 6), [spacing_mm] * 3)
    result = resample_volume(Volume(compute_ramp(grid), grid.ijk_to_lps), patch_grid)
    np.testing.assert_allclose(result.voxels_kji, compute_ramp(patch_grid), atol=0.3)


def test_resampling_clips_before_it_averages_and_fills_outside():
    stripes = Volume(np.tile([-1000, 1000], (4, 4, 2)), np.eye(4))
    result = resample_volume(
        stripes, stripes.grid.create_subgrid((1, 1, 0.5), (1, 1, 3), (1, 1, 2)), clip_range=(-40, 160), fill_value=-7
    )
    np.testing.assert_allclose(result.voxels_kji.ravel(), [60, 60, -7])
