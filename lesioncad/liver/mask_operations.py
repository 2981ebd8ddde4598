"""Corrections of tumour masks: growing, shrinking, merging and splitting. All masks lie on one scan's grid."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, Grid, IndexBox, Point
from lesioncad.images.masks import fill_holes
from lesioncad.images.volume import Mask, Volume, create_label_map, crop_to_bounding_box

MAX_OFFSET_MM = 10.0
_MAX_MERGE_GAP_MM = 20.0
_MIN_CLOSING_RADIUS_MM = 5.0


def offset_mask(scan_grid: Grid, mask: Mask, offset_mm: float) -> Mask:
    """Return `mask` with its surface moved outwards by `offset_mm`, or inwards if that is negative."""
    if not abs(offset_mm) <= MAX_OFFSET_MM:
        raise InputError(f"The offset is {offset_mm:g} mm. Grow or shrink by at most {MAX_OFFSET_MM:g} mm at a time.")
    padded = _paint_union(scan_grid, [mask], max(offset_mm, 0))
    result = crop_to_bounding_box(padded.replace_voxels(_compute_signed_distance_mm(padded) < offset_mm))
    if not result.voxels_kji.size:
        raise InputError(f"Shrinking by {-offset_mm:g} mm would erase the lesion. Shrink it less, or remove it.")
    return result


def merge_masks(scan_grid: Grid, masks: Sequence[Mask]) -> Mask:
    """Return one connected mask: the union of `masks`, closed with the smallest ball that joins them."""
    radius_mm = _MIN_CLOSING_RADIUS_MM
    while radius_mm <= 2 * _MAX_MERGE_GAP_MM:
        union = _paint_union(scan_grid, masks, radius_mm)
        spacing_kji_mm = union.grid.spacing_kji_mm
        dilated = ndimage.distance_transform_edt(~union.voxels_kji, spacing_kji_mm) <= radius_mm
        closed = union.voxels_kji | (ndimage.distance_transform_edt(dilated, spacing_kji_mm) > radius_mm)
        components = union.replace_voxels(ndimage.label(closed)[0])
        if set.intersection(*(set(np.unique(components.get_masked_values(mask))) for mask in masks)):
            return fill_holes(crop_to_bounding_box(union.replace_voxels(closed)))
        radius_mm *= 2
    raise InputError("These lesions are too far apart to merge. Drag one lesion's ruler across all of them instead.")


def unite_masks(scan_grid: Grid, masks: Sequence[Mask]) -> Mask:
    return crop_to_bounding_box(_paint_union(scan_grid, masks, 0))


def split_mask(mask: Mask, points_lps_mm: tuple[Point, Point]) -> tuple[Mask, Mask]:
    """Return the parts of `mask` around two points, divided by a plane that lies nearer to the smaller part."""
    mask = mask.to_canonical_orientation()
    voxels_kji = np.argwhere(mask.voxels_kji)
    voxels_lps_mm = mask.grid.map_kji_to_lps(voxels_kji)
    gaps_mm, nearest = KDTree(voxels_lps_mm, balanced_tree=False).query(points_lps_mm)
    if gaps_mm.max() > mask.grid.spacing_kji_mm.max() or nearest[0] == nearest[1]:
        raise InputError("Splitting needs two different points inside one lesion. Give the centre of each part.")
    first_mm, second_mm = (np.linalg.norm(voxels_lps_mm - point_lps_mm, axis=1) for point_lps_mm in points_lps_mm)
    # A power diagram weighted by the depth at each point is exact for two overlapping spheres.
    depth_mm = -_compute_signed_distance_mm(mask)[*voxels_kji[nearest].T]
    separation_mm = first_mm[nearest[1]]
    bias_mm2 = np.clip(depth_mm[0] ** 2 - depth_mm[1] ** 2, -0.8 * separation_mm**2, 0.8 * separation_mm**2)
    first = np.zeros_like(mask.voxels_kji)
    first[mask.voxels_kji] = first_mm**2 - second_mm**2 < bias_mm2
    return crop_to_bounding_box(mask.replace_voxels(first)), crop_to_bounding_box(
        mask.replace_voxels(mask.voxels_kji & ~first)
    )


def compute_union_box(scan_grid: Grid, masks: Sequence[Mask], margin_mm: float = 0) -> IndexBox:
    """Return the box of `scan_grid` that covers all `masks` and a margin."""
    boxes = [scan_grid.get_covering_box(mask.grid, margin_mm) for mask in masks]
    return tuple(
        slice(min(span.start for span in axis), max(span.stop for span in axis)) for axis in zip(*boxes, strict=True)
    )


def _paint_union(scan_grid: Grid, masks: Sequence[Mask], margin_mm: float) -> Mask:
    """Return the union of `masks` with a margin of `margin_mm` and one voxel, as far as the scan extends."""
    box = compute_union_box(scan_grid, masks, margin_mm + float(scan_grid.spacing_kji_mm.max()))
    labels = create_label_map(scan_grid.crop_to_box(box), [(1, mask) for mask in masks]).to_canonical_orientation()
    return labels.replace_voxels(labels.voxels_kji > 0)


def _compute_signed_distance_mm(mask: Volume) -> FloatArray:
    """Return the distance to the mask's surface, negative inside."""
    padded, spacing_kji_mm = np.pad(mask.voxels_kji, 1), mask.grid.spacing_kji_mm
    outside_mm, inside_mm = (ndimage.distance_transform_edt(side, spacing_kji_mm) for side in (~padded, padded))
    half_voxel_mm = spacing_kji_mm.min() / 2
    return np.asarray(np.where(padded, half_voxel_mm - inside_mm, outside_mm - half_voxel_mm)[1:-1, 1:-1, 1:-1])
