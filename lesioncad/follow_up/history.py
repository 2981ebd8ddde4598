"""A patient's visits, and each lesion's measurements over them.

A result stores the history up to its own visit, so the next visit needs no earlier result. Dates are stored only as
`date` values, which a de-identified export removes; every rule reads the intervals.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from lesioncad.follow_up.matching import Presence
from lesioncad.guidelines.nodule import NoduleAppearance
from lesioncad.images.grid import Point


@dataclass(frozen=True)
class Visit:
    study_date: date | None = None
    interval_days: int | None = None
    """Since the previous visit. None for the first one, and if a date is unknown."""


@dataclass(frozen=True)
class Measurement:
    """One lesion at one visit."""

    axes_mm: tuple[float, ...]
    """The long axis first. Empty for an uncalibrated image."""
    volume_mm3: float | None = None
    is_truncated: bool = False
    category: str | None = None
    """The Lung-RADS category or TI-RADS level at that visit."""
    appearance: NoduleAppearance | None = None
    """Only for a lung nodule."""
    presence: Presence | None = None
    """Relative to the previous scan. None if there was no comparison."""
    visit_index: int = 0
    """Set by `History.append_visit`."""


@dataclass(frozen=True)
class Site:
    """The position and size of a finding, which suffice to match it in the next scan."""

    label: int
    centre_lps_mm: Point
    volume_mm3: float


@dataclass(frozen=True)
class LesionHistory:
    number: int
    """Constant over all visits, and never reused."""
    label: int | None
    """In the segmentation of the latest visit. None if that visit has no segment for the lesion."""
    measurements: tuple[Measurement, ...]
    centre_lps_mm: Point | None = None
    """In the latest CT, also if that has no segment for the lesion."""
    is_resolved: bool = False
    is_target: bool = False
    """A RECIST target."""

    @property
    def first_visit_index(self) -> int:
        return self.course[0].visit_index

    @property
    def course(self) -> tuple[Measurement, ...]:
        """The measurements since the lesion was last new, which excludes those from before it resolved."""
        starts = (index for index, each in enumerate(self.measurements) if each.presence is Presence.NEW)
        return self.measurements[max(starts, default=0) :]


@dataclass(frozen=True)
class RecistReference:
    """The sums of diameters that the next visit is compared with."""

    baseline_sum_mm: float
    nadir_sum_mm: float
    """The smallest sum up to and including the latest visit."""
    baseline_visit_index: int


@dataclass(frozen=True)
class History:
    """`History()` has no visit. Append one for each scan."""

    visits: tuple[Visit, ...] = ()
    lesions: tuple[LesionHistory, ...] = ()
    """By ascending number."""
    rejections: tuple[Site, ...] = ()
    """The findings that a reader rejected at any visit, at their position in the latest scan."""
    recist: RecistReference | None = None

    @property
    def last_number(self) -> int:
        return max((lesion.number for lesion in self.lesions), default=0)

    def find_lesion(self, label: int | None) -> LesionHistory | None:
        """Return the lesion that has `label` at the latest visit."""
        return next((lesion for lesion in self.lesions if label is not None and lesion.label == label), None)

    def count_days_since(self, visit_index: int) -> int | None:
        """Return the days from visit `visit_index` to the latest one, or None if an interval is unknown."""
        intervals = [visit.interval_days for visit in self.visits[visit_index + 1 :]]
        return None if None in intervals else sum(filter(None, intervals))

    def append_visit(
        self, visit: Visit, measurements: Mapping[int, Measurement], numbers: Mapping[int, int] | None = None
    ) -> "History":
        """Return the history with one more visit. `measurements` is by that visit's labels.

        `numbers` maps the labels of the matched lesions to their numbers. Any other lesion starts a history.
        """
        lesions = {lesion.number: replace(lesion, label=None) for lesion in self.lesions}
        for label, measurement in measurements.items():
            number = (numbers or {}).get(label) or _allocate_number(label, lesions, measurements)
            earlier = lesions.get(number, LesionHistory(number, None, ()))
            appended = (*earlier.measurements, replace(measurement, visit_index=len(self.visits)))
            lesions[number] = replace(earlier, label=label, measurements=appended, is_resolved=False)
        return replace(self, visits=(*self.visits, visit), lesions=tuple(lesions[key] for key in sorted(lesions)))

    def insert_missed_lesion(self, label: int, measurement: Measurement, number: int) -> "History":
        """Return the history with a lesion that the latest visit did not report, and that was found in hindsight."""
        lesions = {lesion.number: lesion for lesion in self.lesions}
        earlier = lesions.get(number, LesionHistory(number, None, ()))
        appended = (*earlier.measurements, replace(measurement, visit_index=len(self.visits) - 1))
        lesions[number] = replace(earlier, label=label, measurements=appended, is_resolved=False)
        return replace(self, lesions=tuple(lesions[key] for key in sorted(lesions)))


def _allocate_number(label: int, lesions: Mapping[int, LesionHistory], measurements: Mapping[int, Measurement]) -> int:
    """Return `label` if no lesion has that number, or else a number above all numbers and labels."""
    return max([*lesions, *measurements]) + 1 if label in lesions else label
