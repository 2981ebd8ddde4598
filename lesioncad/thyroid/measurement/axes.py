"""A thyroid nodule's axes in pixels, and the calibration region that contains it."""

import numpy as np
from scipy import ndimage

from lesioncad.images.measurements import measure_longest_component
from lesioncad.images.ultrasound import CalibrationRegion, FrameMask, PixelLayout
from lesioncad.images.volume import compute_bounding_box
from lesioncad.thyroid.findings import Chord, ThyroidNodule

_MAX_OUTSIDE_FRACTION = 0.05
"""The fraction of a mask that may lie outside its calibration region."""
_PIXEL_SIZE_RTOL = 0.01
_MIN_COMPONENT_FRACTION = 0.05


def remove_small_components(frame_mask: FrameMask) -> FrameMask:
    """Return `frame_mask` without components that are small relative to the largest, such as stray brush marks."""
    box = compute_bounding_box(frame_mask)
    labels, _ = ndimage.label(frame_mask[box], np.ones((3, 3)))
    sizes = np.bincount(labels[labels > 0])
    filtered = np.zeros_like(frame_mask)
    filtered[box] = (sizes >= _MIN_COMPONENT_FRACTION * sizes.max())[labels]
    return filtered


def measure_nodule_geometry(frame_mask: FrameMask, layout: PixelLayout, label: int, frame_index: int) -> ThyroidNodule:
    """Return a nodule with its geometry, but without features or predictions."""
    rows, columns = compute_bounding_box(frame_mask)
    cropped_mask, corner_xy = frame_mask[rows, columns], np.array([columns.start, rows.start])
    region, note = _find_calibration_region(frame_mask, layout)
    aspect = region.pixel_height_mm / region.pixel_width_mm if region else layout.pixel_aspect
    pixel_size = np.array([1, aspect])
    axes, component = measure_longest_component(cropped_mask, np.array([[0, 1], [aspect, 0]]))
    long_axis, short_axis = axes / pixel_size + corner_xy
    row_count, column_count = component[compute_bounding_box(component)].shape
    x0, y0, x1, y1 = box = columns.start, rows.start, columns.stop - 1, rows.stop - 1
    left, top, right, bottom = region.box if region else (0, 0, frame_mask.shape[1], frame_mask.shape[0])
    centre_y, centre_x = np.argwhere(cropped_mask).mean(axis=0).tolist()
    return ThyroidNodule(
        label=label,
        frame=frame_index,
        box=box,
        centre_xy=(x0 + centre_x, y0 + centre_y),
        long_axis=Chord(*map(tuple, long_axis.tolist())),
        short_axis=Chord(*map(tuple, short_axis.tolist())),
        width_px=float(column_count),
        height_px=row_count * aspect,
        area_px2=int(np.count_nonzero(cropped_mask)) * aspect,
        pixel_aspect=aspect,
        region_pixel_mm=region.pixel_width_mm if region else None,
        calibration_note=note,
        possibly_truncated=x0 <= left
        or y0 <= top
        or x1 >= min(right, frame_mask.shape[1] - 1)
        or y1 >= min(bottom, frame_mask.shape[0] - 1),
    )


def _find_calibration_region(frame_mask: FrameMask, layout: PixelLayout) -> tuple[CalibrationRegion | None, str | None]:
    """Return the region that contains the mask, or None and, if the file has regions, the reason."""
    if not layout.regions:
        return None, layout.distrust
    area = np.count_nonzero(frame_mask)
    fractions = {region: np.count_nonzero(_crop_to_region(frame_mask, region)) / area for region in layout.regions}
    overlapping = [region for region, fraction in fractions.items() if fraction > _MAX_OUTSIDE_FRACTION]
    sizes_mm = np.array([(region.pixel_width_mm, region.pixel_height_mm) for region in overlapping])
    if overlapping and not np.allclose(sizes_mm, sizes_mm[0], rtol=_PIXEL_SIZE_RTOL):
        return None, "The outline lies in regions of different pixel sizes, so the file's calibration is not used."
    containing = [region for region in overlapping if fractions[region] >= 1 - _MAX_OUTSIDE_FRACTION]
    if not containing:
        return None, "The outline does not lie within one of the file's calibrated regions."
    # A colour box lies inside the B-mode region, and only the latter's edge can truncate a nodule.
    return max(containing, key=lambda region: _crop_to_region(frame_mask, region).size), None


def _crop_to_region(frame_mask: FrameMask, region: CalibrationRegion) -> FrameMask:
    x0, y0, x1, y1 = region.box
    return frame_mask[y0 : y1 + 1, x0 : x1 + 1]
