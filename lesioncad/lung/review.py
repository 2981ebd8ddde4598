"""The reader's inputs for a chest CT. An unanswered field is None, and no value is assumed for it."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.brock import Sex
from lesioncad.guidelines.fleischner import Risk
from lesioncad.guidelines.lung_rads import IncompleteReason, LungRadsCategory
from lesioncad.guidelines.nodule import Calcification, Cyst, Density, Lobe, NoduleAppearance, NoduleLocation
from lesioncad.images.study import IDENTIFYING_AGE_YEARS
from lesioncad.lung.findings import ChestFindings, LungNodule


class Setting(StrEnum):
    SCREENING = "screening"
    """Lung-RADS applies."""
    INCIDENTAL = "incidental"
    """Fleischner applies."""
    BTS = "bts"
    """BTS 2015 applies, however the nodule was found."""


@dataclass(frozen=True)
class Patient:
    age_years: float | None = None
    sex: Sex | None = None
    family_history: bool | None = None
    """Of lung cancer."""
    emphysema: bool | None = None
    risk: Risk | None = None
    known_cancer: bool | None = None
    immunosuppressed: bool | None = None


@dataclass(frozen=True)
class NoduleReview:
    accepted: bool | None = None
    """True reports a candidate whatever its score; False rejects it."""
    lobe: Lobe | None = None
    density: Density | None = None
    solid_part_mm: float | None = None
    """The diameter of the solid part, which overrides the measured one."""
    calcification: Calcification | None = None
    spiculated: bool | None = None
    location: NoduleLocation | None = None
    cyst: Cyst | None = None
    suspected_cancer: bool = False
    """Adds the T category to the advice."""
    confirmed_4x: bool = False
    prior_category: LungRadsCategory | None = None
    """This nodule's Lung-RADS category on the prior screen; stepping down needs it."""
    slow_growth: bool = False
    proven_benign: bool = False

    def resolve_appearance(self, nodule: LungNodule) -> NoduleAppearance:
        """Return the measurements with the reader's overrides. Only the reader's `calcification` lowers a category."""
        solid_mm = (0.0, 0.0)
        if override_mm := self.get_valid_solid_part_mm(nodule):
            solid_mm = (override_mm, override_mm)
        elif nodule.solid_axes:
            solid_mm = (nodule.solid_axes.long.length_mm, nodule.solid_axes.short.length_mm)
        return NoduleAppearance(
            nodule.long_axis_mm,
            nodule.short_axis_mm,
            self.density or nodule.density,
            solid_mm,
            self.calcification or Calcification.NONE,
            self.location or NoduleLocation.PARENCHYMAL,
            self.cyst,
        )

    def is_spiculated(self, nodule: LungNodule) -> bool | None:
        """Return the reader's answer, or else the prediction."""
        return nodule.spiculated if self.spiculated is None else self.spiculated

    def is_undecided(self, nodule: LungNodule) -> bool:
        """Return whether the nodule is a detected candidate that the reader has neither accepted nor rejected."""
        return self.accepted is None and nodule.detection_score is not None

    def get_valid_lobe(self, nodule: LungNodule) -> Lobe | None:
        """Return `lobe`, unless it contradicts the measured laterality. Any lobe is valid where that is unknown."""
        return self.lobe if self.lobe and nodule.side in (None, self.lobe.laterality) else None

    def resolve_lobe(self, nodule: LungNodule) -> Lobe | None:
        """The reader's lobe, or else the proposed one unless the nodule is near a fissure."""
        return self.get_valid_lobe(nodule) or (None if nodule.adjacent_lobe else nodule.lobe)

    def get_valid_solid_part_mm(self, nodule: LungNodule) -> float | None:
        """Return `solid_part_mm`, unless it is out of range for the nodule."""
        size_mm = self.solid_part_mm
        return size_mm if size_mm and 0 < size_mm <= get_max_solid_part_mm(nodule) else None


def get_max_solid_part_mm(nodule: LungNodule) -> int:
    """Return the long axis rounded up, since readers measure in whole millimetres."""
    return math.ceil(nodule.long_axis_mm)


@dataclass(frozen=True)
class ChestReview:
    setting: Setting | None = None
    patient: Patient = field(default_factory=Patient)
    nodules: dict[int, NoduleReview] = field(default_factory=dict)
    """By label."""
    threshold: float | None = None
    """The detection score from which a candidate is reported. None is the detector's default."""
    confirmed: bool = False
    """The reader has read the scan and the list is complete; until then the exam's category is provisional."""
    incomplete: IncompleteReason | None = None
    lungs_fully_covered: bool = False
    """Overrides `ScanNotes.lungs_partly_covered`."""
    significant_other_finding: bool = False
    """Lung-RADS's S modifier."""
    comparison: FollowUpSettings = field(default_factory=FollowUpSettings)

    def get_lesion_review(self, label: int) -> NoduleReview:
        return self.nodules.get(label, NoduleReview())

    def is_search_complete(self, findings: ChestFindings) -> bool:
        """Return whether a position without a mask has no nodule: detection was run, or the reader confirmed."""
        return findings.notes.was_searched or self.confirmed

    def get_threshold(self, findings: ChestFindings) -> float:
        """Return `threshold`, or else the detector's default, or 0 if no detection was run."""
        return (findings.notes.default_threshold or 0.0) if self.threshold is None else self.threshold

    def get_reported_nodules(self, findings: ChestFindings) -> tuple[LungNodule, ...]:
        """Return the accepted nodules, and the undecided ones that have no score or reach the threshold."""
        threshold = self.get_threshold(findings)

        def is_reported(nodule: LungNodule) -> bool:
            accepted, score = self.get_lesion_review(nodule.label).accepted, nodule.detection_score
            return score is None or score >= threshold if accepted is None else accepted

        return tuple(filter(is_reported, findings.nodules))

    def get_reported_labels(self, findings: ChestFindings) -> frozenset[int]:
        return frozenset(nodule.label for nodule in self.get_reported_nodules(findings))

    def get_undecided_labels(self, findings: ChestFindings) -> list[int]:
        """Return the labels of the reported candidates that are neither accepted nor rejected."""
        return [
            nodule.label
            for nodule in self.get_reported_nodules(findings)
            if self.get_lesion_review(nodule.label).is_undecided(nodule)
        ]


def format_age(age_years: float) -> str:
    """Return the age for text that a de-identified export keeps too."""
    if age_years >= IDENTIFYING_AGE_YEARS:
        return f"{IDENTIFYING_AGE_YEARS} years or older"
    return f"{age_years:g} years"
