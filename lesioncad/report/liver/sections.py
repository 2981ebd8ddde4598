"""The text of a liver CT's report, section by section. Figures are added in `document`."""

from lesioncad.guidelines.transplant import TRANSPLANT_CAVEAT
from lesioncad.images.terminology import SegmentType
from lesioncad.liver.advice import PARTIAL_LIVER_NOTE, UNENHANCED_NOTE, LiverAdvice
from lesioncad.liver.anatomy.labels import ROMAN_NUMERALS
from lesioncad.liver.findings import MM3_PER_ML, Liver, LiverFindings, LiverLesion
from lesioncad.liver.review import LiverReview
from lesioncad.report.formatting import format_lengths_mm, format_percent, format_quantity, join_nonempty
from lesioncad.report.liver.resection import format_lesion_names
from lesioncad.report.liver.response import build_overall_assessment
from lesioncad.report.liver.transplant import build_transplant_assessments
from lesioncad.report.model import GuidelineAssessment, ReportFields, ReportSection

_LESION = SegmentType.LIVER_TUMOUR
_NOTES_IN_IMPRESSION = (PARTIAL_LIVER_NOTE, UNENHANCED_NOTE, TRANSPLANT_CAVEAT)
_LIVER_PARTS = {"Right liver": (5, 6, 7, 8), "Left liver": (2, 3, 4)}


def build_liver_section(findings: LiverFindings, advice: LiverAdvice) -> ReportSection:
    liver, burden, standard = findings.liver, advice.burden, advice.standard_volumes
    fields = {
        "Volume": format_quantity(liver.volume_ml, "mL") or f"{format_imaged_volume(liver)}: only partly imaged",
        "Functional volume": format_quantity(advice.functional_volume_ml, "mL"),
        "Parenchymal attenuation": format_quantity(liver.mean_hu, "HU")
        or "not given: the scan was clipped to a window",
        "Tumours": str(burden.count) if burden.count else None,
        "Tumour volume": format_quantity(burden.volume_ml or None, "mL", 1),
        "Tumour burden": format_percent(burden.percent_of_liver or None),
        "Standard, Vauthey": format_quantity(standard.vauthey_ml, "mL") if standard else None,
        "Standard, Urata": format_quantity(standard.urata_ml, "mL") if standard else None,
    }
    return ReportSection("Liver", fields, notes=[note for note in advice.notes if note not in _NOTES_IN_IMPRESSION])


def build_segment_section(findings: LiverFindings, review: LiverReview) -> ReportSection | None:
    """Return the volumes of the Couinaud segments, or None without them."""
    if not (volumes_ml := dict(enumerate(findings.liver.segment_volumes_ml, 1))):
        return None
    parts = {ROMAN_NUMERALS[number]: (number,) for number in volumes_ml} | _LIVER_PARTS
    fields = {}
    for name, numbers in parts.items():
        volume_ml = sum(volumes_ml[number] for number in numbers)
        percent = 100 * volume_ml / sum(volumes_ml.values())
        fields[name] = f"{format_quantity(volume_ml, 'mL')} ({format_quantity(percent)}%)"
    state = "checked by the reader" if review.segments_confirmed else "not checked by the reader"
    return ReportSection(
        "Couinaud segments", fields, notes=[f"Volumes include the lesions. The boundaries are {state}."]
    )


def format_imaged_volume(liver: Liver) -> str:
    """Return the lower bound of a partly imaged liver's volume, rounded down."""
    return f"at least {format_quantity(int(liver.imaged_volume_ml), 'mL')}"


def format_lesion_segments(lesion: LiverLesion, review: LiverReview) -> str | None:
    """Return the reader's Couinaud segment, or else the automatic ones, such as "VIII/V"."""
    automatic = "/".join(ROMAN_NUMERALS[number] for number in lesion.segments)
    return review.get_lesion_review(lesion.label).couinaud or automatic or None


