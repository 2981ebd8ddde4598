"""The parts of the report model that each label of the NoduleCAD panel shows, as lines of plain text."""

from lesioncad.guidelines.tnm import T_CATEGORY_CAVEAT
from lesioncad.images.terminology import SegmentType
from lesioncad.lung.advice.exam import ChestAdvice
from lesioncad.lung.advice.nodule import LungNoduleAdvice
from lesioncad.lung.findings import (
    ChestFindings,
    LungNodule,
)
from lesioncad.lung.review import ChestReview, NoduleReview
from lesioncad.report.chest.impression import format_lung_location
from lesioncad.report.chest.sections import (
    build_guideline_assessments,
    build_lobe_section,
    build_nodule_assessments,
    build_nodule_fields,
    build_prediction_assessments,
    list_validity_warnings,
)
from lesioncad.report.follow_up import build_follow_up_section, format_change
from lesioncad.report.formatting import (
    join_nonempty,
)
from lesioncad.report.text import render_assessment, render_fields

_NODULE = SegmentType.LUNG_NODULE


def format_nodule_counts(result: ChestFindings, review: ChestReview) -> list[str]:
    reported_count = len(review.get_reported_nodules(result))
    undecided_count = len(review.get_undecided_labels(result))
    below_threshold_count = (
        sum(review.get_lesion_review(nodule.label).is_undecided(nodule) for nodule in result.nodules) - undecided_count
    )
    return [
        join_nonempty(
            f"Nodules counted: {reported_count}." if reported_count else "No nodule is counted.",
            undecided_count and f"Still to check: {undecided_count}.",
            below_threshold_count and f"Weaker candidates at a higher sensitivity: {below_threshold_count}.",
            separator=" ",
        )
    ]


def format_nodule_heading(nodule: LungNodule, nodule_review: NoduleReview) -> str:
    return join_nonempty(
        _NODULE.format_segment_name(nodule.label),
        format_lung_location(nodule, nodule_review),
        nodule.series_number is not None and f"series {nodule.series_number}",
        nodule.image_number is not None and f"image {nodule.image_number}",
    )


def format_measurements(nodule: LungNodule, nodule_review: NoduleReview) -> list[str]:
    """Return a line on the nodule's size and a line on its density."""
    fields = build_nodule_fields(nodule, nodule_review)
    return [
        "; ".join(render_fields(fields, f"Axes, {nodule.plane}", "Mean diameter", "Volume")),
        "; ".join(render_fields(fields, "Density", "Solid part", "Mean attenuation", "Calcification")),
    ]


def format_predictions(nodule: LungNodule, result: ChestFindings) -> list[str]:
    return [
        *map(render_assessment, build_prediction_assessments(nodule, result.cards)),
        *render_fields(build_nodule_fields(nodule, NoduleReview()), "Detection score"),
    ]


def format_warnings(nodule: LungNodule, advice: LungNoduleAdvice | None) -> list[str]:
    """Return the nodule's notes. `advice` is None for a candidate that is not reported."""
    unreported_note = "This candidate is in neither the advice nor the report. Accept it to count it."
    return [*list_validity_warnings(nodule), *(advice.notes if advice else [unreported_note])]


def format_nodule_advice(nodule: LungNodule, advice: LungNoduleAdvice | None) -> list[str]:
    if not advice:
        return []
    lines = list(map(render_assessment, build_nodule_assessments(nodule, advice)))
    if advice.t_category and advice.t_category.category:
        lines.append(T_CATEGORY_CAVEAT)
    if advice.change:
        lines.append(format_change(_NODULE, advice.change))
    return lines


def format_exam_assessment(advice: ChestAdvice) -> list[str]:
    assessments = build_guideline_assessments(advice, provisional=advice.provisional)
    return [render_assessment(assessment, include_rule=False) for assessment in assessments]


def format_assessment_reasons(advice: ChestAdvice) -> list[str]:
    return [
        *(assessment.rule for assessment in build_guideline_assessments(advice) if assessment.rule),
        *advice.missing,
    ]


def format_limitations(advice: ChestAdvice) -> list[str]:
    """Return the exam's notes, except the caveat that `format_nodule_advice` shows."""
    return [note for note in advice.notes if note != T_CATEGORY_CAVEAT]


def format_lobes(result: ChestFindings) -> list[str]:
    if not (section := build_lobe_section(result)):
        return []
    rows = (
        f"{str(row['Lobe']).capitalize()}: {row['Volume']}, {row['Below -950 HU']} below -950 HU"
        for row in section.rows
    )
    return [*rows, *section.notes]


def format_follow_up(advice: ChestAdvice, prior_review: ChestReview | None) -> list[str]:
    if not (advice.follow_up and prior_review):
        return []
    section = build_follow_up_section(_NODULE, advice.follow_up, is_provisional=advice.provisional)
    return [
        *([] if prior_review.confirmed else ["The prior's list is not confirmed. Select its volume to check it."]),
        f"{section.title}:",
        *(format_change(_NODULE, change, is_provisional=advice.provisional) for change in advice.follow_up.changes),
    ]
