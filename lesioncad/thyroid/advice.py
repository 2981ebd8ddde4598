"""The advice for a whole exam, from findings and the review: pure and instant. Imports no optional package."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from string import ascii_lowercase

from lesioncad.follow_up.history import History, Measurement, Visit
from lesioncad.guidelines import eu_tirads, tirads
from lesioncad.guidelines.eu_tirads import EuClassification
from lesioncad.guidelines.rounding import round_half_up
from lesioncad.guidelines.tirads import TiradsAction, TiradsScore, Worksheet
from lesioncad.thyroid.findings import ThyroidNodule
from lesioncad.thyroid.follow_up import NoduleChange, assign_numbers, compare_with_prior, match_prior_nodules
from lesioncad.thyroid.gland import NO_AXES, GlandVolume, compute_gland_volume
from lesioncad.thyroid.management import NoduleContext, recommend_acr_management, recommend_eu_management
from lesioncad.thyroid.measurement.size import (
    ThyroidNoduleSize,
    ViewMeasurements,
    combine_view_measurements,
    find_largest_view,
    format_axes,
    measure_view,
)
from lesioncad.thyroid.review import Guideline, NoduleReview, Plane, Pole, PriorNodule, Review, ThyroidLaterality

_ROUND_SHAPE_TOLERANCE = 0.05
_SCALE_TOLERANCE = 0.05
_TYPED_SIZE_TOLERANCE = 0.3


@dataclass(frozen=True)
class ThyroidNoduleAdvice:
    """One nodule, which may have been segmented in several views."""

    label: int
    """Of its first view, whose review takes precedence."""
    views: tuple[ViewMeasurements, ...]
    side: ThyroidLaterality | None
    pole: Pole | None
    size: ThyroidNoduleSize
    worksheet: Worksheet
    """As scored: the reader's answers, and the measured shape."""
    measured_shape: tirads.Shape | None
    """None without a typed width and depth, or a transverse view that shows all of the nodule."""
    suggested: Worksheet
    """For categories still unanswered. Show them as unconfirmed; they score nothing."""
    score: TiradsScore
    """By the ACR, whichever guideline gives the advice."""
    action: TiradsAction | None
    """None while the worksheet or the size leaves it open."""
    text: str
    """The advice, or what it waits for."""
    rule: str | None
    """The thresholds of the nodule's level."""
    notes: tuple[str, ...]
    number: int = 1
    """Counted from 1 through the first exam, and kept in later ones."""
    eu_tirads: EuClassification | None = None
    """None unless EU-TIRADS gives the advice."""
    change: NoduleChange | None = None

    @property
    def name(self) -> str:
        return f"Nodule {self.number}"

    @property
    def is_complete(self) -> bool:
        """Whether the worksheet has every answer that the guideline needs."""
        return not (self.eu_tirads or self.score).missing

    @property
    def level_text(self) -> str:
        """Such as "TR4 (5 points)" or "TR2 to TR5 (incomplete)"; under EU-TIRADS, "4" or "3 to 5 (incomplete)"."""
        if self.eu_tirads:
            limits = [str(self.eu_tirads.lowest_category), str(self.eu_tirads.highest_category)]
        elif self.score.level:
            return f"{self.score.level} ({self.score.least_points} points)"
        elif self.is_complete:
            return "no level (1 point)"
        else:
            limits = [self.score.lowest_level, self.score.highest_level]
        return " to ".join(dict.fromkeys(limits)) + ("" if self.is_complete else " (incomplete)")

    def get_view(self, label: int) -> ViewMeasurements:
        return next(view for view in self.views if view.label == label)

    def get_view_name(self, label: int) -> str:
        """Return "Nodule 1" for a nodule's only view, and "Nodule 1a", "Nodule 1b" and so on for several."""
        if len(self.views) == 1:
            return self.name
        repeat_count, index = divmod(self.views.index(self.get_view(label)), len(ascii_lowercase))
        return self.name + ascii_lowercase[index] * (repeat_count + 1)


@dataclass(frozen=True)
class ThyroidAdvice:
    nodules: tuple[ThyroidNoduleAdvice, ...]
    """Without the rejected ones."""
    notes: tuple[str, ...]
    provisional: bool = True
    """The reader has not confirmed the exam, or a worksheet is incomplete."""
    gland_volume: GlandVolume = field(default_factory=GlandVolume)
    unmatched_prior_nodules: tuple[PriorNodule, ...] = ()
    history: History = field(default_factory=History)
    """Up to and including this exam. Its labels are the nodules' numbers."""

    def get_nodule_advice(self, label: int) -> ThyroidNoduleAdvice | None:
        """Return the nodule of which `label` is a view."""
        return next((nodule for nodule in self.nodules if any(view.label == label for view in nodule.views)), None)

    def get_view_names(self) -> dict[int, str]:
        """By label."""
        return {view.label: nodule.get_view_name(view.label) for nodule in self.nodules for view in nodule.views}


