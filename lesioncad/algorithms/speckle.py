"""Speckle filtering of ultrasound."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def apply_lee_filter(image: NDArray[Any], window_size_px: int = 5) -> NDArray[np.float32]:
    """Return `image` after Lee's edge-preserving filter (1980, doi:10.1109/TPAMI.1980.4766994).

    Each pixel moves towards the mean of its square window, by the fraction of the window's variance that
    speckle explains. Displayed ultrasound is log-compressed, which makes speckle additive, so its variance is a
    constant: the median over all windows that are not flat.
    """
    values = image.astype(np.float64)
    mean = ndimage.uniform_filter(values, window_size_px)
    variance = ndimage.uniform_filter(values**2, window_size_px) - mean**2
    is_textured = variance > 1e-9 * values.max() ** 2
    if not is_textured.any():
        return values.astype(np.float32)
    speckle_variance = np.median(variance[is_textured])
    return np.asarray(
        mean + (1 - speckle_variance / np.maximum(variance, speckle_variance)) * (values - mean), np.float32
    )
