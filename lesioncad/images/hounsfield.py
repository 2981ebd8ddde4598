"""Checks that a volume's values are Hounsfield units.

Only DICOM declares the unit of its values, so the checks use their distribution.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.errors import InputError
from lesioncad.images.volume import Volume

_SAMPLES_PER_AXIS = 48
_BELOW_WATER_HU = -10
_BELOW_FAT_HU = -200
BELOW_AIR_HU = -1300
_BONE_HU = 500


def validate_hounsfield_units(ct: Volume) -> None:
    """Raise InputError unless `ct` is a CT in HU. Tight crops and scans clipped to a window are accepted."""
    if not ct.study.may_be_ct:
        raise InputError(f"This is a {ct.study.modality} series, not CT. Choose a CT series.")
    voxels = ct.voxels_kji
    if voxels.ndim != 3 or voxels.size == 0 or voxels.dtype.kind == "c":
        raise InputError(f"The volume has the shape {voxels.shape}. Give a 3D CT volume with one value per voxel.")
    # One NaN invalidates a measurement, so this is the only check that reads every voxel.
    if voxels.dtype.kind == "f" and not math.isfinite(float(voxels.max()) - float(voxels.min())):
        raise InputError("The volume contains NaN or infinite values. Replace them with -1024, or use the original CT.")
    sample = _subsample_voxels(ct)
    if reason := _find_rejection_reason(sample):
        raise InputError(
            f"The values ({sample.min():.4g} to {sample.max():.4g}) are not Hounsfield units: {reason}. "
            "Use the original CT, with its rescale slope and intercept applied once."
        )


def is_window_clipped(ct: Volume) -> bool:
    """Return whether the values are clipped to a soft-tissue window, so that a mean is not a true attenuation."""
    sample = _subsample_voxels(ct)
    low, high = sample.min(), sample.max()
    is_clipped_below = low > 2 * _BELOW_FAT_HU and np.mean(sample == low) > 0.01
    is_clipped_above = (
        high < _BONE_HU and np.mean(sample == high) > 0.001 and np.any((sample < high) & (sample > high - 3))
    )
    return bool(is_clipped_below or (is_clipped_above and np.count_nonzero(sample == high) > 10))


def _subsample_voxels(ct: Volume) -> NDArray[Any]:
    voxels = ct.to_canonical_orientation().voxels_kji
    return voxels[tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in voxels.shape)].astype(float)


def _find_rejection_reason(sample: NDArray[Any]) -> str | None:
    """Return why the values in `sample` cannot be HU, or None if they can."""
    # Scanners pad the corners outside their field of view far below air. Noise or interpolation may spread that value.
    is_padding = sample < BELOW_AIR_HU
    unpadded = sample[~is_padding]
    has_varying_padding = np.mean(is_padding & (sample > sample.min())) > 0.1 * np.mean(sample > sample.min())
    # With the intercept applied twice, air looks like such padding, but only some bone remains near 0.
    if unpadded.size == 0 or (has_varying_padding and np.mean(np.abs(unpadded) < -_BELOW_FAT_HU) < 0.05):
        return "much of the volume lies far below air, which is -1000"
    if np.mean(unpadded < _BELOW_WATER_HU) < 0.01:
        return "air, lung and fat would be negative, so this looks like MR, or an 8-bit, normalised or unscaled image"
    air_fraction, bone_fraction = np.mean(unpadded < _BELOW_FAT_HU), np.mean(unpadded > _BONE_HU)
    # The rim of interpolated padding passes through the values of air.
    if (air_fraction < 0.001 and bone_fraction > 0.1) or (air_fraction < 0.03 and bone_fraction > 0.25):
        return "there is no air, and tissue would be as dense as bone"
    return None
