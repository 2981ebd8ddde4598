"""The laterality of a point, estimated from anatomy because a scan's origin is arbitrary."""

import numpy as np
from scipy import ndimage

from lesioncad.guidelines.nodule import LungLaterality
from lesioncad.images.grid import BoolArray, FloatArray, Point
from lesioncad.images.volume import Volume

_PIXEL_MM = 3.0
_AERATED_BELOW_HU = -400
_SLICE_OFFSETS_MM = (0, -15, 15, -40, 40)
"""Near the apex or the base, the nodule's own level may not show both lungs."""
_MIN_CHEST_WIDTH_MM = 100
_MAX_LUNG_WIDTH_MM = 170
_MIN_LUNG_AREA_MM2 = 300
_MIDLINE_MARGIN_MM = 25
_MIN_DISTANCE_DIFFERENCE_MM = 10
"""Near the midline, the other lung must be this much further away than the nearest."""


def estimate_laterality(ct: Volume, point_lps_mm: Point) -> LungLaterality | None:
    """Return the lung that contains the point, or None if it is ambiguous or the scan does not show the midline."""
    canonical_ct = ct.to_canonical_orientation()
    spacing_mm, shape = canonical_ct.grid.spacing_kji_mm, canonical_ct.grid.shape_kji
    if spacing_mm[2] * shape[2] < _MIN_CHEST_WIDTH_MM:
        return None
    stride = np.maximum(1, np.round(_PIXEL_MM / spacing_mm[1:])).astype(int)
    point_kji = canonical_ct.grid.map_lps_to_kji(point_lps_mm)
    slice_indices = (
        np.round(point_kji[0] + np.array(_SLICE_OFFSETS_MM) / spacing_mm[0]).clip(0, shape[0] - 1).astype(int)
    )
    for slice_index in dict.fromkeys(slice_indices.tolist()):
        tissue = canonical_ct.voxels_kji[slice_index, :: stride[0], :: stride[1]] > _AERATED_BELOW_HU
        if laterality := _estimate_slice_laterality(tissue, point_kji[1:] / stride, spacing_mm[1:] * stride):
            return laterality
    return None


def _estimate_slice_laterality(tissue: BoolArray, point_ji: FloatArray, pixel_mm: FloatArray) -> LungLaterality | None:
    tissue_labels, component_count = ndimage.label(ndimage.binary_fill_holes(tissue))
    if not component_count:
        return None
    body = tissue_labels == np.bincount(tissue_labels.ravel())[1:].argmax() + 1
    midline = np.nonzero(body)[1].mean()
    air_labels, _ = ndimage.label(body & ~tissue)
    rows, columns = np.nonzero(air_labels)
    pixel_labels = air_labels[rows, columns]
    areas = np.bincount(pixel_labels)
    offsets_mm = np.bincount(pixel_labels, (columns - midline) * pixel_mm[1]) / areas.clip(1)
    is_lung = (areas * pixel_mm.prod() >= _MIN_LUNG_AREA_MM2) & (np.abs(offsets_mm) >= _MIDLINE_MARGIN_MM)
    if not is_lung.any():
        return None
    on_both_sides = offsets_mm[is_lung].min() < 0 < offsets_mm[is_lung].max()
    shows_both_lungs = on_both_sides and np.ptp(columns[is_lung[pixel_labels]]) * pixel_mm[1] > _MAX_LUNG_WIDTH_MM
    if body[:, [0, -1]].any() and not shows_both_lungs:
        return None
    offset_mm = (point_ji[1] - midline) * pixel_mm[1]
    is_large = areas[pixel_labels] * pixel_mm.prod() >= _MIN_LUNG_AREA_MM2
    distances_mm = np.linalg.norm((np.c_[rows, columns][is_large] - point_ji) * pixel_mm, axis=1)
    nearest_label = pixel_labels[is_large][distances_mm.argmin()]
    if abs(offset_mm) < _MIDLINE_MARGIN_MM:
        # Either lung may cross the midline, so the nearest air decides, if it clearly belongs to one lung.
        contralateral = (is_lung & (offsets_mm * offsets_mm[nearest_label] < 0))[pixel_labels[is_large]]
        difference_mm = distances_mm[contralateral].min(initial=np.inf) - distances_mm.min()
        if not is_lung[nearest_label] or difference_mm < _MIN_DISTANCE_DIFFERENCE_MM:
            return None
        offset_mm = offsets_mm[nearest_label]
    elif is_lung[nearest_label] and offsets_mm[nearest_label] * offset_mm < 0:
        return None  # Position and nearest lung disagree, as after a pneumonectomy.
    return LungLaterality.LEFT if offset_mm > 0 else LungLaterality.RIGHT
