"""The management of one nodule under either guideline. Imports no optional package."""

from collections.abc import Sequence
from typing import NamedTuple

from lesioncad.guidelines import eu_tirads, tirads
from lesioncad.guidelines.eu_tirads import EuClassification
from lesioncad.guidelines.rounding import format_whole_mm
from lesioncad.guidelines.tirads import Margin, TiradsAction, TiradsLevel, TiradsScore
from lesioncad.thyroid.follow_up import NoduleChange
from lesioncad.thyroid.measurement.size import ThyroidNoduleSize, ViewMeasurements, find_largest_view
from lesioncad.thyroid.review import Plane

_NO_ACTION = "No biopsy or follow-up."
_UNCALIBRATED = "No advice by size, as the image is not calibrated and no size is given."
_SUSPICIOUS_NODES = "Size thresholds do not apply with suspicious lymph nodes: consider biopsy at any size."


class Management(NamedTuple):
    action: TiradsAction | None
    """None while the worksheet or the size leaves it open."""
    text: str
    rule: str | None = None


class NoduleContext(NamedTuple):
    """What the management depends on besides the category."""

    size: ThyroidNoduleSize
    views: Sequence[ViewMeasurements]
    change: NoduleChange | None
    has_suspicious_nodes: bool


def recommend_acr_management(score: TiradsScore, context: NoduleContext) -> Management:
    if score.missing:
        return _wait_for_answers(score.missing)
    if score.contradiction or score.level is None:
        return Management(None, f"No advice from answers that contradict each other. {score.contradiction}")
    level, largest_mm = score.level, context.size.largest_mm
    if (schedule := tirads.SCHEDULES_BY_LEVEL.get(level)) is None:
        return Management(TiradsAction.NONE, _NO_ACTION, f"{level}, {level.meaning}: no biopsy at any size.")
    thresholds = f"biopsy from {schedule.biopsy_from_mm} mm, follow-up from {schedule.follow_up_from_mm} mm"
    action = tirads.recommend_action(level, largest_mm) if largest_mm else None
    *years, last_year = schedule.follow_up_years
    follow_up = f"ultrasound at {', '.join(map(str, years))} and {last_year} years"
    if context.change:
        follow_up += " from the first exam"
    if context.change and context.change.level_increased and action in (TiradsAction.NONE, TiradsAction.FOLLOW_UP):
        action, follow_up = TiradsAction.FOLLOW_UP, "ultrasound in 1 year, as the level has increased"
    management = _apply_size(action, follow_up, f"{level}, {level.meaning}: {thresholds}", context)
    if management.action is TiradsAction.FOLLOW_UP and level is TiradsLevel.TR5:
        return management._replace(text=f"{management.text} Biopsy may be considered, by shared decision.")
    return management


def recommend_eu_management(
    classification: EuClassification, margin: Margin | None, context: NoduleContext
) -> Management:
    if (category := classification.category) is None:
        return _wait_for_answers(classification.missing)
    heading, largest_mm = f"EU-TIRADS {category}, {eu_tirads.RISKS[category]}", context.size.largest_mm
    if (schedule := eu_tirads.SCHEDULES.get(category)) is None:
        return Management(TiradsAction.NONE, _NO_ACTION, f"{heading}: no biopsy at any size.")
    if margin is Margin.EXTRATHYROIDAL:
        rule = f"{heading}: biopsy at any size with extrathyroidal extension."
        return Management(TiradsAction.BIOPSY, "Fine-needle aspiration biopsy, for extrathyroidal extension.", rule)
    action = eu_tirads.recommend_action(category, largest_mm) if largest_mm else None
    thresholds = f"{heading}: biopsy over {schedule.biopsy_over_mm} mm"
    return _apply_size(action, f"ultrasound in {schedule.interval}", thresholds, context)


def _wait_for_answers(missing: Sequence[str]) -> Management:
    return Management(None, f"No advice until these features are assessed: {', '.join(missing)}.")


def _apply_size(action: TiradsAction | None, follow_up: str, thresholds: str, context: NoduleContext) -> Management:
    """Word an `action` that follows from the size. A size that is a lower bound never rules out a biopsy."""
    size, rule = context.size, f"{thresholds}, by the largest of three axes"
    if size.largest_mm:
        rule += f": {'at least ' if size.lower_bound else ''}{format_whole_mm(size.largest_mm)}"
    rule += "."
    if action is TiradsAction.BIOPSY:
        condition = ", unless it has already been sampled" if context.change else ""
        return Management(action, f"Fine-needle aspiration biopsy{condition}.", rule)
    if context.has_suspicious_nodes:
        return Management(None, _SUSPICIOUS_NODES, rule)
    if action is None:
        return Management(None, _UNCALIBRATED, rule)
    if size.lower_bound:
        text = f"Biopsy is not ruled out: the nodule is {size.text}. {_describe_missing_measurement(context.views)}"
        if action is TiradsAction.FOLLOW_UP:
            text += f" It needs at least follow-up: {follow_up}."
        return Management(None, text, rule)
    if action is TiradsAction.NONE:
        return Management(action, "No biopsy or follow-up at this size.", rule)
    return Management(action, f"Follow-up {follow_up}.", rule)


def _describe_missing_measurement(views: Sequence[ViewMeasurements]) -> str:
    if any(view.plane is None for view in views):
        return "A transverse and a longitudinal view are needed, and a view's plane is not stated."
    if missing_planes := [plane for plane in Plane if not find_largest_view(views, plane)]:
        return f"A {missing_planes[0]} view is needed."
    if any(view.scale_source is None for view in views):
        return "A view is not calibrated."
    return "It is not wholly imaged."
