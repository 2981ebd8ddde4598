"""The parts of the report model that each label of the LiverSeg panel shows, as lines of plain text."""

from dataclasses import replace

from lesioncad.guidelines.transplant import TRANSPLANT_CAVEAT
from lesioncad.images.terminology import SegmentType
from lesioncad.liver import resection
from lesioncad.liver.advice import LiverAdvice
from lesioncad.liver.findings import LiverFindings
from lesioncad.liver.recist_targets import RECIST_SCOPE_NOTE
from lesioncad.liver.review import LiverReview
from lesioncad.report.follow_up import format_change
from lesioncad.report.liver.resection import build_resection_section
from lesioncad.report.liver.response import build_overall_assessment
from lesioncad.report.liver.sections import (
    build_liver_section,
    build_recist_assessment,
    build_segment_section,
)
from lesioncad.report.liver.transplant import build_transplant_assessments
from lesioncad.report.text import render_assessment, render_fields, render_section


def format_liver_summary(findings: LiverFindings, advice: LiverAdvice) -> list[str]:
    """Return a line on the liver and a line on the tumour burden."""
    section = build_liver_section(findings, advice)
    burden = "; ".join(render_fields(section.fields, "Tumours", "Tumour volume", "Tumour burden"))
    return [
        "; ".join(render_fields(section.fields, "Volume", "Parenchymal attenuation")),
        burden or ("All lesions are benign." if findings.lesions else "No focal liver lesion detected."),
    ]


def format_recist_summary(advice: LiverAdvice) -> list[str]:
    """Return the RECIST assessment, the inputs that it lacks, and the lesions that only the prior scan has."""
    assessment, overall = build_recist_assessment(advice), build_overall_assessment(advice)
    changes = advice.follow_up.changes if advice.follow_up else ()
    return [
        *([render_assessment(overall)] if overall else []),
        render_assessment(assessment) if assessment else "Targets: none.",
        *([RECIST_SCOPE_NOTE] if advice.recist.response else []),
        *advice.recist.missing,
        *(
            format_change(SegmentType.LIVER_TUMOUR, change, is_provisional=advice.provisional)
            for change in changes
            if change.prior and not change.lesion
        ),
    ]


def format_advice_notes(advice: LiverAdvice) -> list[str]:
    """Return the notes that no other label shows."""
    shown_elsewhere = (TRANSPLANT_CAVEAT, RECIST_SCOPE_NOTE, *advice.recist.missing)
    return [note for note in (*advice.notes, *advice.missing) if note not in shown_elsewhere]


def format_transplant_summary(advice: LiverAdvice) -> list[str]:
    caveats = [note for note in advice.notes if note == TRANSPLANT_CAVEAT]
    return [*map(render_assessment, build_transplant_assessments(advice)), *caveats]


def format_segment_summary(findings: LiverFindings, review: LiverReview) -> list[str]:
    section = build_segment_section(findings, review)
    return ["; ".join(render_fields(section.fields))] if section else []


def format_resection_summary(
    remnant: resection.Remnant | None, findings: LiverFindings, review: LiverReview
) -> list[str]:
    if not remnant:
        return []
    section = build_resection_section(remnant, findings, review)
    margins = [f"{row['Lesion']}. {'; '.join(render_fields(row)[1:])}" for row in section.rows]
    return [*render_section(replace(section, notes=())), *margins, *section.notes]
