"""Assembly of the report of a thyroid ultrasound exam."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lesioncad.guidelines import eu_tirads, tirads
from lesioncad.images.terminology import SegmentType
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import Mask
from lesioncad.report import citations
from lesioncad.report.formatting import format_count, join_nonempty
from lesioncad.report.history import build_history_section
from lesioncad.report.key_figures import select_key_figures
from lesioncad.report.model import Report, ReportSection
from lesioncad.report.thyroid.diagram import build_gland_diagram
from lesioncad.report.thyroid.figures import build_view_figures
from lesioncad.report.thyroid.gland import build_gland_fields
from lesioncad.report.thyroid.impression import sort_by_priority
from lesioncad.report.thyroid.sections import add_tirads_assessment, build_nodule_table, build_view_section
from lesioncad.thyroid.advice import ThyroidAdvice, ThyroidNoduleAdvice
from lesioncad.thyroid.findings import Method, ThyroidNodule, ThyroidResult
from lesioncad.thyroid.measurement.size import apply_calipers
from lesioncad.thyroid.review import Guideline, Review

type SegmentedView = tuple[Ultrasound, ThyroidNodule, Mask]

_SEGMENTATION_METHODS = {
    Method.AUTO: "A U-Net, or the reader's edits.",
    Method.RBAC: "Speckle filter, equalisation and a localised region-based active contour, or the reader's edits.",
}
_GUIDELINE_CITATIONS = {
    Guideline.ACR: [tirads.TIRADS_CITATION],
    Guideline.EU: [eu_tirads.CITATION, eu_tirads.FOLLOW_UP_CITATION, tirads.TIRADS_CITATION],
}


def build_thyroid_report(
    results: Sequence[ThyroidResult],
    segmented_views: Mapping[int, SegmentedView],
    review: Review,
    advice: ThyroidAdvice,
    reader_changes: Sequence[str],
) -> Report:
    """`results` has an item for each image of the exam."""
    sections = []
    for nodule_advice in sort_by_priority(advice):
        first, *others = _build_illustrated_views(nodule_advice, segmented_views, review)
        sections += [add_tirads_assessment(first, nodule_advice, review.guideline), *others]
    method = results[0].method
    diagrams = [build_gland_diagram(advice.nodules)] if any(nodule.side for nodule in advice.nodules) else []
    return Report(
        title="Thyroid ultrasound",
        technique=f"Ultrasound of the thyroid, {format_count(len(results), 'image')}. Computer-assisted measurements.",
        comparison=None if review.prior_nodules is None else "Prior ultrasound exam",
        comparison_date=review.prior_date,
        finding_sections=list(_build_finding_sections(review, advice)),
        key_figures=[*diagrams, *select_key_figures(sections)],
        exam_sections=list(filter(None, [build_history_section(SegmentType.THYROID_NODULE, advice.history)])),
        lesion_sections=sections,
        reader_changes=reader_changes,
        methods={"Images": _describe_images(results), "Segmentation": _SEGMENTATION_METHODS[method]},
        citations=[
            *_GUIDELINE_CITATIONS[review.guideline],
            citations.THYROID,
            citations.LOCALISED_CONTOURS if method is Method.RBAC else citations.UNET,
        ],
    )


def _build_finding_sections(review: Review, advice: ThyroidAdvice) -> Iterator[ReportSection]:
    if advice.nodules:
        yield build_nodule_table(advice, review.guideline)
    fields = build_gland_fields(review.gland, advice.gland_volume)
    if any(fields.values()):
        yield ReportSection("Gland", fields)


def _build_illustrated_views(
    advice: ThyroidNoduleAdvice, segmented_views: Mapping[int, SegmentedView], review: Review
) -> Iterator[ReportSection]:
    for view in advice.views:
        ultrasound, nodule, mask = segmented_views[view.label]
        nodule = apply_calipers(nodule, review.get_lesion_review(view.label))
        section = build_view_section(nodule, view, advice.get_view_name(view.label))
        yield replace(section, figures=list(build_view_figures(ultrasound, nodule, mask, view)))


def _describe_images(results: Sequence[ThyroidResult]) -> str:
    searched_frames = [result.searched_frame for result in results if result.searched_frame is not None]
    frames = join_nonempty(*map(str, sorted(set(searched_frames))))
    return join_nonempty(
        f"{format_count(len(results), 'image')}.",
        searched_frames and f"Searched without a prompt: {len(searched_frames)}, at frame {frames} only.",
        *(
            f"Image {number}: {each.search_rejection}"
            for number, each in enumerate(results, 1)
            if each.search_rejection
        ),
        separator=" ",
    )
