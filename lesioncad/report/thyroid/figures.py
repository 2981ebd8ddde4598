"""Key images of one view of a thyroid nodule."""

from collections.abc import Iterator
from dataclasses import astuple, replace

import numpy as np

from lesioncad.images.terminology import SegmentType
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import Mask, compute_bounding_box
from lesioncad.report.formatting import (
    join_nonempty,
)
from lesioncad.report.model import (
    LineOverlay,
    MaskOverlay,
    ReportFigure,
)
from lesioncad.thyroid.findings import ThyroidNodule
from lesioncad.thyroid.measurement.size import ViewMeasurements

_NODULE = SegmentType.THYROID_NODULE
# Narrow, so that the close-up excludes a patient name burnt into the image.
_CLOSE_UP_MARGIN = 0.15


def build_view_figures(
    ultrasound: Ultrasound, nodule: ThyroidNodule, mask: Mask, view: ViewMeasurements
) -> Iterator[ReportFigure]:
    """Yield the whole image, and a close-up with the contour and axes."""
    frame, pixels = ultrasound.extract_largest_slice(mask)
    rows, columns = box = compute_bounding_box(pixels)
    mask_yx, grey = pixels[box], ultrasound.get_frame(frame)

    def build_figure(caption: str, left: int, top: int, right: int | None, bottom: int | None) -> ReportFigure:
        overlay = MaskOverlay(mask_yx, (columns.start - left, rows.start - top), _NODULE.get_colour(nodule.label))
        return ReportFigure(caption, grey[top:bottom, left:right], (0, 255), nodule.pixel_aspect, None, [overlay])

    name = join_nonempty("Whole image", ultrasound.study.source_name, ultrasound.frame_count > 1 and f"frame {frame}")
    whole_image = build_figure(name, 0, 0, None, None)
    yield replace(whole_image, may_contain_identifiers=True)
    margin = int(np.ceil(_CLOSE_UP_MARGIN * min(mask_yx.shape)))
    left, top = max(0, columns.start - margin), max(0, rows.start - margin)
    lines = [
        LineOverlay((x0 - left, y0 - top), (x1 - left, y1 - top))
        for (x0, y0), (x1, y1) in map(astuple, (nodule.long_axis, nodule.short_axis))
    ]
    close_up = build_figure("Contour and axes", left, top, columns.stop + margin, rows.stop + margin)
    yield replace(close_up, line_overlays=lines, pixel_width_mm=view.pixel_width_mm)
