"""Connected components, overlap and subtraction of masks.

The panels import this module, so SciPy, which is slow to import, is imported where it is needed.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lesioncad.images.grid import Grid, Point
from lesioncad.images.volume import Mask, crop_to_bounding_box

_MIN_DUPLICATE_OVERLAP_FRACTION = 0.5


def iterate_connected_components(mask: Mask, *, fully_connected: bool = False) -> Iterator[Mask]:
    """Yield each component, cropped to its bounding box. Connectivity is 6, or 26 with `fully_connected`."""
    from scipy import ndimage

    labels, _ = ndimage.label(mask.voxels_kji, np.ones((3, 3, 3)) if fully_connected else None)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        yield mask.crop_to_box(box).replace_voxels(labels[box] == label)


def get_largest_component(mask: Mask) -> Mask | None:
    """Return the component with the most voxels, or None if `mask` is empty."""
    return max(iterate_connected_components(mask), key=count_voxels, default=None)


def contains_point(mask: Mask, point_lps_mm: Sequence[float]) -> bool:
    """Return whether the voxel nearest to `point_lps_mm` is set."""
    if not mask.grid.contains_point(point_lps_mm):
        return False
    nearest_kji = mask.grid.map_lps_to_kji(point_lps_mm).round().clip(0, [size - 1 for size in mask.grid.shape_kji])
    return bool(mask.voxels_kji[tuple(nearest_kji.astype(int))])


def find_nearest_component(mask: Mask, point_lps_mm: Point, max_distance_mm: float) -> Mask | None:
    """Return the component nearest to `point_lps_mm`, or None if it is beyond `max_distance_mm`."""

    def compute_distance_mm(component: Mask) -> float:
        offsets_mm = component.grid.map_kji_to_lps(np.argwhere(component.voxels_kji)) - point_lps_mm
        return float(np.linalg.norm(offsets_mm, axis=1).min())

    nearest = min(iterate_connected_components(mask), key=compute_distance_mm, default=None)
    return nearest if nearest and compute_distance_mm(nearest) <= max_distance_mm else None


def fill_holes(mask: Mask) -> Mask:
    """Return `mask` with every closed cavity filled. One labelling pass is far faster than `binary_fill_holes`."""
    from scipy import ndimage

    squeezed_voxels = np.atleast_1d(mask.voxels_kji.squeeze())
    background, _ = ndimage.label(np.pad(~squeezed_voxels, 1, constant_values=True))
    filled = background[(slice(1, -1),) * background.ndim] != background.flat[0]
    return Mask(filled.reshape(mask.grid.shape_kji), mask.ijk_to_lps)


def count_voxels(mask: Mask) -> int:
    return int(np.count_nonzero(mask.voxels_kji))


def count_overlap_voxels(first_mask: Mask, second_mask: Mask) -> int:
    """Return the size of the intersection of two masks on one grid, however each is cropped."""
    first_voxels = first_mask.crop_to_mask(second_mask).voxels_kji
    if not first_voxels.size:
        return 0
    return int(np.count_nonzero(first_voxels & second_mask.crop_to_mask(first_mask).voxels_kji))


def compute_mask_dice(first_mask: Mask, second_mask: Mask) -> float:
    """Return the Dice coefficient of two masks on one grid, or 0 if both are empty."""
    total_count = count_voxels(first_mask) + count_voxels(second_mask)
    return 2 * count_overlap_voxels(first_mask, second_mask) / max(1, total_count)


def is_duplicate_mask(first_mask: Mask, second_mask: Mask) -> bool:
    """Return whether two masks are of one lesion: their intersection is at least half of the smaller."""
    overlap_count = count_overlap_voxels(first_mask, second_mask)
    smaller_count = min(count_voxels(first_mask), count_voxels(second_mask))
    return overlap_count > 0 and overlap_count >= _MIN_DUPLICATE_OVERLAP_FRACTION * smaller_count


def subtract_masks(mask: Mask, other_masks: Iterable[Mask]) -> Mask:
    """Return `mask` without the voxels of `other_masks`, cropped to its bounding box. The result may be empty."""
    remainder = crop_to_bounding_box(mask)
    for other_mask in other_masks:
        if (overlap_view := remainder.crop_to_mask(other_mask).voxels_kji).size:
            overlap_view &= ~other_mask.crop_to_mask(remainder).voxels_kji
    return crop_to_bounding_box(remainder)


def add_disjoint_mask(masks: list[Mask], new_mask: Mask) -> None:
    """Append `new_mask` to the disjoint `masks`, without their voxels.

    Of two duplicates the larger is kept, at the first one's index, because undersizing is the unsafe error.
    """
    duplicate_index = next((index for index, mask in enumerate(masks) if is_duplicate_mask(mask, new_mask)), None)
    remainder = subtract_masks(new_mask, (mask for index, mask in enumerate(masks) if index != duplicate_index))
    if duplicate_index is not None:
        masks[duplicate_index] = max(masks[duplicate_index], remainder, key=count_voxels)
    elif count_voxels(remainder):
        masks.append(remainder)


def resample_mask(mask: Mask, grid: Grid) -> Mask:
    """Return the part of `mask` inside `grid`. A mask on another grid is resampled."""
    from scipy import ndimage

    corners = list(itertools.product(*((-0.5, size - 0.5) for size in mask.grid.shape_kji)))
    corners_kji = grid.map_lps_to_kji(mask.grid.map_kji_to_lps(corners))
    starts, stops = np.rint(corners_kji.min(axis=0) + 0.5).clip(0), np.rint(corners_kji.max(axis=0) + 0.5).clip(0)
    target_grid = grid.crop_to_box(
        tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))
    )
    if not all(target_grid.shape_kji):
        return Mask(np.zeros((0, 0, 0), bool), grid.ijk_to_lps)
    offset, *ends = mask.grid.map_lps_to_kji(target_grid.map_kji_to_lps([[0, 0, 0], *np.eye(3)]))
    steps = (np.array(ends) - offset).T
    if target_grid.shape_kji == mask.grid.shape_kji and np.allclose([*steps, offset], np.eye(4, 3), atol=1e-3):
        voxels = mask.voxels_kji
    else:
        voxels = ndimage.affine_transform(
            mask.voxels_kji, steps, offset, target_grid.shape_kji, order=0, mode="grid-constant"
        )
    return crop_to_bounding_box(Mask(voxels, target_grid.ijk_to_lps).to_canonical_orientation())
