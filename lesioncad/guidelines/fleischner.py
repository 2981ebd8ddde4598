"""Fleischner Society 2017, for nodules found incidentally. MacMahon et al., Radiology 2017;284:228.

Sizes are the mean of the long and the short axis, rounded to whole millimetres before they are compared
with a threshold. Growth is tested on the unrounded sizes.
A solid part is measured by its long axis (Bankier et al., Radiology 2017;285:584).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from lesioncad.guidelines.growth import VolumeTrend, compute_volume_change
from lesioncad.guidelines.nodule import MAX_NODULE_DIAMETER_MM, PRIOR_SIZE_RULE, Density, FirstScan, NoduleAppearance
from lesioncad.guidelines.rounding import format_whole_mm, round_half_up

MAX_SLICE_THICKNESS_MM = 1.5
MIN_AGE_YEARS = 35
_GROWTH_MM = 2
_PERSISTENCE_DAYS = 75
_GROWTH_DIGITS = 4  # Removes floating-point error only.


class Risk(StrEnum):
    LOW = "low"
    HIGH = "high"
    """An estimated risk of cancer of 5% or more."""


class FleischnerAction(StrEnum):
    """From the weakest to the strongest: by the first step, then by what follows it."""

    NONE = "No routine follow-up."
    INDIVIDUAL = "Manage individually."
    OPTIONAL = "Optional CT at 12 months."
    STABLE_SMALL_SUBSOLIDS = "Consider CT at 2 and 4 years from the first scan."
    STABLE_GROUND_GLASS = "CT every 2 years until 5 years from the first scan."
    STABLE_SOLID_LOW_RISK = "Consider CT at 18-24 months from the first scan."
    STABLE_SOLID_HIGH_RISK = "CT at 18-24 months from the first scan."
    STABLE_PART_SOLID = "CT yearly until 5 years from the first scan."
    SOLID_LOW_RISK = "CT at 6-12 months, then consider CT at 18-24 months."
    SOLID_HIGH_RISK = "CT at 6-12 months, then at 18-24 months."
    GROUND_GLASS = "CT at 6-12 months; if it persists, every 2 years until 5 years."
    SMALL_SUBSOLIDS = "CT at 3-6 months; if stable, consider CT at 2 and 4 years."
    SOLIDS_LOW_RISK = "CT at 3-6 months, then consider CT at 18-24 months."
    SOLIDS_HIGH_RISK = "CT at 3-6 months, then at 18-24 months."
    SUBSOLIDS = "CT at 3-6 months, then by the most suspicious nodule."
    PART_SOLID = "CT at 3-6 months; if unchanged with a solid part under 6 mm, yearly for 5 years."
    LARGE_SOLID_PART = "CT at 3-6 months; a solid part of 6 mm or more that persists is highly suspicious."
    STABLE_LARGE_SOLID = "Continue CT until 2 years from the first scan, or consider PET/CT or tissue sampling."
    LARGE_SOLID = "Consider CT at 3 months, PET/CT or tissue sampling."
    GROWING = "Growth ends the routine schedule: refer for individual assessment."
    GROWING_LARGE_SOLID = "Growth ends the routine schedule: refer for PET/CT or tissue sampling."
    PERSISTENT_SOLID_PART = "A persistent solid part of 6 mm or more is highly suspicious: refer for work-up."
    SUSPICIOUS_SOLID_PART = "PET/CT, biopsy or resection."
    MASS = "Diagnostic work-up."

    @property
    def severity_rank(self) -> int:
        return list(FleischnerAction).index(self)

    @property
    def text(self) -> str:
        """The value, completed where the guideline refers to the single nodule's schedule."""
        if self is FleischnerAction.SUBSOLIDS:
            return f"{self.value} Persistent ground glass: CT every 2 years until 5 years."
        return self.value

    def subsumes_action(self, other: "FleischnerAction") -> bool:
        """Return whether this action makes `other`, for another nodule of the exam, redundant."""
        if other in (FleischnerAction.NONE, FleischnerAction.OPTIONAL):
            return self.severity_rank >= other.severity_rank
        if other in (FleischnerAction.SMALL_SUBSOLIDS, FleischnerAction.SUBSOLIDS) and self in (
            FleischnerAction.SUBSOLIDS,
            FleischnerAction.PART_SOLID,
        ):
            return True
        return self is other


@dataclass(frozen=True)
class FleischnerSchedule:
    """The actions that some nodules of an exam share."""

    labels: tuple[int, ...]
    if_low_risk: FleischnerAction
    if_high_risk: FleischnerAction

    @property
    def management(self) -> str:
        noun = "Nodules" if len(self.labels) > 1 else "Nodule"
        names = f"{noun} {', '.join(map(str, self.labels))}"
        return f"{names}: {_format_actions(self.if_low_risk, self.if_high_risk)}"


