"""Parses LIDC-IDRI's XML files, each of which holds the readers' annotations of one CT series."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from skimage.draw import polygon

from lesioncad.errors import InputError
from lesioncad.images.grid import Grid, Point, as_point
from lesioncad.images.volume import Mask, crop_to_bounding_box

RATING_NAMES = (
    "subtlety",
    "calcification",
    "sphericity",
    "margin",
    "lobulation",
    "spiculation",
    "texture",
    "malignancy",
)


@dataclass(frozen=True)
class LidcContour:
    z_mm: float
    pixels_ji: tuple[tuple[int, int], ...]
    is_inclusion: bool = True


@dataclass(frozen=True)
class ReaderAnnotation:
    """One reader's contours and ratings of a nodule of 3 mm or more."""

    reader: int
    contours: tuple[LidcContour, ...]
    ratings: dict[str, int]


@dataclass(frozen=True)
class SeriesAnnotation:
    series_uid: str
    reader_annotations: list[ReaderAnnotation] = field(default_factory=list)
    point_marks: list[LidcContour] = field(default_factory=list)
    """Single points: nodules under 3 mm, and non-nodules."""


def read_series_annotation(file: Path) -> SeriesAnnotation | None:
    """Parse `file`. Return None for other XML, such as the dataset's radiograph annotations."""
    try:
        root = ElementTree.parse(file).getroot()
        if not root.tag.endswith("LidcReadMessage"):
            return None
        annotation = SeriesAnnotation(root.findtext("{*}ResponseHeader/{*}SeriesInstanceUid", "").strip())
        for reader, session in enumerate(root.findall("{*}readingSession")):
            annotation.point_marks.extend(_parse_contour(child, "locus") for child in session.findall("{*}nonNodule"))
            for nodule in session.findall("{*}unblindedReadNodule"):
                contours = tuple(_parse_contour(child, "edgeMap") for child in nodule.findall("{*}roi"))
                if all(len(contour.pixels_ji) == 1 for contour in contours):
                    annotation.point_marks.extend(contours)
                else:
                    texts = {name: nodule.findtext(f"{{*}}characteristics/{{*}}{name}", "") for name in RATING_NAMES}
                    ratings = {name: int(text) for name, text in texts.items() if text.strip() not in ("", "0")}
                    annotation.reader_annotations.append(ReaderAnnotation(reader, contours, ratings))
    except (ElementTree.ParseError, ValueError):
        raise InputError("The XML is truncated or corrupt. Download it again.") from None
    return annotation


def map_mark_to_lps(mark: LidcContour, grid: Grid) -> Point:
    return as_point(grid.map_kji_to_lps([_find_slice_index(mark, grid), *mark.pixels_ji[0]]))


def rasterise_annotation(annotation: ReaderAnnotation, grid: Grid) -> Mask:
    """Fill the contours, excluding their own pixels: LIDC readers traced the first pixels outside a nodule."""
    slice_indices = [_find_slice_index(contour, grid) for contour in annotation.contours]
    first_slice = min(slice_indices)
    voxels = np.zeros((max(slice_indices) - first_slice + 1, *grid.shape_kji[1:]), bool)
    for k, contour in sorted(
        zip(slice_indices, annotation.contours, strict=True), key=lambda pair: not pair[1].is_inclusion
    ):
        rows, columns = np.transpose(contour.pixels_ji)
        voxels[k - first_slice][polygon(rows, columns, voxels.shape[1:])] = contour.is_inclusion
        voxels[k - first_slice, rows, columns] = False
    return crop_to_bounding_box(Mask(voxels, grid.create_subgrid((first_slice, 0, 0), voxels.shape).ijk_to_lps))


def _parse_contour(element: Element, point_tag: str) -> LidcContour:
    points = element.findall(f"{{*}}{point_tag}")
    if not points:
        raise ValueError("a contour without points")
    return LidcContour(
        float(element.findtext("{*}imageZposition", "")),
        tuple((int(child.findtext("{*}yCoord", "")), int(child.findtext("{*}xCoord", ""))) for child in points),
        element.findtext("{*}inclusion", "TRUE").strip().upper() == "TRUE",
    )


def _find_slice_index(contour: LidcContour, grid: Grid) -> int:
    k = float((contour.z_mm - grid.ijk_to_lps[2, 3]) / grid.steps_kji_lps_mm[0, 2])
    kji = np.array([(k, *pixel) for pixel in contour.pixels_ji]).round()
    if not (abs(k - kji[0, 0]) < 0.25 and np.all((kji >= 0) & (kji < grid.shape_kji))):
        raise InputError(f"A mark at z = {contour.z_mm:g} mm lies on no image of the series. Download it again.")
    return round(k)
