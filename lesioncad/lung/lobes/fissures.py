"""Image evidence for the interlobar fissures: faint lines in sagittal slices, and gaps between the vessels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.images.grid import FloatArray

type Integers = NDArray[np.int16]

SUPERSAMPLING = 3
"""Pixels of a sagittal slice along each side of an output voxel."""

_ORIENTATION_COUNT = 10
_STICK_RADIUS_PX, _FLANK_PX = 5, 2
_MAX_CONTRAST_HU = 40
_VESSEL_CONTRAST_HU = 220
_FISSURE_CONTRAST_RANGE_HU = (7, 19)


def compute_fissure_maps(hu: FloatArray, interior: NDArray[np.bool_]) -> tuple[FloatArray, FloatArray]:
    """Return the fissure evidence and the vessel density, from 0 to 1, shaped (k, j, i) like `interior`.

    `hu` has SUPERSAMPLING times as many voxels along k and j. `interior` is the lung without its pleural layer.
    """
    sagittal_hu, interior = np.ascontiguousarray(hu.transpose(2, 0, 1), np.int16), interior.transpose(2, 0, 1)
    mean_hu = np.mean(_split_cells(sagittal_hu), axis=0, dtype=np.float32)
    background_hu = ndimage.uniform_filter(ndimage.minimum_filter(mean_hu, (1, 3, 3)), (1, 3, 3))
    vessel_hu = np.max(_split_cells(sagittal_hu), axis=0) - background_hu
    vessels = (vessel_hu / (2 * max(float(np.median(vessel_hu[interior])), 1))).clip(0, 1)
    contrast_hu = _filter_sticks(sagittal_hu, int(np.median(mean_hu[interior])) + _VESSEL_CONTRAST_HU)
    lines = np.interp(np.max(_split_cells(contrast_hu), axis=0), _FISSURE_CONTRAST_RANGE_HU, (0, 1))
    # Lines among many vessels are small vessels themselves.
    fissures = (lines * (2 - 2.2 * ndimage.uniform_filter(vessels, 3)).clip(0, 1.3)).clip(max=1)
    return (fissures * interior).transpose(1, 2, 0), (vessels * interior).transpose(1, 2, 0)


def _split_cells(images: Integers) -> list[Integers]:
    return [images[:, row::SUPERSAMPLING, column::SUPERSAMPLING] for row, column in np.ndindex((SUPERSAMPLING,) * 2)]


def _filter_sticks(images_hu: Integers, max_hu: int) -> Integers:
    """Return the contrast of the best line through each pixel that continues in both adjacent slices.

    A line's contrast is the lesser of its mean differences from two parallel flanking lines.
    """
    margin = _STICK_RADIUS_PX + _FLANK_PX + 1
    padded = np.pad(images_hu, ((0, 0), (margin, margin), (margin, margin)), "edge")
    centre = _shift_images(padded, _FLANK_PX, (0, 0))
    is_faint = (centre < max_hu).astype(np.int16)
    best = np.zeros_like(images_hu)
    for angle in np.linspace(0, np.pi, _ORIENTATION_COUNT, endpoint=False):
        direction = np.array([np.sin(angle), np.cos(angle)])
        flank = np.round(_FLANK_PX * direction[::-1] * (1, -1)).astype(int)
        stick = np.round(np.outer(np.arange(-_STICK_RADIUS_PX, _STICK_RADIUS_PX + 1), direction)).astype(int)
        sums = []
        for offset in (flank, -flank):
            contrast = (centre - _shift_images(padded, _FLANK_PX, offset)).clip(
                -_MAX_CONTRAST_HU, _MAX_CONTRAST_HU
            ) * is_faint
            sums.append(_shift_images(contrast, _STICK_RADIUS_PX, stick[0]).copy())
            for step in stick[1:]:
                sums[-1] += _shift_images(contrast, _STICK_RADIUS_PX, step)
        both = np.minimum(*sums)
        response, across = _shift_images(both, 1, (0, 0)), np.sign(flank)
        widened = np.maximum(response, np.maximum(_shift_images(both, 1, across), _shift_images(both, 1, -across)))
        neighbour_response = np.minimum(widened[2:], widened[:-2])
        continued_response = np.minimum(response[1:-1], neighbour_response)
        best[1:-1] = np.maximum(best[1:-1], continued_response)
    return best // (2 * _STICK_RADIUS_PX + 1)


def _shift_images(images: Integers, margin: int, offset: tuple[int, int] | NDArray[np.int_]) -> Integers:
    """Return a view of `images` without `margin` pixels on each side, displaced by `offset` (rows, columns)."""
    (row, column), (_, height, width) = offset, images.shape
    return images[:, margin + row : height - margin + row, margin + column : width - margin + column]