@dataclass(frozen=True)
class FleischnerRecommendation:
    if_low_risk: FleischnerAction
    if_high_risk: FleischnerAction
    """The two are the same once the risk is known, and wherever it does not matter."""
    rule: str
    schedules: tuple[FleischnerSchedule, ...] = ()
    """Only for an exam whose strongest action omits a CT that another nodule needs. The strongest is first."""

    @property
    def management(self) -> str:
        if self.schedules:
            return " ".join(schedule.management for schedule in self.schedules)
        return _format_actions(self.if_low_risk, self.if_high_risk)

    @property
    def severity_ranks(self) -> tuple[int, int]:
        """The sort key from the weakest recommendation to the strongest."""
        return self.if_high_risk.severity_rank, self.if_low_risk.severity_rank

    @property
    def depends_on_risk(self) -> bool:
        differing = (schedule.if_low_risk is not schedule.if_high_risk for schedule in self.schedules)
        return self.if_low_risk is not self.if_high_risk or any(differing)

    def subsumes_recommendation(self, other: "FleischnerRecommendation") -> bool:
        return self.if_low_risk.subsumes_action(other.if_low_risk) and self.if_high_risk.subsumes_action(
            other.if_high_risk
        )


PROVEN_BENIGN_RECOMMENDATION = FleischnerRecommendation(
    FleischnerAction.NONE, FleischnerAction.NONE, "Proven benign by a diagnostic work-up."
)


# For each action of a first scan: the days of stability after which another action replaces it, in ascending order.
# The days allow for early visits: 75 for 3 months, 150 for 6, 330 for 12, 520 for 18, and a month less than each year.
_STABLE_STEPS: dict[FleischnerAction, dict[int, FleischnerAction]] = {
    FleischnerAction.OPTIONAL: {330: FleischnerAction.NONE},
    FleischnerAction.SOLID_LOW_RISK: {150: FleischnerAction.STABLE_SOLID_LOW_RISK, 520: FleischnerAction.NONE},
    FleischnerAction.SOLID_HIGH_RISK: {150: FleischnerAction.STABLE_SOLID_HIGH_RISK, 520: FleischnerAction.NONE},
    FleischnerAction.SOLIDS_LOW_RISK: {75: FleischnerAction.STABLE_SOLID_LOW_RISK, 520: FleischnerAction.NONE},
    FleischnerAction.SOLIDS_HIGH_RISK: {75: FleischnerAction.STABLE_SOLID_HIGH_RISK, 520: FleischnerAction.NONE},
    FleischnerAction.LARGE_SOLID: {75: FleischnerAction.STABLE_LARGE_SOLID, 700: FleischnerAction.NONE},
    FleischnerAction.GROUND_GLASS: {150: FleischnerAction.STABLE_GROUND_GLASS, 1795: FleischnerAction.NONE},
    FleischnerAction.SUBSOLIDS: {75: FleischnerAction.STABLE_GROUND_GLASS, 1795: FleischnerAction.NONE},
    FleischnerAction.SMALL_SUBSOLIDS: {75: FleischnerAction.STABLE_SMALL_SUBSOLIDS, 1430: FleischnerAction.NONE},
    FleischnerAction.PART_SOLID: {75: FleischnerAction.STABLE_PART_SOLID, 1795: FleischnerAction.NONE},
}


def recommend_nodule_management(
    nodules: Sequence[NoduleAppearance],
    risk: Risk | None,
    prior_nodules: Sequence[NoduleAppearance | None] | None = None,
) -> list[FleischnerRecommendation | None]:
    """Return each nodule's advice. It is None for airway nodules and cysts, which the guideline does not cover."""
    solid_flags = [
        other.density is Density.SOLID
        for other in nodules
        if not (other.is_airway_or_cyst or _find_benign_reason(other))
    ]
    recommendations: list[FleischnerRecommendation | None] = []
    for nodule, prior in zip(nodules, prior_nodules or [None] * len(nodules), strict=True):
        low, high, rule = _classify_nodule(
            nodule, prior, is_multiple=solid_flags.count(nodule.density is Density.SOLID) > 1
        )
        if risk and low is not high:
            low = high = low if risk is Risk.LOW else high
            rule += f", {risk} risk"
        recommendations.append(None if nodule.is_airway_or_cyst else FleischnerRecommendation(low, high, f"{rule}."))
    return recommendations


