"""Assembly of the report of a chest CT."""

from collections.abc import Sequence
from dataclasses import replace

from lesioncad.images.terminology import SegmentType
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.advice.exam import ChestAdvice
from lesioncad.lung.advice.nodule import LungNoduleAdvice
from lesioncad.lung.findings import (
    ChestResult,
    LungNodule,
    Method,
    SpiculationClassifier,
)
from lesioncad.lung.review import ChestReview, Setting
from lesioncad.report import citations
from lesioncad.report.chest.figures import WINDOW_HU, build_nodule_figures
from lesioncad.report.chest.impression import sort_by_severity
from lesioncad.report.chest.sections import (
    build_advice_section,
    build_lobe_section,
    build_nodule_section,
    build_nodule_table,
    build_rating_table,
)
from lesioncad.report.follow_up import build_follow_up_section, format_rejected_comparison
from lesioncad.report.formatting import (
    format_quantity,
)
from lesioncad.report.history import build_history_section
from lesioncad.report.key_figures import select_key_figures
from lesioncad.report.model import Report, ReportFields
from lesioncad.report.technique import format_ct_technique, list_import_notes
from lesioncad.report.then_and_now import build_then_and_now_sections

type ReportedNodule = tuple[LungNodule, Mask, LungNoduleAdvice]

_INDICATIONS: dict[Setting | None, str] = {
    Setting.SCREENING: "Lung cancer screening.",
    Setting.INCIDENTAL: "Assessment of incidental lung nodules.",
    Setting.BTS: "Assessment of lung nodules.",
}
_SEGMENTATION_METHODS = {
    Method.AUTO: ("A 3D U-Net", citations.UNET),
    Method.GVF_SNAKE: ("A gradient vector flow snake with the improved field", citations.SPICULATION),
    Method.MEM: ("Equalisation, median filter and modified expectation maximisation", citations.MEM_ANFIS),
}


def build_chest_report(
    ct: Volume,
    result: ChestResult,
    reported_nodules: Sequence[ReportedNodule],
    review: ChestReview,
    advice: ChestAdvice,
    reader_changes: Sequence[str],
    prior_ct: Volume | None = None,
) -> Report:
    ranks = {nodule_advice.label: rank for rank, nodule_advice in enumerate(sort_by_severity(advice))}
    reported_nodules = sorted(reported_nodules, key=lambda reported: ranks[reported[0].label])
    exam_sections = [
        build_advice_section(review, advice),
        build_follow_up_section(SegmentType.LUNG_NODULE, advice.follow_up, is_provisional=advice.provisional)
        if advice.follow_up
        else None,
        build_history_section(SegmentType.LUNG_NODULE, advice.history, is_provisional=advice.provisional),
        *build_then_and_now_sections(SegmentType.LUNG_NODULE, ct, prior_ct, advice.follow_up, WINDOW_HU),
        build_rating_table([nodule for nodule, _, _ in reported_nodules], result.cards),
        build_lobe_section(result),
    ]
    lesion_sections = [
        replace(
            build_nodule_section(nodule, review.get_lesion_review(nodule.label), nodule_advice),
            figures=list(build_nodule_figures(ct, nodule, mask)),
        )
        for nodule, mask, nodule_advice in reported_nodules
    ]
    return Report(
        title="Chest CT: lung nodules",
        indication=_INDICATIONS.get(review.setting),
        technique=format_ct_technique("CT of the chest", result.study, result.notes.slice_thickness_mm, reader_changes),
        comparison=format_rejected_comparison(advice.missing),
        finding_sections=list(filter(None, [build_nodule_table(result, review, advice)])),
        key_figures=select_key_figures(lesion_sections),
        exam_sections=list(filter(None, exam_sections)),
        lesion_sections=lesion_sections,
        reader_changes=reader_changes,
        methods=_build_methods(result, review, is_imported=bool(list_import_notes(reader_changes))),
        citations=_list_citations(result, advice),
    )


def _build_methods(result: ChestResult, review: ChestReview, *, is_imported: bool) -> ReportFields:
    notes = result.notes
    threshold = format_quantity(notes.default_threshold if review.threshold is None else review.threshold, digits=2)
    search_text = f"The scan was searched; candidates count from a score of {threshold}."
    method_text = _SEGMENTATION_METHODS[result.method][0]
    if is_imported:
        method_text = f"Imported. For any added nodule: {method_text[0].lower()}{method_text[1:]}"
    return {
        "Search": search_text if notes.was_searched else "None: the reader selected the nodules.",
        "Segmentation": f"{method_text}, or the reader's edits.",
        "Sizes": "Axes without spicules, on the image where a nodule is longest; volume of the whole segmentation.",
        "Spiculation": "A spiking neural P system." if result.classifier is SpiculationClassifier.SNP else None,
    }


def _list_citations(result: ChestResult, advice: ChestAdvice) -> list[str]:
    nodules = advice.nodules
    usage = [
        (_SEGMENTATION_METHODS[result.method][1], True),
        (citations.SPICULATION, nodules),
        (citations.LUNG_RADS, advice.lung_rads),
        (citations.FLEISCHNER, advice.fleischner or any(nodule_advice.fleischner for nodule_advice in nodules)),
        (citations.BROCK, any(nodule_advice.brock for nodule_advice in nodules)),
        (citations.TNM, any(nodule_advice.t_category for nodule_advice in nodules)),
        (citations.MEM_ANFIS, any(nodule_advice.t_category for nodule_advice in nodules)),
        (citations.DOUBLING_TIME, advice.follow_up or advice.bts),
    ]
    return list(dict.fromkeys(citation for citation, is_used in usage if is_used))
