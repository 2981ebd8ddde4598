"""Key images of a CT, in radiological orientation."""

from collections.abc import Sequence

import numpy as np

from lesioncad.images.grid import Point
from lesioncad.images.ruler import Ruler
from lesioncad.images.terminology import Colour
from lesioncad.images.volume import Mask, Volume
from lesioncad.report.model import LineOverlay, MaskOverlay, ReportFigure

# Indexed by slice axis: the patient directions at the image's left and top edges.
_ORIENTATION_LABELS = ("RA", "RS", "AS")


def extract_slice(
    ct: Volume, point_or_ruler: Point | Ruler, slice_axis: int = 0, width_mm: float | None = None
) -> Volume:
    """Return the canonical slice through a point or a ruler's midpoint, cropped to a square of `width_mm` if given."""
    centre_lps_mm = (
        np.add(point_or_ruler.start_lps_mm, point_or_ruler.end_lps_mm) / 2
        if isinstance(point_or_ruler, Ruler)
        else point_or_ruler
    )
    canonical = ct.to_canonical_orientation()
    centre = np.rint(canonical.grid.map_lps_to_kji(centre_lps_mm)).clip(0, np.subtract(canonical.grid.shape_kji, 1))
    half_size_kji = (
        np.ceil(width_mm / 2 / canonical.grid.spacing_kji_mm) if width_mm else np.array(canonical.grid.shape_kji)
    )
    half_size_kji[slice_axis] = 0
    return canonical.crop_to_box(
        tuple(slice(max(0, int(c - r)), int(c + r) + 1) for c, r in zip(centre, half_size_kji, strict=True))
    )


def compute_close_up_width_mm(long_axis_mm: float, min_width_mm: float) -> float:
    """Return a width that contains any mask of `long_axis_mm` when centred on the midpoint of that axis."""
    return max(min_width_mm, 1.8 * long_axis_mm)


def build_ct_figure(
    caption: str,
    image: Volume,
    window_hu: tuple[float, float],
    *,
    slice_axis: int = 0,
    masks: Sequence[tuple[Mask, Colour]] = (),
    rulers: Sequence[Ruler] = (),
    spicules: Sequence[Ruler] = (),
    is_locator: bool = False,
) -> ReportFigure:
    """Build a figure from a slice that `extract_slice` returned, with the masks and rulers as overlays."""
    row_axis, column_axis = (axis for axis in range(3) if axis != slice_axis)
    row_order = slice(None, None, 1 if slice_axis == 0 else -1)
    pixels = image.voxels_kji.squeeze(slice_axis)[row_order]

    def map_lps_to_xy(lps_mm: Point) -> tuple[float, float]:
        kji = image.grid.map_lps_to_kji(lps_mm)
        return float(kji[column_axis]), float(kji[row_axis] if slice_axis == 0 else len(pixels) - 1 - kji[row_axis])

    mask_overlays = []
    for mask, colour in masks:
        canonical = mask.to_canonical_orientation()
        visible_mask = canonical.crop_to_box(canonical.grid.get_covering_box(image.grid))
        if visible_mask.voxels_kji.any():
            box = image.grid.get_covering_box(visible_mask.grid)
            top = box[row_axis].start if slice_axis == 0 else len(pixels) - box[row_axis].stop
            mask_overlays.append(
                MaskOverlay(
                    visible_mask.voxels_kji.squeeze(slice_axis)[row_order], (box[column_axis].start, top), colour
                )
            )
    lines = [
        LineOverlay(map_lps_to_xy(ruler.start_lps_mm), map_lps_to_xy(ruler.end_lps_mm), is_spicule)
        for group, is_spicule in ((rulers, False), (spicules, True))
        for ruler in group
    ]
    height_mm, width_mm = image.grid.spacing_kji_mm[[row_axis, column_axis]].tolist()
    return ReportFigure(
        caption,
        pixels,
        window_hu,
        height_mm / width_mm,
        width_mm,
        mask_overlays,
        lines,
        _ORIENTATION_LABELS[slice_axis],
        is_locator,
    )