def advance_schedule(
    recommendation: FleischnerRecommendation, first: FirstScan, volume_mm3: float
) -> FleischnerRecommendation:
    """Return what remains of the schedule of a nodule whose diameter has not grown since its `first` scan.

    A nodule of 6 mm or more whose volume has grown is not discharged.
    """
    has_larger_volume = compute_volume_change(first.volume_mm3, volume_mm3, None).trend is VolumeTrend.GROWING

    def advance_action(action: FleischnerAction) -> FleischnerAction:
        steps = [step for days, step in _STABLE_STEPS.get(action, {}).items() if (first.days_ago or 0) >= days]
        if steps and steps[-1] is FleischnerAction.NONE and has_larger_volume:
            return action if action is FleischnerAction.OPTIONAL else FleischnerAction.INDIVIDUAL
        return steps[-1] if steps else action

    low, high = advance_action(recommendation.if_low_risk), advance_action(recommendation.if_high_risk)
    if (low, high) == (recommendation.if_low_risk, recommendation.if_high_risk):
        return recommendation
    course = "larger in volume, but not by 2 mm, after" if has_larger_volume else "stable for"
    return FleischnerRecommendation(
        low, high, f"{recommendation.rule.removesuffix('.')}; {course} {first.days_ago} days."
    )


def mark_persistent(recommendation: FleischnerRecommendation, interval_days: int | None) -> FleischnerRecommendation:
    """Return the advice for a nodule first seen `interval_days` ago: a large solid part has then persisted."""
    action = FleischnerAction.PERSISTENT_SOLID_PART
    if recommendation.if_high_risk is not FleischnerAction.LARGE_SOLID_PART or (interval_days or 0) < _PERSISTENCE_DAYS:
        return recommendation
    rule = f"{recommendation.rule.removesuffix('.')}; still present after {interval_days} days."
    return FleischnerRecommendation(action, action, rule)


def raise_to_prior_size(
    by_current_size: FleischnerRecommendation, by_prior_size: FleischnerRecommendation
) -> FleischnerRecommendation:
    """Return the stronger recommendation for a truncated nodule, whose current size is only a lower bound."""
    if by_prior_size.severity_ranks <= by_current_size.severity_ranks:
        return by_current_size
    return replace(by_prior_size, rule=f"{by_prior_size.rule.removesuffix('.')}; {PRIOR_SIZE_RULE}.")


def recommend_exam_management(
    recommendations_by_label: Mapping[int, FleischnerRecommendation],
) -> FleischnerRecommendation:
    """Return the most suspicious nodule's advice, with every other schedule that it does not subsume."""
    ranked = sorted(recommendations_by_label.items(), key=lambda item: item[1].severity_ranks, reverse=True)
    labels: dict[FleischnerRecommendation, list[int]] = {}
    for label, nodule_recommendation in ranked:
        subsuming = next(
            (stronger for stronger in labels if stronger.subsumes_recommendation(nodule_recommendation)), None
        )
        if subsuming is None:
            labels[nodule_recommendation] = [label]
        elif nodule_recommendation.if_high_risk.severity_rank > FleischnerAction.OPTIONAL.severity_rank:
            labels[subsuming].append(label)
    required = list(labels)
    if len(required) < 2:
        return (
            required[0]
            if required
            else FleischnerRecommendation(FleischnerAction.NONE, FleischnerAction.NONE, "No nodule.")
        )
    schedules = tuple(
        FleischnerSchedule(
            tuple(sorted(labels[recommendation])), recommendation.if_low_risk, recommendation.if_high_risk
        )
        for recommendation in required
    )
    return replace(required[0], rule=" ".join(recommendation.rule for recommendation in required), schedules=schedules)


def has_nodule_grown(prior: NoduleAppearance, current: NoduleAppearance) -> bool:
    """Return whether the mean diameter has grown, or the solid part is new or has grown."""
    return bool(_format_growth(prior.mean_axis_mm, current.mean_axis_mm) or _format_solid_part_growth(current, prior))


def _format_actions(if_low_risk: FleischnerAction, if_high_risk: FleischnerAction) -> str:
    if if_low_risk is if_high_risk:
        return if_low_risk.text
    return f"If low risk: {if_low_risk.text} If high risk: {if_high_risk.text}"


def _find_benign_reason(nodule: NoduleAppearance) -> str | None:
    if nodule.is_benignly_calcified:
        return "Benign pattern of calcification, or fat"
    return "Typical of an intrapulmonary lymph node" if nodule.is_typical_lymph_node else None


