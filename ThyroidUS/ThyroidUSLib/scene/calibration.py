"""The reader's calibration of an image, or of one segment in it."""

from dataclasses import dataclass, field
from typing import Any

from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.thyroid.findings import Chord
from lesioncad.thyroid.review import Scale

WHOLE_IMAGE_LABEL = 0
"""The key of the calibration that applies to the whole image."""


@dataclass(frozen=True)
class Calibration:
    """A typed pixel width, or a line and its length. A line or a length alone is stored, but gives no scale."""

    pixel_mm: float | None = None
    line: Chord | None = None
    frame: int = 0
    """The frame on which the line was drawn."""
    line_mm: float | None = None

    def toScale(self) -> Scale | None:
        if self.line and self.line_mm:
            return Scale(self.line_mm, self.line)
        return Scale(self.pixel_mm) if self.pixel_mm else None


@dataclass(frozen=True)
class _StoredCalibrations:
    by_label: dict[int, Calibration] = field(default_factory=dict)


def getCalibrations(case: CaseNode[Any, Any]) -> dict[int, Calibration]:
    return case.readParameter("Calibration", _StoredCalibrations).by_label


def getEffectiveCalibration(case: CaseNode[Any, Any], label: int | None) -> Calibration:
    """Return the calibration of segment `label` if it has one, and otherwise the image's."""
    calibrations = getCalibrations(case)
    return calibrations.get(label or WHOLE_IMAGE_LABEL) or calibrations.get(WHOLE_IMAGE_LABEL, Calibration())


def setCalibration(case: CaseNode[Any, Any], calibration: Calibration | None, label: int = WHOLE_IMAGE_LABEL) -> None:
    """Store `calibration`, or remove it with None. An implausible scale raises `InputError`."""
    calibrations = {otherLabel: value for otherLabel, value in getCalibrations(case).items() if otherLabel != label}
    if calibration:
        calibration.toScale()  # Validates the scale.
        calibrations[label] = calibration
    case.writeParameter("Calibration", _StoredCalibrations(calibrations))
