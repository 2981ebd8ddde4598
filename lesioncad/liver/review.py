"""The reader's inputs for a liver CT."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np

from lesioncad.errors import InputError
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.brisbane import SEGMENT_NUMBERS, Operation
from lesioncad.guidelines.liver_volume import Parenchyma
from lesioncad.guidelines.recist import NewLesionCall
from lesioncad.images.grid import Point, as_point

MAX_WEDGE_MARGIN_MM = 50


class Couinaud(StrEnum):
    S1 = "I"
    S2 = "II"
    S3 = "III"
    S4A = "IVa"
    S4B = "IVb"
    S5 = "V"
    S6 = "VI"
    S7 = "VII"
    S8 = "VIII"


@dataclass(frozen=True)
class LesionReview:
    benign: bool = False
    """Excludes the lesion from burden, RECIST, transplant criteria and resection margins."""
    couinaud: Couinaud | None = None
    """Overrides the automatic segment in the report."""
    new_lesion: NewLesionCall | None = None
    """For a lesion that the RECIST baseline lacks."""


@dataclass(frozen=True)
class Cut:
    """A resection plane. The normal points into the remnant."""

    origin_lps_mm: Point
    normal_lps: Point

    def flip_normal(self) -> "Cut":
        """Return the same plane with the remnant on the other side."""
        return Cut(self.origin_lps_mm, as_point(np.negative(self.normal_lps)))

    @property
    def remnant_side(self) -> str:
        """The patient's side on which the remnant lies, such as "left"."""
        axis = int(np.abs(self.normal_lps).argmax())
        sides = ("right", "left"), ("anterior", "posterior"), ("inferior", "superior")
        return sides[axis][int(self.normal_lps[axis] > 0)]


@dataclass(frozen=True)
class Wedge:
    """A resection of one lesion and its margin, which widens towards the nearest part of the capsule."""

    label: int
    margin_mm: float = 10.0


@dataclass(frozen=True)
class Plan:
    """A planned resection. The specimen is the union of its parts."""

    operations: tuple[Operation, ...] = ()
    segments: tuple[int, ...] = ()
    """Numbers of single Couinaud segments."""
    wedges: tuple[Wedge, ...] = ()
    planes: tuple[Cut, ...] = ()

    @property
    def removed_segments(self) -> frozenset[int]:
        return frozenset(self.segments).union(*(Operation(operation).segments for operation in self.operations))

    @property
    def is_empty(self) -> bool:
        return not (self.operations or self.segments or self.wedges or self.planes)


@dataclass(frozen=True)
class LiverReview:
    """An unanswered field is None, and no value is assumed for it."""

    lesions: dict[int, LesionReview] = field(default_factory=dict)
    """By label."""
    confirmed: bool = False
    """The reader has checked the segmentation; until then all advice is provisional."""
    hepatocellular_carcinoma: bool = False
    targets: tuple[int, ...] | None = None
    """Labels of the RECIST targets. None takes the prior scan's, or else the proposal."""
    prior_is_baseline: bool = False
    """The prior scan then gives both sums. It has no effect if the history has a baseline."""
    baseline_sum_mm: float | None = None
    nadir_sum_mm: float | None = None
    comparison: FollowUpSettings = field(default_factory=FollowUpSettings)
    cut: Cut | None = None
    """The first resection plane; `plan` holds the rest of the operation."""
    height_cm: float | None = None
    weight_kg: float | None = None
    parenchyma: Parenchyma | None = None
    non_target_progression: bool = False
    """RECIST's unequivocal progression of non-target disease."""
    plan: Plan = field(default_factory=Plan)
    segments_confirmed: bool = False
    """The reader has checked the Couinaud boundaries; until then a plan that removes segments is provisional."""
    vascular_invasion: bool | None = None
    """Macrovascular invasion, for the transplant criteria."""
    extrahepatic_spread: bool | None = None
    """Nodal or distant spread, for the transplant criteria."""

    @property
    def complete_plan(self) -> Plan:
        """`plan` with `cut` as its first plane."""
        return replace(self.plan, planes=(self.cut, *self.plan.planes)) if self.cut else self.plan

    def get_lesion_review(self, label: int) -> LesionReview:
        return self.lesions.get(label, LesionReview())


def validate_liver_review(review: LiverReview) -> None:
    """Raise `InputError` for a negative or non-finite number, and for a part of the plan that defines no shape."""
    for name in ("baseline_sum_mm", "nadir_sum_mm", "height_cm", "weight_kg"):
        if (value := getattr(review, name)) is not None and not 0 <= value < np.inf:
            raise InputError(f"The review's {name} is {value:g}. Give a finite number that is not negative.")
    plan = review.complete_plan
    for cut in plan.planes:
        if not np.isfinite([cut.origin_lps_mm, cut.normal_lps]).all():
            raise InputError("The cut's origin_lps_mm or normal_lps is not finite. Give three numbers for each.")
        if not any(cut.normal_lps):
            raise InputError("The cut's normal is 0 0 0. Give a direction, towards the part that stays.")
    for number in plan.segments:
        if number not in SEGMENT_NUMBERS:
            raise InputError(f"The plan names segment {number}. Couinaud segments are numbered 1 to 8.")
    for wedge in plan.wedges:
        if not 0 <= wedge.margin_mm <= MAX_WEDGE_MARGIN_MM:
            raise InputError(f"A wedge's margin_mm is {wedge.margin_mm:g}. Give 0 to {MAX_WEDGE_MARGIN_MM} mm.")
