from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy import ndimage

from lesioncad.errors import InputError
from lesioncad.guidelines.nodule import Density, LungLaterality
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.study import SourceImage, Study
from lesioncad.images.volume import Volume, crop_to_bounding_box
from lesioncad.lung.analysis import characterise_nodule
from lesioncad.lung.findings import AnatomicalPlane, LungNodule, SpiculationClassifier
from lesioncad.lung.measurement.diameters import measure_diameters, remove_spicules
from lesioncad.lung.measurement.laterality import estimate_laterality
from lesioncad.lung.measurement.mip import compute_nodule_mip
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule, PhantomNoduleKind, create_chest_phantom
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume

KINDS = list(PhantomNoduleKind)


@pytest.fixture(scope="module")
def chest():
    return create_chest_phantom(
        [PhantomNodule(site, 16, kind) for site, kind in zip(NODULE_SITES_LPS_MM, KINDS, strict=False)]
    )


@pytest.fixture(scope="module")
def nodules(chest):
    return {kind: characterise_nodule(chest.ct, mask) for kind, mask in zip(KINDS, chest.masks, strict=True)}


def create_ellipsoid_nodule(diameters_mm, spacing_kji_mm=(1.0, 0.7, 0.7), centre_lps_mm=(0.1, 0.2, 0.3), hu=30):
    """Return a CT of a blurred ellipsoid in clear lung, and its mask."""
    shape = np.ceil((np.broadcast_to(diameters_mm, 3)[::-1] + 24) / spacing_kji_mm).astype(int)
    mask = create_ellipsoid_mask(create_scan_grid(shape, spacing_kji_mm), centre_lps_mm, diameters_mm)
    return mask.replace_voxels(
        -860 + (hu + 860) * ndimage.gaussian_filter(mask.voxels_kji * 1.0, 0.5)
    ), crop_to_bounding_box(mask)


def get_numeric_fields(nodule):
    return [
        nodule.volume_mm3,
        nodule.long_axis_mm,
        nodule.short_axis_mm,
        nodule.mean_hu,
        nodule.spiculation_probability,
        nodule.malignancy_probability,
        *nodule.anfis_memberships.values(),
    ]


@pytest.mark.parametrize("diameter_mm", [4, 6, 8, 15, 30])
@pytest.mark.parametrize("thickness_mm", [0.7, 1.25])
def test_a_sphere_measures_its_diameter(diameter_mm, thickness_mm):
    nodule = characterise_nodule(*create_ellipsoid_nodule(diameter_mm, (thickness_mm, 0.7, 0.7)))
    assert nodule.long_axis_mm == pytest.approx(diameter_mm, abs=0.5)
    assert nodule.short_axis_mm == pytest.approx(diameter_mm, abs=0.5)


@pytest.mark.parametrize("thickness_mm", [2.5, 5])
@pytest.mark.parametrize("height_mm", [0, 0.6, 1.25, 2.5])
def test_thick_slices_do_not_lengthen_a_sphere(thickness_mm, height_mm):
    nodule = characterise_nodule(*create_ellipsoid_nodule(7, (thickness_mm, 0.7, 0.7), (0, 0, height_mm)))
    assert nodule.long_axis_mm < 7.5


def test_a_craniocaudal_long_axis_is_measured_outside_the_axial_plane():
    nodule = characterise_nodule(*create_ellipsoid_nodule((8, 11, 24), (2, 0.7, 0.7)))
    assert nodule.plane != AnatomicalPlane.AXIAL
    assert nodule.long_axis_mm == pytest.approx(24, abs=2)
    assert nodule.short_axis_mm == pytest.approx(11, abs=2)
    assert nodule.axial_axes.long.length_mm == pytest.approx(11, abs=0.5)


@pytest.mark.parametrize(
    ("kind", "density"),
    [
        (PhantomNoduleKind.SMOOTH, Density.SOLID),
        (PhantomNoduleKind.PART_SOLID, Density.PART_SOLID),
        (PhantomNoduleKind.GROUND_GLASS, Density.GROUND_GLASS),
    ],
)
def test_density_matches_the_phantom(nodules, kind, density):
    assert nodules[kind].density == density


def test_the_solid_part_is_measured(nodules):
    assert nodules[PhantomNoduleKind.PART_SOLID].solid_axes.long.length_mm == pytest.approx(8, abs=1)


def test_a_small_solid_nodule_diluted_by_a_thick_slice_is_still_solid():
    assert (
        characterise_nodule(*create_ellipsoid_nodule(5, (5, 0.7, 0.7), (0, 0, 2.5), hu=-300)).density == Density.SOLID
    )