def compute_thyroid_advice(nodules: Sequence[ThyroidNodule], review: Review) -> ThyroidAdvice:
    """Return the level, size and advice of every nodule in an exam. No classifier influences them."""
    groups = _group_views(nodules, review)
    merged_reviews = {
        group[0].label: merge_view_reviews([review.get_lesion_review(view.label) for view in group]) for group in groups
    }
    matches = match_prior_nodules(merged_reviews, review.prior_nodules or ())
    numbers = assign_numbers(merged_reviews, matches, review)
    advised = [
        _advise_nodule(numbers[label], group, merged_reviews[label], matches.get(label), review)
        for label, group in zip(merged_reviews, groups, strict=True)
    ]
    is_acr = review.guideline is Guideline.ACR
    return ThyroidAdvice(
        nodules=_apply_exam_limits(advised) if is_acr else tuple(advised),
        notes=(tirads.TIRADS_SCOPE_NOTE if is_acr else eu_tirads.SCOPE_NOTE,),
        provisional=not (review.confirmed and all(nodule.is_complete for nodule in advised)),
        gland_volume=compute_gland_volume(review.gland),
        unmatched_prior_nodules=tuple(prior for prior in review.prior_nodules or () if prior not in matches.values()),
        history=(review.prior_history or History()).append_visit(
            Visit(interval_days=review.prior_interval_days),
            {nodule.number: _build_measurement(nodule) for nodule in advised},
            {number: number for number in numbers.values()},
        ),
    )


def _build_measurement(nodule: ThyroidNoduleAdvice) -> Measurement:
    size = nodule.size
    if not size.axes_mm:
        return Measurement((size.largest_mm,) if size.largest_mm else (), None, size.lower_bound, nodule.score.level)
    axes_mm = tuple(sorted(size.axes_mm, reverse=True))
    return Measurement(axes_mm, math.pi / 6 * math.prod(axes_mm), size.lower_bound, nodule.score.level)


def list_prior_nodules(advice: ThyroidAdvice) -> tuple[PriorNodule, ...]:
    """Return an exam's nodules as a later exam's `Review.prior_nodules`."""
    return tuple(
        PriorNodule(
            nodule.number,
            nodule.side,
            nodule.pole,
            nodule.size.axes_mm if nodule.size.axes_mm and not nodule.size.lower_bound else NO_AXES,
            nodule.score.level,
        )
        for nodule in advice.nodules
    )


def merge_view_reviews(reviews: Sequence[NoduleReview]) -> NoduleReview:
    """Return the review of a whole nodule: each answer is that of the first view that has one."""
    worksheet = _merge_answers([review.worksheet for review in reviews], Worksheet())
    return replace(_merge_answers(reviews, NoduleReview()), worksheet=worksheet)


def _merge_answers[Record: (Worksheet, NoduleReview)](records: Sequence[Record], unanswered: Record) -> Record:
    defaults = vars(unanswered)
    answers = {
        name: value for record in reversed(records) for name, value in vars(record).items() if value != defaults[name]
    }
    return replace(unanswered, **answers)


def _group_views(nodules: Sequence[ThyroidNodule], review: Review) -> list[list[ThyroidNodule]]:
    """Return the views joined by `same_nodule_as`, each group led by the one that the others point to."""
    groups = {nodule.label: [nodule] for nodule in nodules if not review.get_lesion_review(nodule.label).rejected}
    for label in list(groups):
        other = review.get_lesion_review(label).same_nodule_as
        if other in groups and groups[other] is not groups[label]:
            groups[other] += groups[label]
            groups.update({nodule.label: groups[other] for nodule in groups[label]})
    return [group for label, group in groups.items() if group[0].label == label]


def _advise_nodule(
    number: int, findings: list[ThyroidNodule], merged: NoduleReview, match: PriorNodule | None, review: Review
) -> ThyroidNoduleAdvice:
    view_reviews = [review.get_lesion_review(view.label) for view in findings]
    views = tuple(map(measure_view, findings, view_reviews))
    height_to_width = _get_height_to_width(views, merged)
    measured_shape = tirads.classify_shape(height_to_width) if height_to_width else None
    worksheet = replace(merged.worksheet, shape=merged.worksheet.shape or measured_shape)
    score, size = tirads.score_worksheet(worksheet), combine_view_measurements(views, merged.axes_mm)
    change = compare_with_prior(merged, match, size, score.level, review.prior_history)
    context = NoduleContext(size, views, change, review.gland.has_suspicious_nodes)
    classification = None
    if review.guideline is Guideline.EU:
        classification = eu_tirads.classify_nodule(worksheet, merged.pure_pattern)
        management = recommend_eu_management(classification, worksheet.margin, context)
    else:
        management = recommend_acr_management(score, context)
    suggested = _merge_answers([view.suggested for view in findings], Worksheet())
    notes = [
        *_list_worksheet_notes(merged.worksheet, score, height_to_width, view_reviews),
        *_list_size_notes(findings, views, merged),
    ]
    return ThyroidNoduleAdvice(
        label=findings[0].label,
        views=views,
        side=merged.side,
        pole=merged.pole,
        size=size,
        worksheet=worksheet,
        measured_shape=measured_shape,
        suggested=Worksheet(**{name: getattr(suggested, name) for name in score.missing}),
        score=score,
        action=management.action,
        text=management.text,
        rule=management.rule,
        notes=tuple(dict.fromkeys(notes)),
        number=number,
        eu_tirads=classification,
        change=change,
    )


