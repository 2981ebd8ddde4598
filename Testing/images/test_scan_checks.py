from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lesioncad.errors import InputError
from lesioncad.images.orientation import mirror_volume
from lesioncad.images.overrides import apply_overrides
from lesioncad.images.scan_checks import validate_scan
from lesioncad.images.study import PatientAxis, ScanOverrides
from lesioncad.images.volume import Volume
from lesioncad.phantoms.chest import create_chest_phantom
from Testing.helpers.geometry import reorient_volume


@pytest.fixture(scope="module")
def chest():
    return create_chest_phantom((), spacing_kji_mm=(4, 1.5, 1.5)).ct


def validate_with_overrides(ct, **overrides):
    corrected_ct = apply_overrides(ct, ScanOverrides(**overrides))
    validate_scan(corrected_ct)
    return corrected_ct.to_canonical_orientation()


def assert_same_scan(actual, expected):
    np.testing.assert_array_equal(actual.voxels_kji, expected.voxels_kji)
    np.testing.assert_allclose(actual.grid.steps_kji_lps_mm, expected.grid.steps_kji_lps_mm)


@pytest.mark.parametrize(
    "create_variant",
    [
        pytest.param(lambda ct: reorient_volume(ct, (1, 0, 2), [0, 2]), id="another voxel order"),
        pytest.param(lambda ct: ct.crop_to_box(np.s_[:, :, :150]), id="right side"),
        pytest.param(lambda ct: ct.crop_to_box(np.s_[:, :, 80:]), id="left side"),
        pytest.param(lambda ct: ct.crop_to_box(np.s_[30:, :, :]), id="upper chest"),
        pytest.param(lambda ct: ct.crop_to_box(np.s_[30:32, 80:83, 80:83]), id="tiny crop"),
        pytest.param(lambda ct: ct.replace_voxels(ct.voxels_kji.repeat(2, axis=0)), id="repeated slices"),
        pytest.param(lambda ct: ct.replace_voxels(ndimage.zoom(ct.voxels_kji[30:33], (20, 1, 1), order=1)), id="zoom"),
        pytest.param(lambda ct: ct.replace_voxels(ct.voxels_kji // 50 * 50), id="quantised"),
        pytest.param(lambda ct: Volume(ct.voxels_kji[:, 60:124, 40:104], np.eye(4)), id="crop resampled to 1 mm"),
    ],
)
def test_an_ordinary_scan_passes(chest, create_variant):
    assert validate_scan(create_variant(chest)) is None


@pytest.mark.parametrize("axis", PatientAxis)
def test_a_mirrored_header_is_refused_until_it_is_flipped(chest, axis):
    mirrored_ct = mirror_volume(chest, axis)
    with pytest.raises(InputError, match=f"does not fit the anatomy.*--flip {axis}"):
        validate_scan(mirrored_ct)
    assert_same_scan(validate_with_overrides(mirrored_ct, flip=(axis,)), chest)
    validate_with_overrides(mirrored_ct, skip_scan_checks=True)


def test_situs_inversus_must_be_declared_and_present(chest):
    mirrored_ct = mirror_volume(chest, PatientAxis.LEFT_RIGHT)
    with pytest.raises(InputError, match="--situs-inversus"):
        validate_scan(mirrored_ct)
    assert_same_scan(validate_with_overrides(mirrored_ct, situs_inversus=True), mirrored_ct.to_canonical_orientation())
    with pytest.raises(InputError, match="Situs inversus is declared"):
        validate_with_overrides(chest, situs_inversus=True)


@pytest.mark.parametrize("origin_mm", [0, 1])
def test_a_placeholder_geometry_needs_a_spacing(chest, origin_mm):
    matrix = np.eye(4)
    matrix[:3, 3] = origin_mm
    ct = Volume(np.pad(chest.voxels_kji, ((0, 0), (30, 30), (0, 0)), "edge"), matrix)
    with pytest.raises(InputError, match=r"placeholder.*--spacing"):
        validate_scan(ct)
    assert validate_with_overrides(ct, spacing_mm=(1.5, 1.5, 4)).grid.spacing_kji_mm.tolist() == [4, 1.5, 1.5]


@pytest.mark.parametrize("phase_count", [2, 3])
def test_interleaved_phases_are_refused_until_one_is_selected(chest, phase_count):
    phases = [chest.voxels_kji + 30 * index * (chest.voxels_kji > 70) for index in range(phase_count)]
    voxels = np.stack(phases, axis=1).reshape(-1, *chest.grid.shape_kji[1:])
    ct = Volume(voxels, chest.ijk_to_lps @ np.diag([1, 1, 1 / phase_count, 1]))
    with pytest.raises(InputError, match=f"--phase 1 {phase_count}"):
        validate_scan(ct)
    assert_same_scan(validate_with_overrides(ct, phase=(2, phase_count)), chest.replace_voxels(phases[1]))


@pytest.mark.parametrize("project", [ndimage.maximum_filter1d, ndimage.minimum_filter1d])
@pytest.mark.parametrize("slab_slice_count", [2, 5])
def test_an_undeclared_sliding_projection_is_refused(chest, project, slab_slice_count):
    with pytest.raises(InputError, match="intensity projection"):
        validate_scan(replace(chest, voxels_kji=project(chest.voxels_kji, slab_slice_count, axis=0)))


@pytest.mark.parametrize("overrides", [{"phase": (3, 2)}, {"spacing_mm": (1, 0, 1)}, {"spacing_mm": (1, 1)}])
def test_invalid_overrides_are_rejected(chest, overrides):
    with pytest.raises(InputError, match=r"no phase 3 of 2|three positive numbers"):
        apply_overrides(chest, ScanOverrides(**overrides))