def test_a_cavity_does_not_make_a_mass_part_solid():
    ct, mask = create_ellipsoid_nodule(28)
    ct.voxels_kji[create_ellipsoid_mask(ct.grid, (0, 0, 0), 18).voxels_kji] = -980
    assert characterise_nodule(ct, mask).density == Density.SOLID


def test_only_the_calcified_nodule_is_classified_as_calcified(nodules):
    assert [kind for kind, nodule in nodules.items() if nodule.calcified] == [PhantomNoduleKind.CALCIFIED]


def test_calcification_lowers_the_malignancy_probability(nodules):
    assert (
        nodules[PhantomNoduleKind.CALCIFIED].malignancy_probability
        < nodules[PhantomNoduleKind.SMOOTH].malignancy_probability
    )


@pytest.mark.parametrize("classifier", SpiculationClassifier)
def test_spicules_raise_the_spiculation_probability(chest, classifier):
    smooth, spiculated = (
        characterise_nodule(chest.ct, mask, 1, classifier).spiculation_probability for mask in chest.masks[:2]
    )
    assert spiculated > 3 * smooth


def test_spicules_point_outward_and_lie_in_the_projection(chest, nodules):
    nodule, projection = nodules[PhantomNoduleKind.SPICULATED], compute_nodule_mip(chest.ct, chest.masks[1])
    assert len(nodule.spikes) >= 4
    for spicule in nodule.spikes:
        ends = np.array([spicule.start_lps_mm, spicule.end_lps_mm])
        base_mm, tip_mm = np.linalg.norm((ends - nodule.centre_lps_mm)[:, :2], axis=1)
        assert 6 < base_mm < tip_mm
        assert projection.grid.map_lps_to_kji(ends)[:, 0] == pytest.approx([0, 0], abs=1e-6)


def test_spicules_count_in_the_volume_but_not_in_the_axes(chest, nodules):
    nodule, axes_with_spicules = nodules[PhantomNoduleKind.SPICULATED], measure_diameters(chest.masks[1], 2).axes
    assert axes_with_spicules.long.length_mm > 26
    assert 16 < nodule.long_axis_mm < 19.5
    assert nodule.short_axis_mm == pytest.approx(16, abs=1)
    assert nodule.solid_axes.long.length_mm < 19.5
    assert nodule.volume_mm3 == compute_volume_mm3(chest.masks[1])


@pytest.mark.parametrize("diameters_mm", [4, 15, 40, (20, 20, 4), (30, 6, 12)])
@pytest.mark.parametrize("thickness_mm", [0.7, 2.5, 5])
def test_spicule_removal_keeps_a_round_flat_or_long_nodule(diameters_mm, thickness_mm):
    _, mask = create_ellipsoid_nodule(diameters_mm, (thickness_mm, 0.7, 0.7))
    assert np.array_equal(remove_spicules(mask).voxels_kji, mask.voxels_kji)


def test_spicule_removal_keeps_the_thin_wall_of_a_cavity():
    _, mask = create_ellipsoid_nodule(28)
    wall = mask.replace_voxels(mask.voxels_kji & ~create_ellipsoid_mask(mask.grid, (3, 0, 0), 19).voxels_kji)
    assert np.array_equal(remove_spicules(wall).voxels_kji, wall.voxels_kji)


def test_a_smooth_sphere_has_no_spicules():
    assert characterise_nodule(*create_ellipsoid_nodule(14)).spikes == ()


@pytest.mark.parametrize("plane", AnatomicalPlane)
def test_the_projection_shows_what_lies_in_the_slab_and_nothing_beyond(plane):
    ct, mask = create_ellipsoid_nodule(20, (1, 1, 1), (0.5, 0.5, 0.5))
    normal, in_plane = np.roll(np.eye(3)[::-1], -plane.slice_axis, axis=0)[:2]
    for depth_mm, hu in ((3, 500), (9, 900)):
        ct.voxels_kji[tuple(ct.grid.map_lps_to_kji(0.5 + depth_mm * normal + 15 * in_plane).round().astype(int))] = hu
    projection = compute_nodule_mip(ct, mask, plane)
    brightest = np.unravel_index(projection.voxels_kji.argmax(), projection.grid.shape_kji)
    assert projection.voxels_kji.max() == 500
    assert projection.grid.map_kji_to_lps(brightest) == pytest.approx(0.5 + 15 * in_plane)


