"""The regions of an ultrasound frame that the networks take as input."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lesioncad.images.grid import Grid
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume, compute_bounding_box

BOX_PATCH_SHAPE_YX = (128, 128)
BOX_CONTEXT_SCALE = 1.5
"""The patch's size divided by the box's."""
FIELD_PATCH_SHAPE_YX = (192, 256)

_RESAMPLED_PIXEL_COUNT = 360 * 560
_MIN_CONTRAST = 0.012
_MIN_BRIGHTNESS = 0.04
_MIN_FIELD_WIDTH_PX = 21
_MIN_PANEL_AREA_FRACTION = 0.25


def convert_frame_to_volume(frame_yx: NDArray[np.generic]) -> Volume:
    """Return `frame_yx` as a one-slice volume whose patient coordinates are pixel indices."""
    return Volume(frame_yx[None], np.eye(4))


def create_box_grid(box_xyxy: ArrayLike, shape_yx: ArrayLike, context_scale: float = 1.0) -> Grid:
    """Return a grid of `shape_yx` that covers the inclusive `box_xyxy`, enlarged by `context_scale`."""
    x0, y0, x1, y1 = np.asarray(box_xyxy, float)
    height, width = np.asarray(shape_yx)
    spacing = 1, (y1 - y0 + 1) * context_scale / height, (x1 - x0 + 1) * context_scale / width
    return Grid((1, 1, 1), np.eye(4)).create_patch_grid(((x0 + x1) / 2, (y0 + y1) / 2, 0), (1, height, width), spacing)


def detect_field_of_view_box(frame_yx: NDArray[np.uint8]) -> tuple[int, int, int, int] | None:
    """Return the box around the speckled region, or None. Borders are flat, and text and scales are thin."""
    frame = convert_frame_to_volume(frame_yx)
    step = (frame_yx.size / _RESAMPLED_PIXEL_COUNT) ** 0.5
    resampled = resample_volume(frame, frame.grid.create_respaced_grid((1, step, step)))
    grey = resampled.voxels_kji[0]
    min_contrast, min_brightness = _MIN_CONTRAST * np.ptp(grey), grey.min() + _MIN_BRIGHTNESS * np.ptp(grey)
    is_speckled = ndimage.morphological_gradient(grey, 3) > min_contrast
    # Speckle reduction leaves tissue smooth, but neither black nor flat.
    is_shaded = (ndimage.morphological_gradient(grey, 11) > min_contrast) & (grey > min_brightness)
    is_textured = ndimage.uniform_filter((is_speckled | is_shaded).astype(np.float32), 5) > 0.6
    eroded = ndimage.minimum_filter(is_textured, _MIN_FIELD_WIDTH_PX)
    labels, component_count = ndimage.label(ndimage.maximum_filter(eroded, _MIN_FIELD_WIDTH_PX))
    if not component_count:
        return None
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    panels = resampled.crop_to_box(
        compute_bounding_box((sizes >= _MIN_PANEL_AREA_FRACTION * sizes.max())[labels][None])
    )
    _, rows, columns = frame.grid.get_covering_box(panels.grid)
    return columns.start, rows.start, columns.stop - 1, rows.stop - 1
