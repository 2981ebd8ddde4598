"""A nodule's change since a prior exam. Imports no optional package."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from lesioncad.errors import InputError
from lesioncad.follow_up.history import History
from lesioncad.guidelines.rounding import round_half_up
from lesioncad.guidelines.thyroid_growth import Axes, NoduleGrowth, assess_growth
from lesioncad.guidelines.tirads import TiradsLevel
from lesioncad.images.patient_identity import find_patient_conflict
from lesioncad.images.study import Study
from lesioncad.thyroid.gland import PartialAxes
from lesioncad.thyroid.measurement.size import ThyroidNoduleSize, format_axes
from lesioncad.thyroid.review import NoduleReview, PriorNodule, Review


@dataclass(frozen=True)
class NoduleChange:
    prior_number: int | None
    """None if the prior sizes were typed."""
    prior_axes_mm: PartialAxes
    prior_level: TiradsLevel | None
    growth: NoduleGrowth | None
    """None unless both exams have three complete axes."""
    level_increased: bool
    text: str


@dataclass(frozen=True)
class PriorExam:
    study: Study
    nodules: tuple[PriorNodule, ...]
    history: History | None = None


def attach_prior_exam(review: Review, prior: PriorExam, studies: Sequence[Study]) -> Review:
    """Return `review` with the nodules of `prior`, which must be an earlier exam of the patient in `studies`.

    A new comparison can change the advice, so it withdraws the confirmation.
    """
    for study in studies:
        if attribute := find_patient_conflict(prior.study, study):
            raise InputError(f"The prior exam is of another patient: the patient's {attribute} differs.")
        if study.study_uid and study.study_uid == prior.study.study_uid:
            raise InputError("The prior result is of this same study. Choose the result of an earlier exam.")
        if study.study_date and prior.study.study_date and prior.study.study_date > study.study_date:
            raise InputError("The prior exam is dated after this one. Choose the result of an earlier exam.")
    if review.prior_nodules not in (None, prior.nodules):  # The numbers were those of another exam.
        review = replace(
            review, nodules={label: replace(view, prior_number=None) for label, view in review.nodules.items()}
        )
    study_date, prior_date = next(filter(None, (study.study_date for study in studies)), None), prior.study.study_date
    return replace(
        review,
        confirmed=review.confirmed and review.prior_nodules == prior.nodules,
        prior_nodules=prior.nodules,
        prior_date=prior_date,
        prior_history=prior.history,
        prior_interval_days=((study_date - prior_date).days or None) if study_date and prior_date else None,
    )


def get_prior_fields(review: Review) -> dict[str, Any]:
    """Return the fields that `attach_prior_exam` sets, as arguments for `dataclasses.replace`."""
    return {
        name: getattr(review, name) for name in ("prior_nodules", "prior_date", "prior_history", "prior_interval_days")
    }


def assign_numbers(labels: Iterable[int], matches: Mapping[int, PriorNodule], review: Review) -> dict[int, int]:
    """Return each label's lifelong number: that of its match, or else the next one that no exam has used."""
    last_number = max((nodule.number for nodule in review.prior_nodules or ()), default=0)
    free_numbers = count(max(last_number, review.prior_history.last_number if review.prior_history else 0) + 1)
    return {label: matches[label].number if label in matches else next(free_numbers) for label in labels}


def match_prior_nodules(
    reviews_by_label: Mapping[int, NoduleReview], prior_nodules: Sequence[PriorNodule]
) -> dict[int, PriorNodule]:
    """Return the prior nodule for each label: the reader's choice, or else the only one at its side and pole.

    Ultrasound has no shared coordinates, so a location that holds two nodules in either exam matches neither.
    """
    remaining = {nodule.number: nodule for nodule in prior_nodules}
    matches = {
        label: remaining.pop(review.prior_number)
        for label, review in reviews_by_label.items()
        if review.prior_number in remaining
    }
    undecided = {label: review for label, review in reviews_by_label.items() if review.prior_number is None}
    for label, review in undecided.items():
        current, prior = (
            [nodule for nodule in nodules if _may_share_location(nodule, review)]
            for nodules in (undecided.values(), remaining.values())
        )
        candidates = [
            nodule for nodule in remaining.values() if (nodule.side, nodule.pole) == (review.side, review.pole)
        ]
        if review.side and len(current) == len(prior) == len(candidates) == 1:
            matches[label] = candidates[0]
    return matches


def _may_share_location(first: NoduleReview | PriorNodule, second: NoduleReview) -> bool:
    return len({first.side, second.side} - {None}) < 2 and len({first.pole, second.pole} - {None}) < 2


def compare_with_prior(
    review: NoduleReview,
    match: PriorNodule | None,
    size: ThyroidNoduleSize,
    level: TiradsLevel | None,
    history: History | None = None,
) -> NoduleChange | None:
    """Typed prior values replace those of `match`. Return None if there is neither."""
    axes_mm = match.axes_mm if match and not any(review.prior_axes_mm) else review.prior_axes_mm
    prior_level = review.prior_level or (match.level if match else None)
    if not (match or prior_level or any(axes_mm)):
        return None
    length_mm, width_mm, depth_mm = axes_mm
    growth = None
    if length_mm and width_mm and depth_mm and size.axes_mm and not size.lower_bound:
        growth = assess_growth((length_mm, width_mm, depth_mm), size.axes_mm)
    text = _describe_growth(growth, axes_mm, size.axes_mm or ())
    if match and history and size.axes_mm and not size.lower_bound and not (growth and growth.is_significant):
        text += _describe_cumulative_growth(history, match.number, size.axes_mm)
    if level and prior_level:
        text += " ACR level unchanged." if level is prior_level else f" ACR level {prior_level} before, {level} now."
    level_increased = bool(level and prior_level and level > prior_level)
    return NoduleChange(match.number if match else None, axes_mm, prior_level, growth, level_increased, text)


def _describe_cumulative_growth(history: History, number: int, axes_mm: Axes) -> str:
    """Return a sentence if the nodule has grown significantly since its first three axes, and otherwise ""."""
    lesion = history.find_lesion(number)
    earlier = lesion.measurements[:-1] if lesion else ()
    if not (first := next((each for each in earlier if each.volume_mm3 and not each.is_truncated), None)):
        return ""
    growth = assess_growth((first.axes_mm[0], first.axes_mm[1], first.axes_mm[2]), axes_mm)
    if not growth.is_significant or growth.within_measurement_error:
        return ""
    comparison = f"{_format_compared_axes(first.axes_mm)}, volume {growth.volume_change_percent:+d}%"
    return f" Significant growth since it was first measured ({comparison})."


def _format_compared_axes(axes_mm: Iterable[float | None]) -> str:
    return " x ".join(f"{round_half_up(axis, 1):g}" for axis in axes_mm if axis) + " mm"


def _describe_growth(growth: NoduleGrowth | None, prior_axes_mm: PartialAxes, axes_mm: Sequence[float]) -> str:
    if growth is None:
        return "Growth is not assessed: it needs three axes in both exams."
    # The nodule's size is printed in whole millimetres, which need not show why growth is or is not significant.
    current = _format_compared_axes(axes_mm)
    now = "" if current == format_axes(axes_mm) else f", now {current}"
    comparison = f"(prior {_format_compared_axes(prior_axes_mm)}{now}, volume {growth.volume_change_percent:+d}%)"
    if not growth.is_significant:
        return f"No significant growth {comparison}."
    if growth.within_measurement_error:
        return f"Growth by volume {comparison}, but each axis changed by under 2 mm, within measurement error."
    return f"Significant growth {comparison}."