@pytest.mark.parametrize("classifier", SpiculationClassifier)
def test_predictions_are_equal_for_a_tight_crop_and_the_whole_scan(chest, classifier):
    mask = chest.masks[1]
    box = (chest.ct.grid.get_covering_box(mask.grid)[0], *chest.ct.grid.get_covering_box(mask.grid, 9)[1:])
    whole, cropped = (characterise_nodule(ct, mask, 1, classifier) for ct in (chest.ct, chest.ct.crop_to_box(box)))
    # The kernel is estimated from the surroundings, and spike encoding quantises the small difference.
    tolerance = 0.02 if classifier is SpiculationClassifier.SNP else 0.005
    assert get_numeric_fields(cropped) == pytest.approx(get_numeric_fields(whole), abs=tolerance)
    assert not whole.possibly_truncated
    assert cropped.possibly_truncated
    assert cropped.side is None


@pytest.mark.parametrize(("axes", "flips"), [((2, 0, 1), (0,)), ((0, 1, 2), (1, 2))])
def test_voxel_order_changes_nothing(chest, nodules, axes, flips):
    reoriented = characterise_nodule(
        reorient_volume(chest.ct, axes, flips), reorient_volume(chest.masks[1], axes, flips)
    )
    assert get_numeric_fields(reoriented) == pytest.approx(
        get_numeric_fields(nodules[PhantomNoduleKind.SPICULATED]), abs=1e-4
    )
    assert reoriented.side == nodules[PhantomNoduleKind.SPICULATED].side


@pytest.mark.parametrize("shift_mm", [-300, 0, 300])
def test_laterality_follows_the_anatomy_wherever_the_origin_is(chest, shift_mm):
    matrix = chest.ct.ijk_to_lps.copy()
    matrix[0, 3] += shift_mm
    for x, y, z in NODULE_SITES_LPS_MM:
        assert estimate_laterality(Volume(chest.ct.voxels_kji, matrix), (x + shift_mm, y, z)) == (
            LungLaterality.LEFT if x > 0 else LungLaterality.RIGHT
        )


def test_a_view_of_one_lung_gives_no_laterality(chest):
    one_lung = chest.ct.crop_to_box(np.s_[:, :, : chest.ct.grid.shape_kji[2] // 2 + 10])
    assert estimate_laterality(one_lung, NODULE_SITES_LPS_MM[0]) is None


@pytest.mark.parametrize(("diameter_mm", "category"), [(12, "T1"), (30, "T1"), (40, "T2"), (60, "T3"), (100, "T4")])
def test_a_mass_is_measured_whole_and_marked_beyond_the_validated_range(diameter_mm, category):
    nodule = characterise_nodule(*create_ellipsoid_nodule(diameter_mm, (2, 0.8, 0.8)))
    assert nodule.long_axis_mm == pytest.approx(diameter_mm, abs=0.6)
    assert nodule.beyond_validated_range == (diameter_mm > 30)
    assert sum(nodule.anfis_memberships.values()) == pytest.approx(1)
    assert nodule.anfis_memberships[category] > 0.3
    assert diameter_mm < 30 or nodule.malignancy_probability > 0.5


def test_series_and_image_number_are_those_of_the_measured_slice():
    ct, mask = create_ellipsoid_nodule(10, (2, 0.7, 0.7), (0, 0, 4))
    images = tuple(SourceImage(90 - k, tuple(ct.grid.map_kji_to_lps([k, 0, 0]))) for k in range(17))
    nodule = characterise_nodule(replace(ct, study=Study(series_number=3, images=images)), mask)
    assert nodule.series_number == 3
    assert nodule.image_number == 80


@pytest.mark.parametrize(
    "voxels", [[(9, 9, 9)], [(0, 0, 0)], [(2, 3, 4), (20, 30, 30)], [(k, 9, 9) for k in range(20)]]
)
@pytest.mark.parametrize("pixel_mm", [0.2, 2.0])
@pytest.mark.parametrize("classifier", SpiculationClassifier)
def test_a_degenerate_mask_gives_finite_values(voxels, pixel_mm, classifier):
    ct = Volume(np.full((24, 40, 40), -800, np.int16), np.diag([pixel_mm, pixel_mm, 2, 1]))
    mask = ct.replace_voxels(np.zeros(ct.grid.shape_kji, bool))
    mask.voxels_kji[tuple(np.transpose(voxels))] = True
    assert np.isfinite(get_numeric_fields(characterise_nodule(ct, mask, 1, classifier))).all()


def test_an_empty_mask_is_rejected(chest):
    with pytest.raises(InputError, match="Nodule 4 has an empty"):
        characterise_nodule(chest.ct, chest.masks[0].replace_voxels(np.zeros_like(chest.masks[0].voxels_kji)), 4)


def test_a_nodule_round_trips_through_json(nodules):
    assert (
        msgspec.json.decode(msgspec.json.encode(nodules[PhantomNoduleKind.SPICULATED]), type=LungNodule)
        == nodules[PhantomNoduleKind.SPICULATED]
    )
