"""A diagram of the gland from the front, with each nodule at its side and pole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from lesioncad.images.terminology import SegmentType
from lesioncad.report.formatting import join_nonempty
from lesioncad.report.model import MaskOverlay, ReportFigure
from lesioncad.thyroid.advice import ThyroidNoduleAdvice
from lesioncad.thyroid.review import Pole, ThyroidLaterality

_SIZE_PX = 480
_LOBE_X = {ThyroidLaterality.RIGHT: 125, ThyroidLaterality.LEFT: 355}
_POLE_Y = {Pole.UPPER: 140, Pole.MID: 250, Pole.LOWER: 360}
_ISTHMUS_XY = (240, 315)
_LOBE_RADII_XY = (85, 190)
_MARKER_RADIUS_PX = 26
_ROW_WIDTH_PX = 140
_WHITE, _GLAND_GREY, _TRACHEA_GREY = 255, 205, 238


def build_gland_diagram(nodules: Sequence[ThyroidNoduleAdvice]) -> ReportFigure:
    """A nodule without a side, or in a lobe without a pole, is named in the caption and not drawn."""
    image = Image.new("L", (_SIZE_PX, _SIZE_PX), _WHITE)
    canvas = ImageDraw.Draw(image)
    _draw_gland(canvas)
    overlays, drawn_numbers = [], set()
    for nodule, centre_xy, radius_px in _lay_out_markers(nodules):
        canvas.circle(centre_xy, radius_px, fill=60)
        canvas.text(centre_xy, str(nodule.number), fill=_WHITE, anchor="mm", font_size=1.3 * radius_px)
        y, x = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
        origin_xy = centre_xy[0] - radius_px, centre_xy[1] - radius_px
        colour = SegmentType.THYROID_NODULE.get_colour(nodule.label)
        overlays.append(MaskOverlay(np.hypot(y, x) <= radius_px, origin_xy, colour))
        drawn_numbers.add(nodule.number)
    omitted = join_nonempty(*(nodule.number for nodule in nodules if nodule.number not in drawn_numbers))
    caption = "From the front, not to scale" + (f". Without a position: nodule {omitted}" if omitted else "")
    return ReportFigure(caption, np.asarray(image), (0, _WHITE), 1.0, None, overlays)


def _draw_gland(canvas: ImageDraw.ImageDraw) -> None:
    (radius_x, radius_y), (isthmus_x, isthmus_y), centre_y = _LOBE_RADII_XY, _ISTHMUS_XY, _POLE_Y[Pole.MID]
    canvas.rounded_rectangle((isthmus_x - 42, 30, isthmus_x + 42, _SIZE_PX - 15), 18, fill=_TRACHEA_GREY)
    canvas.rectangle((isthmus_x - 70, isthmus_y - 48, isthmus_x + 70, isthmus_y + 48), fill=_GLAND_GREY)
    for side, x in _LOBE_X.items():
        canvas.ellipse((x - radius_x, centre_y - radius_y, x + radius_x, centre_y + radius_y), fill=_GLAND_GREY)
        canvas.text((x, 30), side.capitalize(), fill=0, anchor="mm", font_size=30)


def _lay_out_markers(
    nodules: Sequence[ThyroidNoduleAdvice],
) -> Iterator[tuple[ThyroidNoduleAdvice, tuple[int, int], int]]:
    """Yield each located nodule with its marker's centre and radius. Nodules at one location form a row."""
    rows = defaultdict[tuple[int, int], list[ThyroidNoduleAdvice]](list)
    for nodule in nodules:
        if nodule.side is ThyroidLaterality.ISTHMUS:
            rows[_ISTHMUS_XY].append(nodule)
        elif nodule.side and nodule.pole:
            rows[_LOBE_X[nodule.side], _POLE_Y[nodule.pole]].append(nodule)
    for (x, y), row in rows.items():
        radius_px = max(2, min(_MARKER_RADIUS_PX, _ROW_WIDTH_PX // (2 * len(row)) - 2))
        for index, nodule in enumerate(row):
            yield nodule, (x + (2 * index + 1 - len(row)) * (radius_px + 2), y), radius_px
