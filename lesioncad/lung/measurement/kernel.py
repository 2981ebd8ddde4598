"""Normalisation of the reconstruction kernel, estimated from the image's own power spectrum."""

import numpy as np
from scipy.fft import dctn, idctn

from lesioncad.images.volume import Volume

_LOW_BAND_PER_MM, _HIGH_BAND_PER_MM = (0.08, 0.2), (0.28, 0.52)
_REFERENCE_LOG_RATIO = -3.7
"""Of the power in the high band to that in the low band; typical of lung in a standard kernel."""
_UNSHARP_SIGMA_MM = 0.7
_SHARPENING_AMOUNTS = np.linspace(-0.3, 4, 44)
_ESTIMATION_RANGE_HU = (-1024, 400)


def normalise_kernel(region: Volume) -> Volume:
    """Return axial slices around a nodule, filtered in plane to resemble a standard kernel.

    The kernel is modelled as a standard one followed by unsharp masking, whose amount is estimated and inverted.
    """
    hu, spacing_mm = region.voxels_kji.astype(np.float32), region.grid.spacing_kji_mm
    rows, columns = (np.arange(hu.shape[axis]) / (2 * hu.shape[axis] * spacing_mm[axis]) for axis in (1, 2))
    frequency = np.hypot(rows[:, None], columns)
    low, high = ((frequency > start) & (frequency < stop) for start, stop in (_LOW_BAND_PER_MM, _HIGH_BAND_PER_MM))
    if not (low.any() and high.any()):
        return region
    log_power = np.log1p(np.mean(dctn(hu.clip(*_ESTIMATION_RANGE_HU), axes=(1, 2), norm="ortho") ** 2, axis=0))
    high_pass = 1 - np.exp(-2 * (np.pi * _UNSHARP_SIGMA_MM * frequency) ** 2)
    low_gain, high_gain = (2 * np.log1p(_SHARPENING_AMOUNTS * high_pass[band].mean()) for band in (low, high))
    excess = log_power[high].mean() - log_power[low].mean() - _REFERENCE_LOG_RATIO
    amount = np.interp(excess, high_gain - low_gain, _SHARPENING_AMOUNTS)
    spectrum = dctn(hu, axes=(1, 2)) / (1 + amount * high_pass)
    softened: Volume = region.replace_voxels(idctn(spectrum, axes=(1, 2)))
    return softened
