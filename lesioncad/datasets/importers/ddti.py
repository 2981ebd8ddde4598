"""DDTI (Pedraza et al. 2015): `N.xml` describes patient N, whose images `N_K.jpg` lie beside it."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import msgspec
from skimage.draw import polygon2mask

from lesioncad.datasets.importers.ultrasound import add_ultrasound_image, select_disjoint_nodules
from lesioncad.datasets.importers.writer import DatasetWriter, TableCell, build_identity_columns, find_files
from lesioncad.errors import InputError
from lesioncad.io.ultrasound import read_ultrasound

CREDIT = "DDTI (Pedraza et al. 2015), open access"
_DESCRIPTORS = ("tirads", "composition", "echogenicity", "margins", "calcifications")


@dataclass(frozen=True)
class _Point:
    x: float
    y: float


@dataclass(frozen=True)
class _Region:
    points: list[_Point] = field(default_factory=list)


def import_dataset(source_directory: Path, writer: DatasetWriter) -> None:
    if not (files := find_files(source_directory, "*.xml")):
        raise InputError(f"{source_directory} holds no XML file. Give the directory with DDTI's N.xml and N_K.jpg.")
    images = {file.stem: file for file in find_files(source_directory, "*.jpg")}
    for file in writer.iterate_with_progress(files):
        with writer.skip_on_input_error(file.name):
            case = _read_case(file)
            columns: dict[str, TableCell] = {name: case.findtext(name, "").strip() for name in _DESCRIPTORS}
            for name, annotations in _group_annotations_by_image(case, file.stem).items():
                with writer.skip_on_input_error(f"{name}.jpg"):
                    if name not in images:
                        raise InputError("The image is missing. Download it again.")
                    shape_yx = read_ultrasound(images[name]).get_frame().shape
                    masks = [
                        polygon2mask(shape_yx, points) for text in annotations for points in _parse_polygons_yx(text)
                    ]
                    add_ultrasound_image(
                        writer,
                        build_identity_columns(name, file.stem),
                        images[name],
                        select_disjoint_nodules(masks),
                        columns,
                    )


def _read_case(file: Path) -> ElementTree.Element:
    try:
        case = ElementTree.parse(file).getroot()
    except ElementTree.ParseError:
        raise InputError("The XML is truncated or corrupt. Download it again.") from None
    if case.find("mark") is None:
        raise InputError("The XML has no `mark` element, so it is not a DDTI case.")
    return case


def _group_annotations_by_image(case: ElementTree.Element, patient: str) -> dict[str, list[str]]:
    annotations: dict[str, list[str]] = {}
    for mark in case.findall("mark"):
        annotations.setdefault(f"{patient}_{mark.findtext('image', '').strip()}", []).append(mark.findtext("svg", ""))
    return annotations


def _parse_polygons_yx(text: str) -> list[list[tuple[float, float]]]:
    """Parse the text of an `svg` element, which despite its name is JSON."""
    try:
        regions = msgspec.json.decode(text.strip() or "[]", type=list[_Region])
    except msgspec.DecodeError:
        raise InputError("The JSON in its `svg` element is truncated or corrupt.") from None
    return [[(point.y, point.x) for point in region.points] for region in regions if len(region.points) > 2]
