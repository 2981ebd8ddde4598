from dataclasses import replace

import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.images import measurements
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume, crop_to_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.lung.segmentation.network import segment_with_network
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule, create_chest_phantom
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume

DIAMETERS_MM = (4, 6, 9, 14, 21, 30)


@pytest.fixture(scope="module")
def spheres():
    nodules = [PhantomNodule(*arguments) for arguments in zip(NODULE_SITES_LPS_MM, DIAMETERS_MM, strict=True)]
    return create_chest_phantom(nodules, spacing_kji_mm=(1.25, 0.75, 0.75))


@pytest.mark.parametrize("index", range(len(DIAMETERS_MM)))
def test_spheres_measure_within_half_a_millimetre(spheres, index):
    seed_point = tuple(np.add(NODULE_SITES_LPS_MM[index], 0.15 * DIAMETERS_MM[index]))
    axes = measurements.measure_in_plane_axes(segment_with_network(spheres.ct, seed_point))
    assert (axes.long.length_mm + axes.short.length_mm) / 2 == pytest.approx(DIAMETERS_MM[index], abs=0.5)


def test_voxel_order_changes_nothing(spheres):
    reoriented = segment_with_network(reorient_volume(spheres.ct, (2, 0, 1), (0, 2)), NODULE_SITES_LPS_MM[2])
    assert compute_mask_dice(reoriented, segment_with_network(spheres.ct, NODULE_SITES_LPS_MM[2])) == 1


def test_gantry_tilt_changes_no_volume():
    def measure_volume_mm3(tilt_degrees):
        grid = create_scan_grid((50, 90, 90), (1.25, 0.7, 0.7), tilt_degrees)
        fine = grid.create_respaced_grid((0.42, 0.35, 0.35))
        fill_fraction = resample_volume(create_ellipsoid_mask(fine, (0, 0, 0), (16, 16, 16)), grid).voxels_kji
        noise = np.random.default_rng(0).normal(0, 20, grid.shape_kji)
        return measurements.compute_volume_mm3(
            segment_with_network(Volume(-860 + 900 * fill_fraction + noise, grid.ijk_to_lps), (1, 1, 1))
        )

    assert measure_volume_mm3(20) == pytest.approx(measure_volume_mm3(0), rel=0.03)


@pytest.mark.parametrize(
    ("point_lps_mm", "cause"),
    [((0, -115, 100), "air"), ((0, 100, 100), "outside the lungs"), ((0, 0, 900), "outside the volume")],
)
def test_a_seed_outside_a_nodule_is_rejected(spheres, point_lps_mm, cause):
    with pytest.raises(InputError, match=cause):
        segment_with_network(spheres.ct, point_lps_mm)


def test_a_nodule_in_two_slices_is_segmented(spheres):
    slab = spheres.ct.crop_to_box(
        spheres.ct.grid.get_covering_box(
            spheres.ct.grid.create_patch_grid(NODULE_SITES_LPS_MM[1], (1, 40, 40), (1, 1, 1))
        )
    )
    mask = segment_with_network(slab, NODULE_SITES_LPS_MM[1])
    assert measurements.touches_scan_edge(slab, mask)
    assert measurements.measure_in_plane_axes(mask).long.length_mm == pytest.approx(6, abs=1)


@pytest.mark.parametrize("long_axis_mm", [40, 70, 100])
def test_the_patch_never_truncates_an_enlarged_nodule(real_data, long_axis_mm):
    ct = read_ct(real_data / "chest/LIDC-IDRI-0001")
    labels = read_ct(real_data / "chest/LIDC-IDRI-0001-nodules.nrrd")
    reference_mask = crop_to_bounding_box(labels.replace_voxels(labels.voxels_kji > 0))
    scale = np.diag([long_axis_mm / measurements.measure_in_plane_axes(reference_mask).long.length_mm] * 3 + [1])
    ct, reference_mask = (replace(volume, ijk_to_lps=scale @ volume.ijk_to_lps) for volume in (ct, reference_mask))
    assert (
        compute_mask_dice(segment_with_network(ct, measurements.compute_centre_lps_mm(reference_mask)), reference_mask)
        > 0.75
    )
