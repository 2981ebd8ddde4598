"""The labels of the liver's anatomy, and the boundaries between Couinaud segments."""

from enum import IntEnum, StrEnum

from lesioncad.images.terminology import AnatomySegment, CodedConcept

ROMAN_NUMERALS = {1: "I", 2: "II", 3: "III", 4: "IV", 5: "V", 6: "VI", 7: "VII", 8: "VIII"}

_SEGMENT_COLOURS = {
    1: (0.75, 0.75, 0.75),
    2: (0.55, 0.4, 0.85),
    3: (0.85, 0.55, 0.8),
    4: (0.95, 0.6, 0.25),
    5: (0.55, 0.8, 0.45),
    6: (0.3, 0.65, 0.65),
    7: (0.4, 0.55, 0.9),
    8: (0.85, 0.8, 0.4),
}


class Vein(IntEnum):
    PORTAL = 1
    HEPATIC = 2
    """Includes the inferior vena cava."""


class PlanRegion(IntEnum):
    REMNANT = 1
    SPECIMEN = 2


COUINAUD_SEGMENTS = {
    number: AnatomySegment(f"Segment {ROMAN_NUMERALS[number]}", colour, CodedConcept("10200004", "Liver"))
    for number, colour in _SEGMENT_COLOURS.items()
}
VEIN_SEGMENTS: dict[int, AnatomySegment] = {
    Vein.PORTAL.value: AnatomySegment("Portal vein", (0.7, 0.35, 0.9), CodedConcept("32764006", "Portal vein")),
    Vein.HEPATIC.value: AnatomySegment("Hepatic veins", (0.15, 0.5, 1.0), CodedConcept("8993003", "Hepatic vein")),
}
PLAN_SEGMENTS: dict[int, AnatomySegment] = {
    PlanRegion.REMNANT.value: AnatomySegment("Remnant", (0.25, 0.8, 0.45)),
    PlanRegion.SPECIMEN.value: AnatomySegment("Specimen", (0.95, 0.3, 0.25)),
}


class Boundary(StrEnum):
    MAIN = "main"
    """Cantlie's plane, along the middle hepatic vein."""
    RIGHT = "right"
    """Along the right hepatic vein."""
    UMBILICAL = "umbilical"
    PORTAL = "portal"
    """Between the upper and the lower segments of the right liver."""
    LEFT = "left"
    """Along the left hepatic vein."""
    CAUDATE = "caudate"

    @property
    def sides(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The segments on either side."""
        return _SIDES_BY_BOUNDARY[self]


_SIDES_BY_BOUNDARY = {
    Boundary.MAIN: ((2, 3, 4), (5, 6, 7, 8)),
    Boundary.RIGHT: ((5, 8), (6, 7)),
    Boundary.UMBILICAL: ((2, 3), (4,)),
    Boundary.PORTAL: ((5, 6), (7, 8)),
    Boundary.LEFT: ((2,), (3,)),
    Boundary.CAUDATE: ((1,), (2, 3, 4, 5, 6, 7, 8)),
}