def sort_by_priority(findings: LiverFindings, review: LiverReview, advice: LiverAdvice) -> list[LiverLesion]:
    """Return the targets, the other tumours and the benign lesions, each by descending long axis."""
    return sorted(
        findings.lesions,
        key=lambda lesion: (
            lesion.label not in advice.recist.labels,
            review.get_lesion_review(lesion.label).benign,
            -lesion.long_axis_mm,
        ),
    )


def build_lesion_table(findings: LiverFindings, review: LiverReview, advice: LiverAdvice) -> ReportSection | None:
    rows = [_build_lesion_row(lesion, review, advice) for lesion in sort_by_priority(findings, review, advice)]
    return ReportSection("Lesions", rows=rows) if rows else None


def build_lesion_section(lesion: LiverLesion, review: LiverReview) -> ReportSection:
    lesion_review = review.get_lesion_review(lesion.label)
    fields = {
        "Axial axes": format_lengths_mm(lesion.long_axis_mm, lesion.axes.short.length_mm),
        "Greatest diameter": format_lengths_mm(lesion.greatest_diameter_mm),
        "Volume": _format_volume(lesion),
        "Mean attenuation": format_quantity(lesion.mean_hu, "HU"),
        "Distance to the capsule": format_quantity(lesion.capsule_distance_mm, "mm"),
        "Distance to the portal vein": format_quantity(lesion.portal_vein_distance_mm, "mm"),
        "Distance to a hepatic vein": format_quantity(lesion.hepatic_vein_distance_mm, "mm"),
        "Couinaud segment": format_lesion_segments(lesion, review),
        "Nature": "benign, in the reader's judgement" if lesion_review.benign else None,
    }
    truncation_note = "The lesion reaches the edge of the scan, so it may be larger."
    return ReportSection(
        _LESION.format_segment_name(lesion.label),
        fields,
        notes=[truncation_note] if lesion.possibly_truncated else [],
        colour=_LESION.get_colour(lesion.label),
    )


def build_advice_section(advice: LiverAdvice) -> ReportSection | None:
    recist_assessments = filter(None, (build_overall_assessment(advice), build_recist_assessment(advice)))
    assessments = [*recist_assessments, *build_transplant_assessments(advice)]
    return ReportSection("Criteria", assessments=assessments) if assessments else None


def build_recist_assessment(advice: LiverAdvice) -> GuidelineAssessment | None:
    recist = advice.recist
    if not (recist.labels or recist.response):
        return None
    targets = join_nonempty(
        f"{'Proposed targets' if recist.proposed else 'Targets'}: {format_lesion_names(recist.labels)}.",
        recist.prior_labels and f"In the prior scan: {format_lesion_names(recist.prior_labels)}.",
        recist.sum_mm is not None and f"Sum of diameters {format_quantity(recist.sum_mm, 'mm')}.",
        separator=" ",
    )
    response, rule = (recist.response.response, recist.response.rule) if recist.response else (None, None)
    return GuidelineAssessment("RECIST 1.1", response, targets, rule)


def _build_lesion_row(lesion: LiverLesion, review: LiverReview, advice: LiverAdvice) -> ReportFields:
    lesion_review = review.get_lesion_review(lesion.label)
    return {
        "Lesion": _LESION.format_segment_name(lesion.label),
        "Segment": format_lesion_segments(lesion, review),
        "Image": format_quantity(lesion.image_number),
        "Long axis": format_quantity(lesion.long_axis_mm, "mm", 1),
        "Volume": _format_volume(lesion),
        "Attenuation": format_quantity(lesion.mean_hu, "HU"),
        "To capsule": format_quantity(lesion.capsule_distance_mm, "mm"),
        "Remarks": join_nonempty(
            lesion_review.benign and "benign",
            lesion.label in advice.recist.labels and ("proposed target" if advice.recist.proposed else "target"),
            lesion.possibly_truncated and "possibly not wholly imaged",
        ),
    }


def _format_volume(lesion: LiverLesion) -> str | None:
    volume_ml = lesion.volume_mm3 / MM3_PER_ML
    return format_quantity(volume_ml, "mL", 1 if volume_ml >= 1 else 2)
