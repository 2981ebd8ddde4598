"""Colour overlays on an ultrasound frame, as distinct from a tinted grey map. Its only third-party import is NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.images.grid import BoolArray

_MIN_CHROMA = 30
"""Distance from the frame's tint, in grey levels. JPEG's chroma noise stays below it."""
_TISSUE_LEVELS = (20, 160)
_TINT_TOLERANCE = 1.6
_STRIDE = 2
# In DDTI, coloured calipers cover at most 0.1% of a frame.
_MIN_FRAME_FRACTION = 0.002


def find_coloured_pixels(pixels: NDArray[Any], grey_yx: NDArray[np.uint8]) -> BoolArray:
    """Return the pixels of one frame that its tint does not explain; none if they are only calipers or text.

    A tint gives all tissue one hue, at a chroma that is at most proportional to brightness. `grey_yx` is the
    luma of `pixels`.
    """
    if pixels.ndim < 3 or pixels.shape[2] < 3 or not grey_yx.any():
        return np.zeros(grey_yx.shape, bool)
    red, green, blue = np.moveaxis(pixels[::_STRIDE, ::_STRIDE, :3], 2, 0).astype(np.float32)
    levels = grey_yx[::_STRIDE, ::_STRIDE]
    scale = 1.0 if pixels.dtype == np.uint8 else 255 / float(pixels[..., :3].max())
    chroma = scale * ((red - (green + blue) / 2) + 0.866j * (green - blue))
    is_tissue = (levels >= _TISSUE_LEVELS[0]) & (levels <= _TISSUE_LEVELS[1])
    ratios = chroma[is_tissue] / levels[is_tissue]
    if ratios.size and (tint := complex(np.median(ratios.real), np.median(ratios.imag))):
        chroma -= tint * (chroma / tint).real.clip(0, _TINT_TOLERANCE * levels)
    coloured = np.abs(chroma) > _MIN_CHROMA
    for axis in (0, 1):  # Removes thin strokes.
        coloured &= np.roll(coloured, 1, axis)
    if coloured.mean() < _MIN_FRAME_FRACTION:
        return np.zeros(grey_yx.shape, bool)
    return np.asarray(coloured.repeat(_STRIDE, 0).repeat(_STRIDE, 1)[: len(grey_yx), : grey_yx.shape[1]])
