"""What a nodule's earlier visits mean for the guidelines."""

from dataclasses import dataclass, replace
from itertools import takewhile

from lesioncad.follow_up.history import History, Measurement
from lesioncad.guidelines import lung_rads
from lesioncad.guidelines.nodule import Density, FirstScan, NoduleAppearance


@dataclass(frozen=True)
class NoduleCourse:
    """The default is a nodule without a comparable earlier measurement."""

    known_days: int | None = None
    """The days since the nodule was first seen, even if only in part."""
    first_scan: FirstScan | None = None
    category: str | None = None
    """The Lung-RADS category at the prior visit."""
    category_days: int | None = None
    """The days since the nodule first had `category`."""
    grows_slowly: bool = False
    """Larger by more than 1.5 mm over several visits, although never between two consecutive ones."""


def compute_nodule_course(history: History, label: int, prior_appearance: NoduleAppearance | None) -> NoduleCourse:
    """Return the course of the nodule `label` of the latest visit. `prior_appearance` has the reader's overrides."""
    lesion = history.find_lesion(label)
    if not lesion:
        return NoduleCourse()
    known_days, current = history.count_days_since(lesion.first_visit_index), lesion.measurements[-1]
    earlier = [measurement for measurement in lesion.course[:-1] if not measurement.is_truncated]
    if current.is_truncated or not earlier:
        return NoduleCourse(known_days)
    if prior_appearance and earlier[-1].visit_index == current.visit_index - 1:
        earlier[-1] = replace(earlier[-1], appearance=prior_appearance)
    latest = earlier[-1]
    # A change of density was judged at the visit that showed it, and may have been the reader's correction.
    *_, first = takewhile(lambda each: _get_appearance(each).density is _get_appearance(latest).density, earlier[::-1])
    *_, first_in_category = takewhile(lambda each: each.category == latest.category, earlier[::-1])
    return NoduleCourse(
        known_days,
        FirstScan(_get_appearance(first), first.volume_mm3 or 0, history.count_days_since(first.visit_index)),
        latest.category,
        history.count_days_since(first_in_category.visit_index),
        _grows_slowly([_get_appearance(each) for each in (*earlier[earlier.index(first) :], current)]),
    )


def _get_appearance(measurement: Measurement) -> NoduleAppearance:
    return measurement.appearance or NoduleAppearance(measurement.axes_mm[0], measurement.axes_mm[-1])


def _grows_slowly(appearances: list[NoduleAppearance]) -> bool:
    start = current = appearances[-1]
    for earlier in appearances[-2::-1]:
        if lung_rads.has_nodule_grown(earlier, start):
            break
        start = earlier
    is_exempt = current.density is Density.GROUND_GLASS or current.is_airway_or_cyst
    return not is_exempt and lung_rads.has_diameter_grown(start.mean_axis_mm, current.mean_axis_mm)
