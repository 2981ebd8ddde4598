"""The content of an exported case, in a form that is the same for every organ."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from lesioncad import __version__
from lesioncad.errors import InputError
from lesioncad.export.input_digest import compute_input_digest
from lesioncad.guidelines.lung_rads import LungRadsAssessment
from lesioncad.images.grid import Grid
from lesioncad.images.ruler import LesionAxes
from lesioncad.images.study import Study
from lesioncad.images.terminology import AnatomySegment, CodedConcept, SegmentType
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import Mask, Volume
from lesioncad.models.card import ModelCard
from lesioncad.report.free_text import FreeText, format_full_impression
from lesioncad.report.model import Report
from lesioncad.report.signature import WITHHELD_SIGNATURE, Signature

RESULT_FILE = "result.json"
SEGMENTATION_FILE = "segmentation.seg.nrrd"
LOBES_FILE = "lobes.seg.nrrd"
ANATOMY_FILES = (LOBES_FILE, "couinaud.seg.nrrd", "vessels.seg.nrrd")
REPORT_FILE = "report.html"
PDF_REPORT_FILE = "report.pdf"
LESION_TABLE_FILE = "lesions.csv"
DICOM_SEG_FILE = "segmentation.dcm"
DICOM_SR_FILE = "measurements.dcm"
DICOM_PDF_FILE = "report.dcm"
DICOM_FILES = (DICOM_SEG_FILE, DICOM_SR_FILE, DICOM_PDF_FILE)
GENERATOR_NAME = f"LesionCAD {__version__}"

_MILLIMETRE = CodedConcept("mm", "millimeter", "UCUM")


class DicomQuantity(Enum):
    """A quantity of the DICOM measurement report, with its unit."""

    VOLUME = CodedConcept("118565006", "Volume"), CodedConcept("mm3", "cubic millimeter", "UCUM")
    AREA = CodedConcept("42798000", "Area"), CodedConcept("mm2", "square millimeter", "UCUM")
    LONG_AXIS = CodedConcept("103339001", "Long axis"), _MILLIMETRE
    SHORT_AXIS = CodedConcept("103340004", "Short axis"), _MILLIMETRE
    MEAN_HU = (
        CodedConcept("112031", "Attenuation Coefficient", "DCM"),
        CodedConcept("[hnsf'U]", "Hounsfield unit", "UCUM"),
    )

    def __init__(self, concept: CodedConcept, unit: CodedConcept) -> None:
        self.concept, self.unit = concept, unit

    @classmethod
    def build_ct_measurements(
        cls, volume_mm3: float, axes: LesionAxes, mean_hu: float | None
    ) -> "dict[DicomQuantity, float | None]":
        long_mm, short_mm = axes.long.length_mm, axes.short.length_mm
        return {cls.VOLUME: volume_mm3, cls.LONG_AXIS: long_mm, cls.SHORT_AXIS: short_mm, cls.MEAN_HU: mean_hu}


@dataclass(frozen=True)
class ExportSegment:
    """One label of the segmentation."""

    label: int
    structure: SegmentType
    mask: Mask
    measurements: Mapping[DicomQuantity, float | None]
    table_row: dict[str, Any] = field(default_factory=dict)
    """A lesion's flat keys in `result.json`, which are also its columns in the CSV."""
    details: dict[str, Any] = field(default_factory=dict)
    """A lesion's typed findings and advice."""
    custom_name: str | None = None

    @property
    def name(self) -> str:
        return self.custom_name or self.structure.format_segment_name(self.label)

    @property
    def json_record(self) -> dict[str, Any]:
        return {"label": self.label, "name": self.name} | self.table_row | self.details


@dataclass(frozen=True)
class ExportImage:
    """One image of an exam that has several."""

    number: int
    """Counted from 1."""
    ultrasound: Ultrasound
    study: Study
    segments: tuple[ExportSegment, ...]


def number_file_name(file_name: str, image_number: int | str) -> str:
    """Return the name of an image's own copy of `file_name`, such as "segmentation-2.seg.nrrd"."""
    return file_name if image_number == 1 else file_name.replace(".", f"-{image_number}.", 1)


def validate_masks_on_grid(grid: Grid, masks: Iterable[Mask]) -> None:
    """Raise InputError unless every mask lies on the voxels of `grid`."""
    for mask in masks:
        corners_kji = grid.map_lps_to_kji(
            mask.grid.map_kji_to_lps(np.outer([0, 1], np.subtract(mask.grid.shape_kji, 1)))
        )
        voxels_kji = np.rint(corners_kji).clip(0, np.subtract(grid.shape_kji, 1))
        if not np.allclose(corners_kji, voxels_kji, atol=0.01) or not np.isclose(
            grid.voxel_volume_mm3, mask.grid.voxel_volume_mm3, rtol=1e-3
        ):
            raise InputError("The segmentation belongs to another scan, or this one has moved since. Analyse it again.")


@dataclass(frozen=True)
class AnatomyMap:
    label_map: Volume
    """In canonical orientation, on the scan's voxels or a crop of them."""
    segments: Mapping[int, AnatomySegment]


@dataclass(frozen=True)
class ExportBundle:
    """The input of `write_bundle`. Each organ has a `build_<organ>_bundle`."""

    task: str
    method: str
    image: Volume | Ultrasound
    study: Study
    segments: tuple[ExportSegment, ...]
    """A later segment overwrites an earlier one, so a lesion follows its organ."""
    cards: tuple[ModelCard, ...]
    impression: str
    """Without the reader's free text."""
    provisional: bool
    details: dict[str, Any]
    """The organ-specific keys in `result.json`."""
    report: Report
    prior_study: Study | None = None
    other_images: tuple[ExportImage, ...] = ()
    """Further images with segments, each of which gets numbered files."""
    anatomy: Mapping[str, AnatomyMap] = field(default_factory=dict)
    """By file name, which is one of ANATOMY_FILES."""
    lung_rads: LungRadsAssessment | None = None
    """The exam's category, which the DICOM measurement report codes."""
    free_text: FreeText = field(default_factory=FreeText)
    signature: Signature | None = None

    def withhold_reader_text(self) -> "ExportBundle":
        """Return the bundle without the free text, the reader's name and the time of signing."""
        return replace(self, free_text=self.free_text.redact_fields(), signature=self.signature and WITHHELD_SIGNATURE)

    @property
    def full_impression(self) -> str:
        return format_full_impression(self.impression, self.free_text)

    @property
    def grid(self) -> Grid:
        return self.image.grid

    @cached_property
    def input_digest(self) -> str:
        return compute_input_digest(self.image)

    @property
    def lesions(self) -> list[ExportSegment]:
        return [segment for segment in self.segments if segment.structure is not SegmentType.LIVER]
