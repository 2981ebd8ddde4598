"""The paper's segmentation, without a network: speckle filter, equalisation and a localised active contour."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.algorithms import rbac
from lesioncad.algorithms.equalise import equalise_histogram
from lesioncad.algorithms.speckle import apply_lee_filter
from lesioncad.images.masks import fill_holes, get_largest_component
from lesioncad.images.resampling import resample_volume
from lesioncad.images.ultrasound import FrameMask, GreyFrame, PixelBox
from lesioncad.images.volume import Volume, compute_bounding_box, create_label_map
from lesioncad.thyroid.segmentation.region_of_interest import convert_frame_to_volume, create_box_grid

DEFAULT_RBAC_SETTINGS = rbac.RbacSettings(
    radius_px=4, iterations=45, curvature_weight=0.5, initial_contour_weight=0.03, dark_interior_bias=0.1
)
_PATCH_SIZE_PX, _CONTEXT_SCALE = 60, 1.5
"""The box is resampled to a square of this size, with a margin, so that the image's size does not matter."""
_INITIAL_RADIUS_FRACTION, _INITIAL_EXPONENT = 0.84, 2.4
"""The initial contour is the mean nodule shape in a loose box: a superellipse slightly inside it."""


def segment_box_with_rbac(
    frame: GreyFrame, box_xyxy: PixelBox, settings: rbac.RbacSettings = DEFAULT_RBAC_SETTINGS
) -> FrameMask:
    """Return the frame-sized mask of the nodule in `box_xyxy`, evolved from a superellipse."""
    half_px = _PATCH_SIZE_PX / _CONTEXT_SCALE / 2
    offsets = np.abs(np.indices((_PATCH_SIZE_PX, _PATCH_SIZE_PX)) - (_PATCH_SIZE_PX - 1) / 2)
    return _evolve_contour(
        frame,
        box_xyxy,
        np.linalg.norm(offsets, _INITIAL_EXPONENT, axis=0) - _INITIAL_RADIUS_FRACTION * half_px,
        settings,
    )


def refine_mask_with_rbac(frame: GreyFrame, initial_mask: FrameMask) -> FrameMask:
    """Return the mask to which the active contour evolves from `initial_mask`."""
    rows, columns = compute_bounding_box(initial_mask)
    box = columns.start, rows.start, columns.stop - 1, rows.stop - 1
    inside = _extract_patch(initial_mask, box) > 0.5
    distance_transform = ndimage.distance_transform_edt
    return _evolve_contour(
        frame,
        box,
        np.where(inside, 0.5 - distance_transform(inside), distance_transform(~inside) - 0.5),
        DEFAULT_RBAC_SETTINGS,
    )


def extract_filtered_patch(frame: GreyFrame, box_xyxy: PixelBox) -> NDArray[np.float32]:
    """Return the speckle-filtered and equalised patch in which the contour evolves."""
    filtered = apply_lee_filter(_extract_patch(frame, box_xyxy), window_size_px=3)
    # Unlimited equalisation stretches the gland's greys, which moves a dark nodule's edge outward.
    return equalise_histogram(filtered / max(float(filtered.max()), 1), max_slope=1.5, bin_count=32)


def _extract_patch(frame: NDArray[np.generic], box: PixelBox) -> NDArray[np.float32]:
    return np.asarray(
        resample_volume(
            convert_frame_to_volume(frame), create_box_grid(box, (_PATCH_SIZE_PX, _PATCH_SIZE_PX), _CONTEXT_SCALE)
        ).voxels_kji[0]
    )


def _evolve_contour(
    frame: GreyFrame, box: PixelBox, initial_level_set: NDArray[np.floating], settings: rbac.RbacSettings
) -> FrameMask:
    level_set = rbac.evolve_level_set(extract_filtered_patch(frame, box), initial_level_set, settings)
    patch_grid, frame_grid = create_box_grid(box, level_set.shape, _CONTEXT_SCALE), convert_frame_to_volume(frame).grid
    depth = resample_volume(
        Volume(-level_set[None], patch_grid.ijk_to_lps), frame_grid.crop_to_box(frame_grid.get_covering_box(patch_grid))
    )
    component = get_largest_component(depth.replace_voxels(depth.voxels_kji > 0))
    return np.asarray(create_label_map(frame_grid, [(1, fill_holes(component))] if component else []).voxels_kji[0] > 0)
