"""The report's text on a planned resection."""

from collections.abc import Iterator, Sequence

from lesioncad.guidelines.liver_volume import MIN_REMNANT_PERCENT
from lesioncad.guidelines.rounding import round_half_up
from lesioncad.images.terminology import SegmentType
from lesioncad.liver.findings import LiverFindings
from lesioncad.liver.resection import NARROW_MARGIN_MM, Remnant
from lesioncad.liver.review import LiverReview
from lesioncad.report.formatting import format_percent, format_quantity, join_nonempty
from lesioncad.report.model import GuidelineAssessment, ReportFields, ReportSection

_NO_VEINS_NOTE = "Inflow and outflow are not assessed: liver that loses either still counts as remnant."
_TERRITORY_NOTE = (
    "Inflow and outflow are estimates from the nearest segmented branch. The remnant's volume includes both parts."
)
_UNCHECKED_SEGMENTS_NOTE = "The plan is provisional: the segment boundaries have not been checked."
# A smaller part of the remnant is within the error of the territories.
_MIN_REPORTED_LOSS_FRACTION = 0.1


def build_resection_section(remnant: Remnant, findings: LiverFindings, review: LiverReview) -> ReportSection:
    body_size = review.height_cm and review.weight_kg and f"{review.height_cm:g} cm, {review.weight_kg:g} kg"
    fields = {
        "Operation": remnant.operation,
        "Side of the remnant": remnant.side,
        "Future liver remnant (FLR)": format_quantity(remnant.volume_ml, "mL")
        or "not given: the liver is only partly imaged",
        "Of the functional liver": format_percent(remnant.percent_of_functional),
        "Of Vauthey's standard": format_percent(remnant.percent_of_vauthey),
        "Of Urata's standard": format_percent(remnant.percent_of_urata),
        "Of the body weight": (remnant.percent_of_body_weight and f"{remnant.percent_of_body_weight:.2f}%") or None,
        "Height and weight": body_size or None,
        "Without portal inflow": format_quantity(remnant.without_inflow_ml, "mL"),
        "Without venous outflow": format_quantity(remnant.without_outflow_ml, "mL"),
        "Smallest margin": format_quantity(remnant.smallest_margin_mm, "mm", 1),
        "Resected": format_lesion_names(remnant.removed),
        "Transected": format_lesion_names(remnant.cut),
        "In the remnant": format_lesion_names(remnant.left_behind),
    }
    has_territories = None not in (remnant.without_inflow_ml, remnant.without_outflow_ml)
    notes = [_UNCHECKED_SEGMENTS_NOTE] if remnant.provisional else []
    return ReportSection(
        "Planned resection",
        fields,
        [GuidelineAssessment("FLR threshold", None, remnant.rule)] if remnant.rule else [],
        rows=list(_build_margin_rows(remnant, findings)),
        notes=[*notes, _TERRITORY_NOTE if has_territories else _NO_VEINS_NOTE],
    )


def list_resection_sentences(remnant: Remnant, review: LiverReview) -> Iterator[str | None]:
    """Yield the impression's lines on the plan."""
    plan = f"resection with a {remnant.side} remnant" if remnant.side else remnant.operation
    threshold_percent = MIN_REMNANT_PERCENT[review.parenchyma] if review.parenchyma else None
    yield f"Planned {plan}: {_format_future_remnant(remnant, threshold_percent)}"
    percents = filter(None, (remnant.percent_of_functional, remnant.percent_of_vauthey, remnant.percent_of_urata))
    if not threshold_percent or round_half_up(min(percents, default=0), 1) < threshold_percent:
        yield remnant.rule
    if remnant.cut:
        yield f"Transected: {format_lesion_names(remnant.cut)}"
    if remnant.left_behind:
        yield f"Remaining in the FLR: {format_lesion_names(remnant.left_behind)}"
    narrow_margins = [
        f"{format_lesion_names([label])} ({format_quantity(margin_mm, 'mm', 1)})"
        for label in remnant.removed
        if (margin_mm := remnant.margins_mm.get(label)) is not None and round_half_up(margin_mm, 1) < NARROW_MARGIN_MM
    ]
    if narrow_margins:
        yield f"Margin under {NARROW_MARGIN_MM} mm: {join_nonempty(*narrow_margins)}"
    for supply, lost_ml in (
        ("portal inflow", remnant.without_inflow_ml),
        ("venous outflow", remnant.without_outflow_ml),
    ):
        if lost_ml and remnant.volume_ml and lost_ml >= _MIN_REPORTED_LOSS_FRACTION * remnant.volume_ml:
            yield f"About {format_quantity(lost_ml, 'mL')} of the FLR may lose its {supply}"
    if remnant.volume_ml and None in (remnant.without_inflow_ml, remnant.without_outflow_ml):
        yield "The FLR's inflow and outflow are not assessed"
    if remnant.provisional:
        yield _UNCHECKED_SEGMENTS_NOTE


def _format_future_remnant(remnant: Remnant, threshold_percent: int | None) -> str:
    """Return such as "FLR 790 mL (45%); threshold 30%". Near the threshold, the percentage has a decimal."""
    if remnant.volume_ml is None or (percent := remnant.percent_of_functional) is None:
        return "the FLR is not wholly imaged"
    digits = int(abs(percent - (threshold_percent or 0)) < 1)
    threshold = (
        f"threshold {threshold_percent}%"
        if threshold_percent
        else "no threshold, as the parenchyma's state is not given"
    )
    return f"FLR {format_quantity(remnant.volume_ml, 'mL')} ({format_quantity(percent, digits=digits)}%); {threshold}"


def format_lesion_names(labels: Sequence[int]) -> str:
    return join_nonempty(*map(SegmentType.LIVER_TUMOUR.format_segment_name, labels)) or "none"


def _build_margin_rows(remnant: Remnant, findings: LiverFindings) -> Iterator[ReportFields]:
    for lesion in findings.lesions:
        if lesion.label in remnant.margins_mm:
            margin = format_quantity(remnant.margins_mm[lesion.label], "mm", 1)
            yield {
                "Lesion": format_lesion_names([lesion.label]),
                "Margin": "transected" if lesion.label in remnant.cut else margin,
                "To portal vein": format_quantity(lesion.portal_vein_distance_mm, "mm"),
                "To hepatic vein": format_quantity(lesion.hepatic_vein_distance_mm, "mm"),
            }
