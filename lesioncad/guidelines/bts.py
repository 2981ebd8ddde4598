"""British Thoracic Society 2015, by volume. Callister et al., Thorax 2015;70 Suppl 2:ii1.

Solid nodules are judged by volume, and subsolid ones by their long axis. A follow-up is compared with the first scan.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from lesioncad.guidelines.growth import VolumeTrend, compute_volume_change
from lesioncad.guidelines.nodule import MAX_NODULE_DIAMETER_MM, Density, FirstScan, NoduleAppearance
from lesioncad.guidelines.rounding import format_whole_mm, round_half_up

MIN_AGE_YEARS = 18
_MIN_VOLUME_MM3, _LARGE_VOLUME_MM3 = 80, 300
_MIN_SUBSOLID_MM, _SUBSOLID_GROWTH_MM = 5, 2
_BROCK_PERCENT = 10
_FAST_DAYS, _SLOW_DAYS = 400, 600
# The minimum days that count as 3 months, 12 months and 4 years, which allow for early visits.
_THREE_MONTHS_DAYS, _ONE_YEAR_DAYS, _FOUR_YEARS_DAYS = 75, 330, 1425


class BtsAction(StrEnum):
    """From the weakest to the strongest."""

    DISCHARGE = "No follow-up."
    INDIVIDUAL = "Manage individually."
    SLOW_GROWTH = "Consider discharge, or continue CT surveillance."
    SUBSOLID_SURVEILLANCE = "CT at 1, 2 and 4 years from the first scan."
    CT_12_MONTHS = "CT at 12 months from the first scan."
    SUBSOLID_CT_3_MONTHS = "CT at 3 months from the first scan."
    CT_3_MONTHS = "CT at 3 and 12 months from the first scan."
    SUBSOLID_BY_BROCK = (
        "If the Brock risk is under 10%, CT at 1, 2 and 4 years from the first scan; "
        "otherwise surveillance, biopsy or resection."
    )
    BIOPSY_OR_CT = "Biopsy or yearly CT, as the patient prefers."
    SUBSOLID_HIGH_RISK = "Surveillance, biopsy or resection."
    BY_BROCK = "If the Brock risk is under 10%, CT at 3 and 12 months from the first scan; otherwise PET/CT."
    PET = "PET/CT, then assess the risk with the Herder model."
    RESECTION = "Resection is favoured."
    WORK_UP = "Diagnostic work-up."

    @property
    def severity_rank(self) -> int:
        return list(BtsAction).index(self)


@dataclass(frozen=True)
class BtsRecommendation:
    action: BtsAction
    rule: str
    schedules: tuple[str, ...] = ()
    """Only for an exam whose nodules need different actions: one sentence for each action, the strongest first."""

    @property
    def management(self) -> str:
        return " ".join(self.schedules) or self.action.value


def recommend_nodule_management(
    nodule: NoduleAppearance, volume_mm3: float, brock_probability: float | None, first: FirstScan | None = None
) -> BtsRecommendation:
    """Return the advice for one nodule. Without `first`, this is its first scan."""
    has_grown = bool(first and compute_volume_change(first.volume_mm3, volume_mm3, None).trend is VolumeTrend.GROWING)
    is_high_risk = None if brock_probability is None else round_half_up(100 * brock_probability, 1) >= _BROCK_PERCENT
    if nodule.is_benignly_calcified:
        action, rule = BtsAction.DISCHARGE, "Benign pattern of calcification, or fat"
    elif nodule.is_airway_or_cyst:
        action, rule = BtsAction.INDIVIDUAL, "The guideline does not cover airway nodules or cysts"
    elif round_half_up(nodule.long_axis_mm) > MAX_NODULE_DIAMETER_MM:
        action, rule = BtsAction.WORK_UP, f"Over {MAX_NODULE_DIAMETER_MM} mm is a mass"
    elif nodule.is_typical_lymph_node and not has_grown:
        action, rule = BtsAction.DISCHARGE, "Typical of an intrapulmonary lymph node"
    elif nodule.density is Density.SOLID and not (first and first.appearance.density is not Density.SOLID):
        action, reason = _classify_solid(volume_mm3, is_high_risk, first)
        rule = f"Solid, {round_half_up(volume_mm3):.0f} mm³, {reason}"
    else:
        action, reason = _classify_subsolid(nodule, is_high_risk, first)
        rule = f"{nodule.density.capitalize()}, long axis {format_whole_mm(nodule.long_axis_mm)}, {reason}"
    return BtsRecommendation(action, f"{rule}.")


def recommend_exam_management(recommendations_by_label: Mapping[int, BtsRecommendation]) -> BtsRecommendation:
    """Return the strongest recommendation, with the schedule of every nodule that is not discharged."""
    ranked = sorted(recommendations_by_label.items(), key=lambda item: -item[1].action.severity_rank)
    if not ranked:
        return BtsRecommendation(BtsAction.DISCHARGE, "No nodule.")
    labels_by_action: dict[BtsAction, list[str]] = {}
    for label, recommendation in ranked:
        if recommendation.action is not BtsAction.DISCHARGE:
            labels_by_action.setdefault(recommendation.action, []).append(str(label))
    schedules = tuple(
        f"{'Nodules' if len(labels) > 1 else 'Nodule'} {', '.join(labels)}: {action}"
        for action, labels in labels_by_action.items()
    )
    return replace(ranked[0][1], schedules=schedules if len(schedules) > 1 else ())


def _classify_solid(volume_mm3: float, is_high_risk: bool | None, first: FirstScan | None) -> tuple[BtsAction, str]:
    if round_half_up(volume_mm3) < _MIN_VOLUME_MM3:
        if first and compute_volume_change(first.volume_mm3, volume_mm3, None).trend is VolumeTrend.GROWING:
            return BtsAction.INDIVIDUAL, f"under {_MIN_VOLUME_MM3} mm³, but larger than in the first scan"
        return BtsAction.DISCHARGE, f"under {_MIN_VOLUME_MM3} mm³"
    if first and (follow_up := _classify_solid_follow_up(volume_mm3, first)):
        return follow_up
    if round_half_up(volume_mm3) < _LARGE_VOLUME_MM3:
        return BtsAction.CT_3_MONTHS, f"{_MIN_VOLUME_MM3} to under {_LARGE_VOLUME_MM3} mm³"
    action = {None: BtsAction.BY_BROCK, False: BtsAction.CT_3_MONTHS, True: BtsAction.PET}[is_high_risk]
    return action, f"{_LARGE_VOLUME_MM3} mm³ or more, {_format_risk(is_high_risk)}"


def _classify_solid_follow_up(volume_mm3: float, first: FirstScan) -> tuple[BtsAction, str] | None:
    """Return None if the interval is too short, or unknown, to change the advice of a first scan."""
    change = compute_volume_change(first.volume_mm3, volume_mm3, first.days_ago)
    course = f"{change.percent:+.0f}% since the first scan"
    if not first.days_ago:
        return (BtsAction.INDIVIDUAL, f"{course}, in an unknown time") if change.trend is VolumeTrend.GROWING else None
    course += f" {first.days_ago} days ago"
    doubling_days = round_half_up(change.doubling_days) if change.doubling_days else None
    if doubling_days and doubling_days <= _FAST_DAYS:
        return BtsAction.WORK_UP, f"{course}, doubling in {doubling_days:.0f} days: up to {_FAST_DAYS} days"
    if first.days_ago < _ONE_YEAR_DAYS:
        return (BtsAction.CT_12_MONTHS, f"{course}: no fast growth") if first.days_ago >= _THREE_MONTHS_DAYS else None
    if not doubling_days:
        return BtsAction.DISCHARGE, f"{course}: stable by volume for a year"
    course += f", doubling in {doubling_days:.0f} days"
    if doubling_days > _SLOW_DAYS:
        return BtsAction.SLOW_GROWTH, f"{course}: over {_SLOW_DAYS} days"
    return BtsAction.BIOPSY_OR_CT, f"{course}: over {_FAST_DAYS} and up to {_SLOW_DAYS} days"


def _classify_subsolid(
    nodule: NoduleAppearance, is_high_risk: bool | None, first: FirstScan | None
) -> tuple[BtsAction, str]:
    if round_half_up(nodule.long_axis_mm) < _MIN_SUBSOLID_MM:
        return BtsAction.DISCHARGE, f"under {_MIN_SUBSOLID_MM} mm"
    if first and _has_subsolid_changed(first.appearance, nodule):
        return BtsAction.RESECTION, "larger or more solid than in the first scan"
    if not (first and (first.days_ago or 0) >= _THREE_MONTHS_DAYS):
        return BtsAction.SUBSOLID_CT_3_MONTHS, f"{_MIN_SUBSOLID_MM} mm or more"
    course = f"stable for {first.days_ago} days, {_format_risk(is_high_risk)}"
    if is_high_risk is not False:
        return BtsAction.SUBSOLID_HIGH_RISK if is_high_risk else BtsAction.SUBSOLID_BY_BROCK, course
    return BtsAction.DISCHARGE if (first.days_ago or 0) >= _FOUR_YEARS_DAYS else BtsAction.SUBSOLID_SURVEILLANCE, course


def _has_subsolid_changed(first: NoduleAppearance, current: NoduleAppearance) -> bool:
    increase_mm = max(current.long_axis_mm - first.long_axis_mm, current.solid_long_axis_mm - first.solid_long_axis_mm)
    has_new_solid_part = first.density is Density.GROUND_GLASS and current.density is not Density.GROUND_GLASS
    return has_new_solid_part or round_half_up(increase_mm, 4) >= _SUBSOLID_GROWTH_MM


def _format_risk(is_high_risk: bool | None) -> str:
    risk = {None: "unknown", False: f"under {_BROCK_PERCENT}%", True: f"{_BROCK_PERCENT}% or more"}[is_high_risk]
    return f"Brock risk {risk}"