def _classify_nodule(
    nodule: NoduleAppearance, prior: NoduleAppearance | None, *, is_multiple: bool
) -> tuple[FleischnerAction, FleischnerAction, str]:
    """Return the action at low risk, the action at high risk, and the rule."""
    size_mm, solid_mm, long_mm = map(
        round_half_up, (nodule.mean_axis_mm, nodule.solid_long_axis_mm, nodule.long_axis_mm)
    )
    growth_text = _format_growth(prior.mean_axis_mm, nodule.mean_axis_mm) if prior else None
    description = f"{nodule.density.capitalize()}, mean diameter {format_whole_mm(nodule.mean_axis_mm)}"
    if nodule.density is Density.PART_SOLID:
        description += f" with a solid part {format_whole_mm(nodule.solid_long_axis_mm)} long"
    has_grown = prior is not None and has_nodule_grown(prior, nodule)
    if (benign_reason := _find_benign_reason(nodule)) and (nodule.is_benignly_calcified or not has_grown):
        return FleischnerAction.NONE, FleischnerAction.NONE, benign_reason
    if long_mm > MAX_NODULE_DIAMETER_MM:
        rule = f"Long axis {format_whole_mm(nodule.long_axis_mm)}: over {MAX_NODULE_DIAMETER_MM} mm is a mass"
        return FleischnerAction.MASS, FleischnerAction.MASS, rule
    if reason := _find_solid_part_suspicion(nodule, prior):
        return (
            FleischnerAction.SUSPICIOUS_SOLID_PART,
            FleischnerAction.SUSPICIOUS_SOLID_PART,
            f"{description}: solid part {reason}",
        )
    if growth_text:
        action = (
            FleischnerAction.GROWING_LARGE_SOLID
            if nodule.density is Density.SOLID and size_mm > 8
            else FleischnerAction.GROWING
        )
        return action, action, f"{description}: {growth_text}"
    if nodule.density is Density.SOLID:
        low, high, size_range = _classify_solid(size_mm, is_multiple=is_multiple)
        return low, high, f"{description}, {'one of several solid nodules' if is_multiple else 'single'}: {size_range}"
    action, size_range = _classify_subsolid(nodule.density, size_mm, solid_mm, is_multiple=is_multiple)
    return (
        action,
        action,
        f"{description}, {'one of several subsolid nodules' if is_multiple else 'single'}: {size_range}",
    )


def _find_solid_part_suspicion(nodule: NoduleAppearance, prior: NoduleAppearance | None) -> str | None:
    if nodule.density is Density.PART_SOLID and round_half_up(nodule.solid_long_axis_mm) > 8:
        return "over 8 mm"
    return _format_solid_part_growth(nodule, prior) if prior else None


def _format_solid_part_growth(nodule: NoduleAppearance, prior: NoduleAppearance) -> str | None:
    if nodule.density is Density.GROUND_GLASS or nodule.density is prior.density is Density.SOLID:
        return None
    if prior.density is Density.GROUND_GLASS:
        return "new"
    return _format_growth(prior.solid_long_axis_mm, nodule.solid_long_axis_mm)


def _format_growth(prior_mm: float, current_mm: float) -> str | None:
    if round_half_up(current_mm - prior_mm, _GROWTH_DIGITS) < _GROWTH_MM:
        return None
    return f"grown by {_GROWTH_MM} mm or more, from {round_half_up(prior_mm, 1)} to {round_half_up(current_mm, 1)} mm"


def _classify_solid(size_mm: float, *, is_multiple: bool) -> tuple[FleischnerAction, FleischnerAction, str]:
    if size_mm < 6:
        return FleischnerAction.NONE, FleischnerAction.OPTIONAL, "under 6 mm"
    if size_mm > 8:
        return FleischnerAction.LARGE_SOLID, FleischnerAction.LARGE_SOLID, "over 8 mm"
    if is_multiple:
        return FleischnerAction.SOLIDS_LOW_RISK, FleischnerAction.SOLIDS_HIGH_RISK, "6-8 mm"
    return FleischnerAction.SOLID_LOW_RISK, FleischnerAction.SOLID_HIGH_RISK, "6-8 mm"


def _classify_subsolid(
    density: Density, size_mm: float, solid_mm: float, *, is_multiple: bool
) -> tuple[FleischnerAction, str]:
    if size_mm < 6:
        return FleischnerAction.SMALL_SUBSOLIDS if is_multiple else FleischnerAction.NONE, "under 6 mm"
    if density is Density.GROUND_GLASS:
        return FleischnerAction.SUBSOLIDS if is_multiple else FleischnerAction.GROUND_GLASS, "6 mm or more"
    if solid_mm < 6:
        return FleischnerAction.PART_SOLID, "6 mm or more, solid part under 6 mm"
    return FleischnerAction.LARGE_SOLID_PART, "solid part 6-8 mm"
