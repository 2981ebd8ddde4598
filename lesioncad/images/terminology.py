"""Names, colours and standard codes of segments, the same in Slicer, NRRD, the report and DICOM."""

from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class CodedConcept:
    """A DICOM code: its value, its meaning and its coding scheme."""

    value: str
    meaning: str
    scheme: str = "SCT"


Colour = tuple[float, float, float]
"""Red, green and blue, from 0 to 1."""

_ANATOMICAL_STRUCTURE = CodedConcept("123037004", "Anatomical Structure")
_ALTERED_STRUCTURE = CodedConcept("49755003", "Morphologically Altered Structure")
_LIVER = CodedConcept("10200004", "Liver")
_NODULE = CodedConcept("27925004", "Nodule")
_LIVER_COLOUR = (0.87, 0.51, 0.40)
# Visible in any display window, and distinct from the liver's colour.
_LESION_COLOURS = (
    (1.0, 0.85, 0.1),
    (0.2, 0.85, 0.95),
    (0.45, 0.9, 0.3),
    (0.95, 0.45, 0.9),
    (0.45, 0.6, 1.0),
    (1.0, 0.3, 0.3),
)


@dataclass(frozen=True)
class AnatomySegment:
    """A label of an anatomical label map, such as a lobe."""

    name: str
    colour: Colour
    concept: CodedConcept | None = None

    def format_segment_name(self, _label: int) -> str:
        return self.name

    def get_colour(self, _label: int) -> Colour:
        return self.colour

    @property
    def terminology_entry(self) -> str:
        return _format_terminology_entry(
            _ANATOMICAL_STRUCTURE, self.concept or CodedConcept("85756007", "Tissue"), None
        )


LOBE_SEGMENTS = {
    1: AnatomySegment("Right upper lobe", (0.9, 0.45, 0.4), CodedConcept("42400003", "Upper lobe of right lung")),
    2: AnatomySegment("Right middle lobe", (0.5, 0.8, 0.45), CodedConcept("72481006", "Middle lobe of right lung")),
    3: AnatomySegment("Right lower lobe", (0.45, 0.55, 0.9), CodedConcept("266005", "Lower lobe of right lung")),
    4: AnatomySegment("Left upper lobe", (0.9, 0.7, 0.35), CodedConcept("44714003", "Upper lobe of left lung")),
    5: AnatomySegment("Left lower lobe", (0.65, 0.5, 0.85), CodedConcept("41224006", "Lower lobe of left lung")),
}


class SegmentType(Enum):
    """The kind of a segment, with its display name and codes."""

    LUNG_NODULE = "Nodule", _ALTERED_STRUCTURE, _NODULE, CodedConcept("39607008", "Lung")
    LIVER = "Liver", _ANATOMICAL_STRUCTURE, _LIVER, None
    LIVER_TUMOUR = "Lesion", _ALTERED_STRUCTURE, CodedConcept("4147007", "Mass"), _LIVER
    THYROID_NODULE = "Nodule", _ALTERED_STRUCTURE, _NODULE, CodedConcept("69748006", "Thyroid gland")

    def __init__(
        self, display_name: str, category: CodedConcept, property_type: CodedConcept, region: CodedConcept | None
    ) -> None:
        self.display_name, self.category, self.property_type, self.region = (
            display_name,
            category,
            property_type,
            region,
        )

    def format_segment_name(self, label: int) -> str:
        """Return the name of a segment. A lesion is numbered by its label, so the first in the liver is "Lesion 2"."""
        return self.display_name if self is SegmentType.LIVER else f"{self.display_name} {label}"

    def get_colour(self, label: int) -> Colour:
        if self is SegmentType.LIVER:
            return _LIVER_COLOUR
        return _LESION_COLOURS[(label - 1) % len(_LESION_COLOURS)]

    @property
    def terminology_entry(self) -> str:
        """The value of a Slicer segment's `TerminologyEntry` tag."""
        return _format_terminology_entry(self.category, self.property_type, self.region)


def _format_terminology_entry(category: CodedConcept, property_type: CodedConcept, region: CodedConcept | None) -> str:
    return "~".join(
        [
            "Segmentation category and type - DICOM master list",
            *map(_serialise_concept, (category, property_type, None)),
            "Anatomic codes - DICOM master list",
            *map(_serialise_concept, (region, None)),
        ]
    )


def _serialise_concept(code: CodedConcept | None) -> str:
    return f"{code.scheme}^{code.value}^{code.meaning}" if code else "^^"
