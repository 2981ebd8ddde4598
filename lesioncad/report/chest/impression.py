"""The impression of a chest CT."""

from collections.abc import Mapping, Sequence

from lesioncad.follow_up.notes import PRIOR_NOT_SEARCHED_NOTE
from lesioncad.guidelines.fleischner import FleischnerAction
from lesioncad.guidelines.growth import VolumeTrend
from lesioncad.guidelines.lung_rads import LungRadsAssessment, LungRadsCategory
from lesioncad.guidelines.nodule import MAX_NODULE_DIAMETER_MM, Density, NoduleLocation
from lesioncad.guidelines.rounding import format_whole_mm, round_half_up
from lesioncad.guidelines.tnm import MinimumTCategory
from lesioncad.images.terminology import SegmentType
from lesioncad.lung.advice.exam import ChestAdvice
from lesioncad.lung.advice.nodule import LungNoduleAdvice
from lesioncad.lung.advice.review_validation import find_review_errors
from lesioncad.lung.findings import ChestFindings, LungNodule
from lesioncad.lung.review import ChestReview, NoduleReview, Setting
from lesioncad.report.follow_up import format_prior_size
from lesioncad.report.formatting import format_count, format_lengths_mm, format_quantity, join_nonempty
from lesioncad.report.history import format_comparison
from lesioncad.report.impression import (
    PROVISIONAL_NOTICE,
    SIGNIFICANT_OTHER_FINDING,
    format_change_counts,
    format_change_status,
    format_recommendation,
    join_impression_lines,
)

_MAX_DESCRIBED_NODULES = 3
_MIN_GROWTH_MM = 1  # No guideline calls a smaller increase of the mean diameter growth.
_CATEGORY_NAMES = {
    LungRadsCategory.C0: "incomplete",
    LungRadsCategory.C1: "negative",
    LungRadsCategory.C2: "benign",
    LungRadsCategory.C3: "probably benign",
    LungRadsCategory.C4A: "suspicious",
    LungRadsCategory.C4B: "very suspicious",
    LungRadsCategory.C4X: "very suspicious",
}


def format_chest_impression(result: ChestFindings, review: ChestReview, advice: ChestAdvice) -> str:
    """Return the category, the most severe nodules, the limitations and, if `review.setting` is set, the advice."""
    nodules = {nodule.label: nodule for nodule in result.nodules}
    by_severity = sort_by_severity(advice)
    is_search_complete = review.is_search_complete(result)
    partly_covered = result.notes.lungs_partly_covered and not review.lungs_fully_covered
    errors = [*find_review_errors(result, review)]
    status = f"Provisional until the review is corrected. {' '.join(errors)}" if errors else PROVISIONAL_NOTICE
    no_nodule = "No lung nodule" if review.confirmed else "No lung nodule detected"
    return join_impression_lines(
        advice.provisional and status,
        advice.lung_rads and _format_exam_category(advice.lung_rads),
        not by_severity and (no_nodule if is_search_complete else "No nodule was measured"),
        *(
            _format_nodule(nodules[nodule_advice.label], nodule_advice, review)
            for nodule_advice in by_severity[:_MAX_DESCRIBED_NODULES]
        ),
        _format_further_nodules(by_severity[_MAX_DESCRIBED_NODULES:], nodules),
        not is_search_complete and "The scan was not searched for other nodules",
        partly_covered and "The scan covers only part of the lungs",
        format_comparison(advice.follow_up, advice.history),
        advice.follow_up
        and format_change_counts(
            [change.status for change in advice.follow_up.changes], is_provisional=advice.provisional
        ),
        advice.follow_up and advice.follow_up.new_is_unsure and PRIOR_NOT_SEARCHED_NOTE,
        advice.lung_rads and advice.lung_rads.significant_other_finding and SIGNIFICANT_OTHER_FINDING,
        _format_recommendation(review, advice),
    )


def sort_by_severity(advice: ChestAdvice) -> list[LungNoduleAdvice]:
    """Return the reported nodules, with the one that decides the exam's advice first."""
    return sorted(advice.nodules, key=_get_severity_key, reverse=True)


def format_lesion_name(nodule: LungNodule) -> str:
    """Return the segment's name, or "Mass N" above 30 mm."""
    is_mass = round_half_up(nodule.long_axis_mm) > MAX_NODULE_DIAMETER_MM
    return f"Mass {nodule.label}" if is_mass else SegmentType.LUNG_NODULE.format_segment_name(nodule.label)


def _format_exam_category(assessment: LungRadsAssessment) -> str:
    category = f"Lung-RADS {assessment.code} ({_CATEGORY_NAMES[assessment.category]})"
    return f"{category}. {assessment.rule}" if assessment.category is LungRadsCategory.C0 else category


def _format_further_nodules(further: Sequence[LungNoduleAdvice], nodules: Mapping[int, LungNodule]) -> str | None:
    if not further:
        return None
    largest = max((nodules[advice.label] for advice in further), key=lambda nodule: nodule.mean_axis_mm)
    highest_category = max((advice.lung_rads.category for advice in further if advice.lung_rads), default=None)
    bound = "up to " if len(further) > 1 else ""
    suspected_labels = join_nonempty(*(advice.label for advice in further if advice.t_category))
    return join_nonempty(
        f"Also {format_count(len(further), 'further nodule')}",
        f"mean diameter {bound}{format_lengths_mm(largest.mean_axis_mm)}",
        highest_category and f"{bound}category {highest_category}",
        suspected_labels and f"suspected cancer in number {suspected_labels}",
    )


