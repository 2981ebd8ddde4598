"""Assembly of the report of a liver CT."""

from collections.abc import Sequence
from dataclasses import replace

from lesioncad.images.terminology import SegmentType
from lesioncad.images.volume import Volume
from lesioncad.liver import resection
from lesioncad.liver.advice import LiverAdvice
from lesioncad.liver.findings import LiverResult
from lesioncad.liver.review import LiverReview
from lesioncad.report import citations
from lesioncad.report.follow_up import build_follow_up_section, format_rejected_comparison
from lesioncad.report.history import build_history_section
from lesioncad.report.key_figures import select_key_figures
from lesioncad.report.liver.figures import WINDOW_HU, build_lesion_figures, build_overview_figures, build_plan_figures
from lesioncad.report.liver.resection import build_resection_section
from lesioncad.report.liver.sections import (
    build_advice_section,
    build_lesion_section,
    build_lesion_table,
    build_liver_section,
    build_segment_section,
    sort_by_priority,
)
from lesioncad.report.model import Report
from lesioncad.report.technique import format_ct_technique, list_import_notes
from lesioncad.report.then_and_now import build_then_and_now_sections

_METHODS: dict[str, str | None] = {
    "Segmentation": "A 3D U-Net, or the reader's edits. It does not characterise lesions.",
    "Sizes": "Long and short axis on the axial image where a lesion is longest; volumes by counting voxels.",
}
_IMPORTED_METHODS: dict[str, str | None] = {
    "Segmentation": "Imported as stated under Technique; otherwise a 3D U-Net, or the reader's edits."
}


def build_liver_report(
    ct: Volume,
    result: LiverResult,
    review: LiverReview,
    advice: LiverAdvice,
    planner: resection.ResectionPlanner | None,
    reader_changes: Sequence[str],
    prior_ct: Volume | None = None,
) -> Report:
    findings = result.findings
    finding_sections = [
        build_lesion_table(findings, review, advice),
        build_liver_section(findings, advice),
    ]
    exam_sections = [
        build_advice_section(advice),
        build_follow_up_section(SegmentType.LIVER_TUMOUR, advice.follow_up, is_provisional=advice.provisional)
        if advice.follow_up
        else None,
        build_history_section(SegmentType.LIVER_TUMOUR, advice.history, is_provisional=advice.provisional),
        *build_then_and_now_sections(SegmentType.LIVER_TUMOUR, ct, prior_ct, advice.follow_up, WINDOW_HU),
        build_segment_section(findings, review),
    ]
    key_figures = list(build_overview_figures(ct, result))
    if planner and (remnant := planner.compute_remnant(review)):
        figures = list(build_plan_figures(ct, result, planner.create_label_map(review.complete_plan), remnant))
        key_figures += figures[:1]
        exam_sections.append(replace(build_resection_section(remnant, findings, review), figures=figures))
    masks = {lesion.label: mask for lesion, mask in zip(findings.lesions, result.lesion_masks, strict=True)}
    lesion_sections = [
        replace(build_lesion_section(lesion, review), figures=build_lesion_figures(ct, lesion, masks[lesion.label]))
        for lesion in sort_by_priority(findings, review, advice)
    ]
    usage = {
        citations.RECIST: findings.lesions,
        citations.MILAN: advice.milan,
        citations.EXTENDED_TRANSPLANT_CRITERIA: advice.ucsf or advice.up_to_seven,
        citations.BRISBANE: review.plan.removed_segments,
        citations.STANDARD_LIVER: advice.standard_volumes,
    }
    return Report(
        title="Liver CT",
        technique=format_ct_technique("CT of the liver", findings.study, findings.slice_thickness_mm, reader_changes),
        comparison="Earlier sums of diameters, given by the reader"
        if advice.recist.response and not advice.follow_up
        else format_rejected_comparison(advice.missing),
        finding_sections=list(filter(None, finding_sections)),
        key_figures=[*key_figures, *select_key_figures(lesion_sections)[1:]],
        exam_sections=list(filter(None, exam_sections)),
        lesion_sections=lesion_sections,
        reader_changes=reader_changes,
        methods=_METHODS | (_IMPORTED_METHODS if list_import_notes(reader_changes) else {}),
        citations=[citations.LIVER_NETWORK, *(citation for citation, is_used in usage.items() if is_used)],
    )