def _get_height_to_width(views: Sequence[ViewMeasurements], review: NoduleReview) -> float | None:
    _, width_mm, depth_mm = review.axes_mm
    if width_mm and depth_mm:
        return depth_mm / width_mm
    transverse = find_largest_view([view for view in views if not view.possibly_truncated], Plane.TRANSVERSE)
    return transverse.height_to_width if transverse else None


def _list_worksheet_notes(
    answers: Worksheet, score: TiradsScore, height_to_width: float | None, view_reviews: Sequence[NoduleReview]
) -> Iterator[str]:
    if score.contradiction and score.missing:
        yield score.contradiction
    if "shape" in score.missing:
        if any(review.plane is Plane.TRANSVERSE for review in view_reviews):
            yield "Shape cannot be measured on a nodule that is not wholly imaged."
        else:
            yield "Shape is measured on a transverse view only."
    is_measured = answers.shape is None and score.most_points
    if is_measured and height_to_width and abs(height_to_width - 1) <= _ROUND_SHAPE_TOLERANCE:
        yield f"Height over width is {round_half_up(height_to_width, 2):.2f}, and the shape depends on it."
    for category in fields(Worksheet):
        if len({getattr(review.worksheet, category.name) for review in view_reviews} - {None}) > 1:
            yield f"The views differ in {category.name}; the first view's answer is scored."
    if len({review.side for review in view_reviews} - {None}) > 1:
        yield "The views are marked on different sides, so they may not show one nodule."


def _list_size_notes(
    findings: Sequence[ThyroidNodule], views: Sequence[ViewMeasurements], review: NoduleReview
) -> Iterator[str]:
    if all(review.axes_mm):
        typed_mm = max(axis or 0 for axis in review.axes_mm)
        measured_mm = max(view.long_axis_mm or 0 for view in views)
        if measured_mm > typed_mm * (1 + _TYPED_SIZE_TOLERANCE):
            yield f"The typed sizes are used, although the contour measures {format_axes((measured_mm,))}."
        return
    for finding, view in zip(findings, views, strict=True):
        if view.scale_source is None and finding.calibration_note:
            yield finding.calibration_note
        used_mm, file_mm = view.pixel_width_mm, finding.region_pixel_mm
        if used_mm and file_mm and abs(used_mm / file_mm - 1) > _SCALE_TOLERANCE:
            yield f"The {view.scale_source} gives {used_mm:.3g} mm a pixel and is used; the file says {file_mm:.3g} mm."
        if view.possibly_truncated:
            yield "The nodule reaches the edge of the image, so it may be larger."


def _apply_exam_limits(nodules: Sequence[ThyroidNoduleAdvice]) -> tuple[ThyroidNoduleAdvice, ...]:
    """The ACR samples at most two nodules and follows four: those with most points, then the largest."""
    ranked = sorted(
        (nodule for nodule in nodules if nodule.action in (TiradsAction.BIOPSY, TiradsAction.FOLLOW_UP)),
        key=lambda nodule: (nodule.score.least_points, nodule.size.largest_mm or 0),
        reverse=True,
    )
    sampled = [nodule.label for nodule in ranked if nodule.action is TiradsAction.BIOPSY][: tirads.MAX_BIOPSIED_NODULES]
    changed = {}
    for rank, nodule in enumerate((nodule for nodule in ranked if nodule.label not in sampled), len(sampled) + 1):
        if rank > tirads.MAX_FOLLOWED_NODULES:
            text = (
                "Not one of the four nodules with most points, which TI-RADS follows: reassess it at their follow-up."
            )
            changed[nodule.label] = replace(nodule, action=TiradsAction.NONE, text=text)
        elif nodule.action is TiradsAction.BIOPSY:
            text = "Meets the size for biopsy, but TI-RADS samples only the two nodules with most points. Follow it up."
            changed[nodule.label] = replace(nodule, action=TiradsAction.FOLLOW_UP, text=text)
    return tuple(changed.get(nodule.label, nodule) for nodule in nodules)
