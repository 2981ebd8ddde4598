import numpy as np
import pytest
from scipy import ndimage

from lesioncad.datasets.ground_truth import compute_consensus_mask, read_labelled_ct, unpack_reader_masks
from lesioncad.datasets.manifest import read_cases
from lesioncad.errors import InputError
from lesioncad.images import measurements
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.volume import Volume, create_label_map
from lesioncad.lung.segmentation import gvf_snake, mem
from lesioncad.phantoms.chest import create_chest_phantom
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume

GRID = create_scan_grid((36, 64, 64), (1.25, 0.7, 0.7))
L, P, S = np.moveaxis(GRID.map_kji_to_lps(np.moveaxis(np.indices(GRID.shape_kji), 0, -1)), -1, 0)
SPHERE = create_ellipsoid_mask(GRID, (0, 0, 0), [12] * 3)


@pytest.fixture(params=[gvf_snake.segment_with_gvf_snake, mem.segment_with_mem], ids=["snake", "mem"])
def segment_nodule(request):
    return request.param


@pytest.fixture(scope="module")
def chest():
    return create_chest_phantom(spacing_kji_mm=(2.5, 1.2, 1.2))


def simulate_ct(tissue_fraction, grid=GRID, tissue_hu=30, lung_hu=-850):
    blurred = ndimage.gaussian_filter(tissue_fraction.astype(np.float32), (0.3, 0.6, 0.6))
    noise = np.random.default_rng(0).normal(0, 20, grid.shape_kji)
    return Volume((lung_hu + (tissue_hu - lung_hu) * blurred + noise).astype(np.int16), grid.ijk_to_lps)


@pytest.mark.parametrize("diameter_mm", [4, 6, 8, 12, 20, 30])
def test_a_sphere_measures_within_half_a_millimetre(segment_nodule, diameter_mm):
    distance_mm = np.sqrt((L - 0.1) ** 2 + (P - 0.2) ** 2 + (S - 0.3) ** 2)
    mask = segment_nodule(
        simulate_ct((0.5 + (diameter_mm / 2 - distance_mm) / 0.7).clip(0, 1)), (diameter_mm / 4, 0, 0)
    )
    axes = measurements.measure_in_plane_axes(mask)
    equivalent_diameter_mm = np.cbrt(6 / np.pi * measurements.compute_volume_mm3(mask))
    assert [axes.long.length_mm, axes.short.length_mm, equivalent_diameter_mm] == pytest.approx(
        [diameter_mm] * 3, abs=0.5
    )


def test_a_100_mm_mass_seeded_near_its_edge_is_not_truncated(segment_nodule):
    mass = create_ellipsoid_mask(create_scan_grid((30, 100, 100), (4, 1.2, 1.2)), (0, 0, 0), (100, 70, 90))
    mask = segment_nodule(simulate_ct(mass.voxels_kji, mass.grid), (44, 0, 0))
    assert measurements.measure_in_plane_axes(mask).long.length_mm == pytest.approx(100, abs=2)
    assert compute_mask_dice(mask, mass) > 0.95


def test_a_nodule_is_separated_from_the_pleura(segment_nodule):
    mask = segment_nodule(simulate_ct(SPHERE.voxels_kji | (L > 3)), (-2, 1, 0))
    assert compute_mask_dice(mask, SPHERE) > 0.85
    assert L[create_label_map(GRID, [(1, mask)]).voxels_kji > 0].max() < 6


def test_the_mask_does_not_cross_a_thin_chest_wall_to_the_skin(segment_nodule):
    ct = simulate_ct(SPHERE.voxels_kji | ((L > 3) & (L < 13)))
    ct.voxels_kji[L >= 13] = -1000
    assert compute_mask_dice(segment_nodule(ct, (1, 1, 0)), SPHERE) > 0.85


def test_a_seed_in_the_core_of_a_part_solid_nodule_includes_its_ground_glass(segment_nodule):
    core, whole = (create_ellipsoid_mask(GRID, (0, 0, 0), [diameter_mm] * 3) for diameter_mm in (7, 16))
    assert (
        compute_mask_dice(segment_nodule(simulate_ct(0.7 * core.voxels_kji + 0.3 * whole.voxels_kji), (1, 0, 0)), whole)
        > 0.9
    )


