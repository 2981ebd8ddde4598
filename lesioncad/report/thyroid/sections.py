"""The text of a thyroid ultrasound's report, section by section. Figures are added in `document`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lesioncad.images.terminology import SegmentType
from lesioncad.report.formatting import (
    capitalise_first_letter,
    format_lengths_mm,
    format_quantity,
    join_nonempty,
)
from lesioncad.report.model import (
    GuidelineAssessment,
    ReportFields,
    ReportSection,
)
from lesioncad.report.thyroid.descriptors import format_descriptors
from lesioncad.report.thyroid.impression import format_location, sort_by_priority
from lesioncad.thyroid.advice import ThyroidAdvice, ThyroidNoduleAdvice
from lesioncad.thyroid.findings import ThyroidNodule
from lesioncad.thyroid.measurement.size import ViewMeasurements
from lesioncad.thyroid.review import Guideline, Review

_NODULE = SegmentType.THYROID_NODULE


def format_thyroid_reader_changes(
    nodules: Sequence[ThyroidNodule], review: Review, advice: ThyroidAdvice
) -> Iterator[str]:
    names = advice.get_view_names()
    for nodule in nodules:
        view_review = review.get_lesion_review(nodule.label)
        if view_review.rejected:
            yield f"The outline with label {nodule.label}: rejected."
            continue
        if view_review.scale and nodule.region_pixel_mm:
            yield f"{names[nodule.label]}: the file's calibration replaced by a {view_review.scale.source}."
        if view_review.long_axis or view_review.short_axis:
            yield f"{names[nodule.label]}: measured with the reader's calipers."
    for nodule_advice in advice.nodules:
        name = nodule_advice.name
        if nodule_advice.measured_shape not in (None, nodule_advice.worksheet.shape):
            yield f"{name}: shape changed from {nodule_advice.measured_shape} to {nodule_advice.worksheet.shape}."
        if any(any(review.get_lesion_review(view.label).axes_mm) for view in nodule_advice.views):
            yield f"{name}: sizes typed by the reader."


def build_nodule_table(advice: ThyroidAdvice, guideline: Guideline) -> ReportSection:
    rows = [_build_nodule_row(nodule, guideline) for nodule in sort_by_priority(advice)]
    return ReportSection("Nodules", rows=rows, notes=advice.notes)


def build_view_section(nodule: ThyroidNodule, view: ViewMeasurements, name: str) -> ReportSection:
    """The suspicion predictions are left out: they are not accurate enough for a referrer to act on."""
    fields = {
        "Axes in this view": join_nonempty(format_view_axes(view), view.plane),
        "Area": format_quantity(view.area_mm2, "mm²"),
        "Height over width": format_quantity(view.height_to_width, digits=2),
        "Pixel size": format_pixel_size_source(view) or "not known",
    }
    details = build_feature_fields(nodule.texture | nodule.shape_features)
    return ReportSection(name, fields, colour=_NODULE.get_colour(nodule.label), details=details)


def add_tirads_assessment(
    view_section: ReportSection, advice: ThyroidNoduleAdvice, guideline: Guideline
) -> ReportSection:
    """Return the section of a nodule's first view with the worksheet, the TI-RADS level and the notes added."""
    return replace(
        view_section,
        fields={**_build_worksheet_fields(advice), **(view_section.fields or {})},
        assessments=[GuidelineAssessment(guideline.full_name, advice.level_text, advice.text, advice.rule)],
        notes=advice.notes,
    )


def format_pixel_size_source(view: ViewMeasurements) -> str | None:
    return f"{view.pixel_width_mm:.3g} mm, from a {view.scale_source}" if view.scale_source else None


def format_view_axes(view: ViewMeasurements) -> str:
    """Return both axes in mm or, if the view is not calibrated, in pixels."""
    if view.long_axis_mm and view.short_axis_mm:
        return format_lengths_mm(view.long_axis_mm, view.short_axis_mm)
    return f"{view.long_axis_px:.0f} x {view.short_axis_px:.0f} pixels"


def build_feature_fields(features: Mapping[str, float]) -> ReportFields:
    return {name.replace("_", " "): f"{value:.5g}" for name, value in features.items()}


def _build_nodule_row(advice: ThyroidNoduleAdvice, guideline: Guideline) -> ReportFields:
    growth = advice.change.growth if advice.change else None
    return {
        "Nodule": advice.name,
        "Location": format_location(advice),
        "Description": format_descriptors(advice.worksheet),
        "Size": advice.size.text,
        guideline.full_name: advice.level_text,
        "Volume change": f"{growth.volume_change_percent:+d}%" if growth else None,
    }


def _build_worksheet_fields(advice: ThyroidNoduleAdvice) -> ReportFields:
    def format_answer(answer: str | tuple[str, ...]) -> str:
        return answer if isinstance(answer, str) else join_nonempty(*answer) or "none"

    fields = {"Location": format_location(advice), "Size": advice.size.text}
    if advice.change:
        fields["Since the prior exam"] = advice.change.text
    for category, answer in vars(advice.worksheet).items():
        points, suggestion = advice.score.points[category], getattr(advice.suggested, category)
        if answer is not None and advice.eu_tirads:
            fields[capitalise_first_letter(category)] = format_answer(answer)
        elif answer is not None:
            fields[capitalise_first_letter(category)] = (
                f"{format_answer(answer)} ({points} {'point' if points == 1 else 'points'})"
            )
        elif category in advice.score.missing:
            hint = "" if suggestion is None else f"; suggested, not confirmed: {format_answer(suggestion)}"
            fields[capitalise_first_letter(category)] = f"not assessed{hint}"
    return fields
