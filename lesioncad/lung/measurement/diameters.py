"""A nodule's axes as the guidelines define them: in the plane where it is longest, and without spicules."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.images.grid import BoolArray, FloatArray
from lesioncad.images.masks import fill_holes
from lesioncad.images.measurements import estimate_slice_diameters_mm, measure_axes_on_longest_slices
from lesioncad.images.ruler import LesionAxes
from lesioncad.images.volume import Mask, crop_to_bounding_box
from lesioncad.lung.findings import AnatomicalPlane

_MIN_AXIS_SCALE = 0.1
_MAX_SPICULE_THICKNESS_MM = 5.0
_SPICULE_THICKNESS_FRACTION = 1 / 3
_THICKNESS_SAMPLING_MM = 1.5


@dataclass(frozen=True)
class NoduleDiameters:
    axes: LesionAxes
    plane: AnatomicalPlane
    axial_axes: LesionAxes


def measure_diameters(mask: Mask, slice_thickness_mm: float) -> NoduleDiameters:
    """Return the axes in the acquisition plane, unless another plane's are longer by more than a pixel.

    A mask includes whole slices that the nodule only partly fills. Across slices it is therefore shortened by
    the difference between `slice_thickness_mm` and the pixel size.
    """
    mask = mask.to_canonical_orientation()
    spacing_mm = mask.grid.spacing_kji_mm
    acquisition_plane = (
        list(AnatomicalPlane)[int(spacing_mm.argmax())]
        if spacing_mm.max() > 1.2 * spacing_mm[0]
        else AnatomicalPlane.AXIAL
    )
    pixel_mm = float(np.delete(spacing_mm, acquisition_plane.slice_axis).max())
    shrunk_mask = _shrink_along_axis(mask, acquisition_plane.slice_axis, slice_thickness_mm - pixel_mm)
    masks = {plane: mask if plane == acquisition_plane else shrunk_mask for plane in AnatomicalPlane}
    lengths_mm = {plane: estimate_slice_diameters_mm(masks[plane], plane.slice_axis).max() for plane in AnatomicalPlane}
    longest_plane = max(
        AnatomicalPlane, key=lambda plane: round(lengths_mm[plane] - pixel_mm * (plane != acquisition_plane), 6)
    )
    axes = {
        plane: measure_axes_on_longest_slices(masks[plane], plane.slice_axis)
        for plane in {longest_plane, AnatomicalPlane.AXIAL}
    }
    return NoduleDiameters(axes[longest_plane], longest_plane, axes[AnatomicalPlane.AXIAL])


def _shrink_along_axis(mask: Mask, axis: int, reduction_mm: float) -> Mask:
    """Return `mask`, which is cropped to its bounding box, scaled about its centre to be `reduction_mm` shorter."""
    shape, step = np.array(mask.grid.shape_kji), np.ones(3)
    step[axis] = max(1 - reduction_mm / (shape[axis] * mask.grid.spacing_kji_mm[axis]), _MIN_AXIS_SCALE)
    return Mask(mask.voxels_kji, mask.grid.create_subgrid((1 - step) * (shape - 1) / 2, shape, step).ijk_to_lps)


def remove_spicules(mask: Mask) -> Mask:
    """Return a canonical `mask` without spicules, which radiologists exclude from the axes, and cropped.

    A spicule extends more than a voxel beyond the mask's opening by a ball. The ball is a third as thick as the
    nodule, and at most 5 mm, so that lobes and flat or pointed nodules stay whole.
    """
    spacing_mm = mask.grid.spacing_kji_mm
    # The thin side of a cavity's wall is not a spicule.
    filled = fill_holes(mask).voxels_kji
    radius_mm = (
        min(_MAX_SPICULE_THICKNESS_MM, _SPICULE_THICKNESS_FRACTION * _estimate_thickness_mm(filled, spacing_mm)) / 2
    )
    radius_voxels = (radius_mm / spacing_mm).astype(int)
    offsets = np.argwhere(np.ones(2 * radius_voxels + 1)) - radius_voxels
    ball = offsets[np.linalg.norm(offsets * spacing_mm, axis=1) <= radius_mm]
    eroded, opened = np.ones_like(filled), np.zeros_like(filled)
    for shifted in _iterate_shifted_arrays(filled, ball):
        eroded &= shifted
    for shifted in _iterate_shifted_arrays(eroded, ball):
        opened |= shifted
    spicules = mask.voxels_kji & ~ndimage.binary_dilation(opened)
    remainder = mask.voxels_kji & (opened | ~ndimage.binary_dilation(spicules))
    return crop_to_bounding_box(mask.replace_voxels(remainder) if remainder.any() else mask)


def _estimate_thickness_mm(voxels: BoolArray, spacing_mm: FloatArray) -> float:
    """Return the approximate diameter of the largest inscribed ball."""
    stride = np.maximum(1, _THICKNESS_SAMPLING_MM // spacing_mm).astype(int)
    coarse = np.pad(voxels[:: stride[0], :: stride[1], :: stride[2]], 1)
    return 2 * float(ndimage.distance_transform_edt(coarse, stride * spacing_mm).max())


def _iterate_shifted_arrays(voxels: BoolArray, offsets: NDArray[np.intp]) -> Iterator[BoolArray]:
    """Yield `voxels` shifted by each offset. Combining these is far faster than SciPy's morphology with a ball."""
    radius_voxels = offsets.max(axis=0)
    padded = np.pad(voxels, radius_voxels[:, None].repeat(2, axis=1))
    for corner in offsets + radius_voxels:
        yield padded[tuple(map(slice, corner, corner + voxels.shape))]