def test_a_nodule_is_separated_from_a_vessel(segment_nodule):
    mask = segment_nodule(simulate_ct(SPHERE.voxels_kji | (np.hypot(P, S) < 1.5)), (2, 1, 0))
    assert measurements.measure_in_plane_axes(mask).long.length_mm == pytest.approx(12, abs=1)
    assert compute_mask_dice(mask, SPHERE) > 0.9


@pytest.mark.parametrize(("tissue_hu", "lung_hu"), [(-650, -850), (900, -850), (30, -1000)])
def test_ground_glass_calcium_and_a_sphere_in_air_are_segmented(segment_nodule, tissue_hu, lung_hu):
    assert (
        compute_mask_dice(segment_nodule(simulate_ct(SPHERE.voxels_kji, GRID, tissue_hu, lung_hu), (2, 1, 0)), SPHERE)
        > 0.87
    )


@pytest.mark.parametrize("slices", [slice(17, 18), slice(17, 19)])
def test_a_crop_of_one_or_two_slices_is_segmented(segment_nodule, slices):
    box = (slices, slice(None), slice(None))
    assert (
        compute_mask_dice(
            segment_nodule(simulate_ct(SPHERE.voxels_kji).crop_to_box(box), (2, 1, -0.6)), SPHERE.crop_to_box(box)
        )
        > 0.9
    )


def test_gantry_tilt_and_voxel_order_change_nothing(segment_nodule):
    ellipsoid = create_ellipsoid_mask(
        create_scan_grid(GRID.shape_kji, (1.25, 0.6, 0.8), tilt_degrees=20), (0, 0, 0), (16, 10, 12)
    )
    ct = simulate_ct(ellipsoid.voxels_kji, ellipsoid.grid)
    mask = segment_nodule(ct, (2, 1, 0))
    assert compute_mask_dice(mask, ellipsoid) > 0.92
    assert compute_mask_dice(mask, segment_nodule(reorient_volume(ct, (2, 0, 1), (0, 2)), (2, 1, 0))) == 1


def test_the_phantom_chests_nodules_are_segmented(segment_nodule, chest):
    for point, reference_mask in zip(chest.points_lps_mm, chest.masks, strict=True):
        assert compute_mask_dice(segment_nodule(chest.ct, point), reference_mask) > 0.6


def test_a_seed_outside_a_nodule_is_rejected_with_its_location(segment_nodule, chest):
    k, j, _ = np.array(chest.ct.grid.shape_kji) // 2
    row_hu = ndimage.uniform_filter1d(chest.ct.voxels_kji[k, j].astype(float), 3)
    skin = int(np.argmax(row_hu > -400))
    for i, cause in [(0, "in air"), (skin + 8, "in the chest wall"), (-20, "outside the volume")]:
        with pytest.raises(InputError, match=cause):
            segment_nodule(chest.ct, tuple(chest.ct.grid.map_kji_to_lps([k, j, i])))


@pytest.mark.parametrize(("hu", "cause"), [(-850, "clear lung"), (40, "chest wall")])
def test_a_scan_of_one_tissue_has_no_nodule(segment_nodule, hu, cause):
    with pytest.raises(InputError, match=cause):
        segment_nodule(simulate_ct(np.ones(GRID.shape_kji), tissue_hu=hu), (0, 0, 0))


def test_real_nodules_match_the_radiologists_consensus(segment_nodule, real_data):
    dice_scores = []
    for case in read_cases(real_data / "nodules" / "cases.csv", "val")[::6]:
        ct, reference_mask = read_labelled_ct(case)
        consensus_mask = ct.replace_voxels(compute_consensus_mask(case, unpack_reader_masks(case, reference_mask)))
        dice_scores.append(compute_mask_dice(segment_nodule(ct, tuple(case.parse_numbers("point"))), consensus_mask))
    assert np.mean(dice_scores) > 0.78
