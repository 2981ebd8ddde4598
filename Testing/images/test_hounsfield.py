import numpy as np
import pytest
from scipy import ndimage

from lesioncad.errors import InputError
from lesioncad.images.hounsfield import is_window_clipped, validate_hounsfield_units
from lesioncad.images.study import Study
from lesioncad.images.volume import Volume


def create_tissue_bands(*means_hu):
    """Return adjacent noisy bands with the given mean HU."""
    return np.random.default_rng(0).normal(np.repeat(means_hu, 20), 20, (6, 40, 20 * len(means_hu)))


BODY = create_tissue_bands(-1000, -850, -100, 40, 60, 700)
CORNERS = np.indices(BODY.shape)[1] < 8


def create_volume(voxels, **study):
    return Volume(voxels, np.eye(4), Study(**study))


@pytest.mark.parametrize(
    ("voxels", "clipped"),
    [
        pytest.param(BODY.astype(np.int16), False, id="whole scan"),
        pytest.param(np.where(CORNERS, -3024, BODY), False, id="padded"),
        pytest.param(np.where(CORNERS, BODY[0, 0, 0] - 1000 + BODY % 9, BODY), False, id="noisy padding"),
        pytest.param(ndimage.zoom(np.where(CORNERS, -2048, BODY), 1.3), False, id="interpolated padding"),
        pytest.param(create_tissue_bands(-850, -600), False, id="lung alone"),
        pytest.param(create_tissue_bands(-90, 40, 50), False, id="no air"),
        pytest.param(BODY.clip(-40, 160), True, id="liver window"),
        pytest.param(BODY.clip(-1000, 80), True, id="clipped above"),
        pytest.param(np.where(BODY < -500, -1000, 40), False, id="noiseless"),
    ],
)
def test_ct_is_accepted_and_window_clipping_is_detected(voxels, clipped):
    validate_hounsfield_units(create_volume(voxels))
    assert is_window_clipped(create_volume(voxels)) == clipped


@pytest.mark.parametrize(
    "voxels",
    [
        pytest.param(((BODY + 1100) / 8).astype(np.uint8), id="8-bit"),
        pytest.param((BODY + 1024).clip(0).astype(np.uint16), id="not rescaled"),
        pytest.param(np.where(CORNERS, -2000, BODY + 1000), id="not rescaled, padded"),
        pytest.param(ndimage.zoom(np.where(CORNERS, -2000, BODY + 1024), 1.3), id="not rescaled, interpolated"),
        pytest.param(BODY - 1024, id="rescaled twice"),
        pytest.param((BODY - BODY.mean()) / BODY.std(), id="z-scores"),
        pytest.param(ndimage.zoom(np.abs(create_tissue_bands(0, 300, 150)), 1.3), id="resampled MR"),
        pytest.param(np.zeros(BODY.shape), id="blank"),
    ],
)
def test_non_hounsfield_values_are_rejected(voxels):
    with pytest.raises(InputError, match="not Hounsfield units"):
        validate_hounsfield_units(create_volume(voxels))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_single_non_finite_value_is_rejected(value):
    voxels = np.tile(BODY, (1, 4, 2))
    voxels[3, 77, 101] = value
    with pytest.raises(InputError, match="NaN or infinite"):
        validate_hounsfield_units(create_volume(voxels))


def test_a_volume_that_changed_after_validation_is_validated_again():
    ct = create_volume(BODY.copy())
    validate_hounsfield_units(ct)
    ct.voxels_kji[3, 4, 5] = np.nan
    with pytest.raises(InputError, match="NaN"):
        validate_hounsfield_units(ct)


def test_another_modality_is_rejected_whatever_its_values():
    with pytest.raises(InputError, match="MR"):
        validate_hounsfield_units(create_volume(BODY, modality="MR"))