def _format_recommendation(review: ChestReview, advice: ChestAdvice) -> str | None:
    labels_outside_fleischner = [
        nodule_advice.label
        for nodule_advice in advice.nodules
        if review.setting is Setting.INCIDENTAL and not nodule_advice.fleischner
    ]
    return format_recommendation(
        advice.lung_rads and advice.lung_rads.management,
        advice.fleischner and f"Fleischner 2017: {advice.fleischner.management}",
        advice.bts and f"BTS 2015: {advice.bts.management}",
        labels_outside_fleischner
        and f"Fleischner 2017 does not apply to {'nodules' if len(labels_outside_fleischner) > 1 else 'nodule'} "
        f"{join_nonempty(*labels_outside_fleischner)}: manage individually",
    )


def _get_severity_key(advice: LungNoduleAdvice) -> tuple[object, ...]:
    """Return a sort key that is highest for the nodule that decides the exam's advice, which may not be the largest."""
    return (
        advice.lung_rads.category if advice.lung_rads else "",
        advice.fleischner.if_high_risk.severity_rank if advice.fleischner else 0,
        advice.bts.action.severity_rank if advice.bts else 0,
        advice.t_category is not None,
        advice.appearance.mean_axis_mm,
    )


def format_lung_location(nodule: LungNodule, nodule_review: NoduleReview) -> str | None:
    lobe = nodule_review.resolve_lobe(nodule)
    if not lobe and nodule.lobe and nodule.adjacent_lobe:
        return f"{nodule.lobe} or {nodule.adjacent_lobe.split()[-1]} lobe"
    return f"{lobe} lobe" if lobe else nodule.side and f"{nodule.side} lung"


def format_solid_part_size(nodule: LungNodule, nodule_review: NoduleReview) -> str | None:
    """Return the reader's diameter, or else both axes: Lung-RADS uses their mean and Fleischner the longer."""
    appearance = nodule_review.resolve_appearance(nodule)
    if appearance.density is not Density.PART_SOLID or not appearance.solid_mean_axis_mm:
        return None
    override_mm = nodule_review.get_valid_solid_part_mm(nodule)
    return format_lengths_mm(override_mm) if override_mm else format_lengths_mm(*appearance.solid_part_axes_mm)


def _format_guideline_sizes(advice: LungNoduleAdvice) -> str | None:
    """Return the sizes that Lung-RADS or Fleischner compared, at that guideline's precision."""
    appearance = advice.appearance
    has_solid_part = appearance.density is Density.PART_SOLID and appearance.solid_mean_axis_mm
    if advice.lung_rads:
        solid_part = has_solid_part and f"solid part {format_lengths_mm(appearance.solid_mean_axis_mm)}"
        return join_nonempty(
            f"mean diameter {format_lengths_mm(appearance.mean_axis_mm)}", solid_part, separator=" with "
        )
    if not advice.fleischner:
        return None
    if advice.fleischner.if_high_risk is FleischnerAction.MASS:
        return f"long axis {format_whole_mm(appearance.long_axis_mm)}"
    solid_part = has_solid_part and f"solid part {format_whole_mm(appearance.solid_long_axis_mm)}"
    return join_nonempty(f"mean diameter {format_whole_mm(appearance.mean_axis_mm)}", solid_part, separator=" with ")


def _format_minimum_t(minimum: MinimumTCategory) -> str:
    category = f"at least {minimum.category}" if minimum.category else "no T category"
    return f"suspected cancer, {category} by size at {format_whole_mm(minimum.size_mm)}"


def _format_change(nodule: LungNodule, advice: LungNoduleAdvice) -> str | None:
    """Return the status. Growth without a larger overall size is that of the solid part."""
    if not (change := advice.change):
        return None
    is_size_unchanged = change.prior and nodule.mean_axis_mm <= change.prior.mean_axis_mm + _MIN_GROWTH_MM
    if change.status == VolumeTrend.GROWING and change.grown_by_diameter and is_size_unchanged:
        return "solid part new or growing" if advice.appearance.density is Density.PART_SOLID else "growing or denser"
    return format_change_status(change.status)


def _format_nodule(nodule: LungNodule, advice: LungNoduleAdvice, review: ChestReview) -> str:
    nodule_review, appearance = review.get_lesion_review(nodule.label), advice.appearance
    location = join_nonempty(
        format_lung_location(nodule, nodule_review),
        nodule.series_number is not None and f"series {nodule.series_number}",
        nodule.image_number is not None and f"image {nodule.image_number}",
    )
    solid_part = format_solid_part_size(nodule, nodule_review)
    axes = format_lengths_mm(nodule.long_axis_mm, nodule.short_axis_mm)
    measurements = join_nonempty(
        f"at least {axes}" if nodule.possibly_truncated else axes,
        format_quantity(nodule.volume_mm3, "mm3"),
        solid_part and f"solid part {solid_part}",
    )
    guideline_sizes = _format_guideline_sizes(advice)
    description = join_nonempty(
        appearance.density,
        nodule.possibly_truncated and "not wholly imaged",
        advice.spiculated and ("spiculated" if nodule_review.spiculated else "probably spiculated"),
        f"{guideline_sizes} ({measurements})" if guideline_sizes else measurements,
        appearance.location is not NoduleLocation.PARENCHYMAL and appearance.location,
        appearance.cyst and f"atypical cyst ({appearance.cyst})",
        appearance.is_benignly_calcified and "benign calcification or fat",
        nodule_review.proven_benign and "proven benign",
        _format_change(nodule, advice),
        advice.change and format_prior_size(advice.change),
        advice.lung_rads and f"category {advice.lung_rads.category}",
        advice.t_category and _format_minimum_t(advice.t_category),
    )
    return f"{join_nonempty(format_lesion_name(nodule), location)}: {description}"
