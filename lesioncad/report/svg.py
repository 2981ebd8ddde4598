"""SVG rendering of a `ReportFigure`, for browsers and for Qt, which supports only SVG Tiny.

The longer side of the image is `_VIEW_SIZE` user units, and the image is centred in a square view box.
"""

import base64
import io
from collections.abc import Iterator
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from skimage.measure import find_contours

from lesioncad.images.grid import FloatArray
from lesioncad.images.terminology import Colour
from lesioncad.report.model import MaskOverlay, ReportFigure

_VIEW_SIZE = 100
_MAX_SIDE_PX, _MAX_LOCATOR_SIDE_PX = 640, 256
_MAX_LOSSLESS_PIXEL_COUNT = 160 * 160
_SCALE_BAR_LENGTHS_MM = (100, 50, 20, 10, 5, 2, 1)
_MAX_SCALE_BAR_UNITS = 32
_LINE_COLOUR = "#ff5a36"


def format_css_colour(colour: Colour) -> str:
    return "#" + bytes(round(255 * channel) for channel in colour).hex()


def render_svg(figure: ReportFigure, size_px: int | None = None) -> str:
    """Return an `svg` element to inline in HTML or, with `size_px`, a standalone SVG document of that size."""
    row_count, column_count = figure.pixels_yx.shape
    units_per_pixel_xy = (
        np.array([1, figure.pixel_aspect]) * _VIEW_SIZE / max(column_count, row_count * figure.pixel_aspect)
    )
    width, height = (units_per_pixel_xy * (column_count, row_count)).round(2).tolist()
    root = _create_element("svg", viewBox=f"0 0 {_VIEW_SIZE} {_VIEW_SIZE}", role="img", aria_label=figure.caption)
    if size_px:
        root.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "xmlns:xlink": "http://www.w3.org/1999/xlink"}
        root.attrib |= {"width": str(size_px), "height": str(size_px)}
    image = _create_element("image", width=width, height=height, preserveAspectRatio="none")
    image.set("xlink:href", _encode_image_uri(figure))
    image_group = _create_element(
        "g",
        transform=f"translate({(_VIEW_SIZE - width) / 2:g} {(_VIEW_SIZE - height) / 2:g})",
        fill="none",
        stroke_linecap="round",
        stroke_linejoin="round",
    )
    image_group.extend([image, *_create_overlays(figure, units_per_pixel_xy)])
    root.extend([_create_element("rect", width=_VIEW_SIZE, height=_VIEW_SIZE, fill="black"), image_group])
    root.extend(_create_annotations(figure, float(units_per_pixel_xy[0])))
    return ElementTree.tostring(root, encoding="unicode")


def _create_element(tag: str, content: str | None = None, **attributes: object) -> ElementTree.Element:
    """Create an element. In attribute names, a trailing underscore is dropped and others become hyphens."""
    element = ElementTree.Element(
        tag, {name.rstrip("_").replace("_", "-"): str(value) for name, value in attributes.items()}
    )
    element.text = content
    return element


def _create_overlays(figure: ReportFigure, units_per_pixel_xy: FloatArray) -> Iterator[ElementTree.Element]:
    def map_pixels_to_units(points_xy: FloatArray) -> FloatArray:
        return np.asarray(((points_xy + 0.5) * units_per_pixel_xy).round(2))

    def format_path(points_xy: FloatArray) -> str:
        return "M" + " ".join(f"{x:g},{y:g}" for x, y in map_pixels_to_units(points_xy).tolist())

    for overlay in figure.mask_overlays:
        path, colour = "".join(map(format_path, _trace_contours(overlay))), format_css_colour(overlay.colour)
        yield _create_element("path", class_="contour", stroke=colour, stroke_width=0.55, d=path)
    for line in figure.line_overlays:
        ends_xy = np.array([line.start_xy, line.end_xy])
        css_class, stroke_width = ("spicule", 0.45) if line.is_spicule else ("ruler", 0.6)
        style = {"class_": css_class, "stroke": _LINE_COLOUR, "stroke_width": str(stroke_width)}
        yield _create_element("path", **style, d=format_path(ends_xy))
        if line.is_spicule:
            tip_x, tip_y = map_pixels_to_units(ends_xy)[1].tolist()
            yield _create_element("circle", **style, cx=tip_x, cy=tip_y, r=1.6)


def _create_annotations(figure: ReportFigure, units_per_pixel: float) -> Iterator[ElementTree.Element]:
    """Yield the orientation labels and the scale bar."""
    if figure.orientation_labels:
        yield from _create_label(figure.orientation_labels[0], 4, 52)
        yield from _create_label(figure.orientation_labels[1], 50, 7)
    if not figure.pixel_width_mm:
        return
    for length_mm in _SCALE_BAR_LENGTHS_MM:
        length = round(length_mm * units_per_pixel / figure.pixel_width_mm, 2)
        if length <= _MAX_SCALE_BAR_UNITS:
            left = round(96 - length, 2)
            yield _create_element("rect", x=left, y=95.5, width=length, height=1, stroke="black", stroke_width=0.6)
            yield _create_element("rect", class_="scale", x=left, y=95.5, width=length, height=1, fill="white")
            yield from _create_label(f"{length_mm} mm", round(96 - length / 2, 2), 93.5)
            return


def _create_label(text: str, x: float, y: float) -> Iterator[ElementTree.Element]:
    """Yield a black halo and white text over it. SVG Tiny has no `paint-order`."""
    layout = {"x": str(x), "y": str(y), "font_size": "6", "font_weight": "bold", "text_anchor": "middle"}
    yield _create_element("text", text, **layout, stroke="black", stroke_width=0.8, aria_hidden="true")
    yield _create_element("text", text, **layout, fill="white")


def _trace_contours(overlay: MaskOverlay) -> list[FloatArray]:
    contours_yx = find_contours(np.pad(overlay.mask_yx, 1), 0.5, fully_connected="high")
    return [contour_yx[:, ::-1] - 1 + overlay.origin_xy for contour_yx in contours_yx]


def _encode_image_uri(figure: ReportFigure) -> str:
    """Return the windowed image as a data URI. A close-up is lossless and is enlarged by the viewer."""
    black, white = figure.display_range
    grey = ((figure.pixels_yx.astype(np.float32) - black) * (255 / (white - black))).clip(0, 255)
    image, buffer = Image.fromarray(np.rint(grey).astype(np.uint8)), io.BytesIO()
    max_side_px = _MAX_LOCATOR_SIDE_PX if figure.is_locator else _MAX_SIDE_PX
    image.thumbnail((max_side_px, max_side_px), Image.Resampling.BOX)
    image_format = "png" if grey.size <= _MAX_LOSSLESS_PIXEL_COUNT else "jpeg"
    image.save(buffer, image_format, quality=80)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
