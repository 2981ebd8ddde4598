"""The impression of a thyroid ultrasound exam."""

from collections import defaultdict
from collections.abc import Iterator

from lesioncad.guidelines.tirads import TiradsAction
from lesioncad.report.formatting import format_count, join_nonempty
from lesioncad.report.impression import PROVISIONAL_NOTICE, format_recommendation, join_impression_lines
from lesioncad.report.thyroid.descriptors import format_descriptors
from lesioncad.report.thyroid.gland import format_gland_summary, format_lymph_node_finding
from lesioncad.thyroid.advice import ThyroidAdvice, ThyroidNoduleAdvice, merge_view_reviews
from lesioncad.thyroid.measurement.size import find_largest_view, format_axes
from lesioncad.thyroid.review import Plane, PriorNodule, Review, ThyroidLaterality

_INCOMPLETE_NOTICE = "Provisional: a nodule's worksheet is incomplete."
# In descending order of priority. None is a nodule whose management is still open.
_ACTION_TEXTS = {
    TiradsAction.BIOPSY: "biopsy indicated",
    None: None,
    TiradsAction.FOLLOW_UP: "follow-up indicated",
    TiradsAction.NONE: "no biopsy indicated",
}


def format_thyroid_impression(
    advice: ThyroidAdvice, review: Review, image_count: int = 1, skipped_image_count: int = 0
) -> str:
    """Return each nodule, the gland and the recommendation. A skipped image is one that the search rejected."""
    return join_impression_lines(
        advice.provisional and (_INCOMPLETE_NOTICE if review.confirmed else PROVISIONAL_NOTICE),
        not advice.nodules and _format_no_nodule(review, image_count),
        *(_format_nodule(nodule, review) for nodule in sort_by_priority(advice)),
        *map(_format_unmatched_prior, advice.unmatched_prior_nodules),
        format_lymph_node_finding(review.gland),
        format_gland_summary(review.gland, advice.gland_volume),
        *([] if review.confirmed else _list_open_checks(advice, image_count, skipped_image_count)),
        _format_recommendation(advice, review),
    )


def sort_by_priority(advice: ThyroidAdvice) -> list[ThyroidNoduleAdvice]:
    """Return the nodules by action, and then by descending ACR points."""
    return sorted(
        advice.nodules, key=lambda nodule: (list(_ACTION_TEXTS).index(nodule.action), -nodule.score.least_points)
    )


def format_location(nodule: ThyroidNoduleAdvice | PriorNodule) -> str:
    return join_nonempty(nodule.side, nodule.side is not ThyroidLaterality.ISTHMUS and nodule.pole, separator=" ")


def format_prior_nodule(nodule: PriorNodule) -> str:
    """Return such as "nodule 2 (left upper, 12 x 10 x 8 mm, TR4)"."""
    details = join_nonempty(format_location(nodule), any(nodule.axes_mm) and format_axes(nodule.axes_mm), nodule.level)
    return join_nonempty(f"nodule {nodule.number}", details and f"({details})", separator=" ")


def _format_no_nodule(review: Review, image_count: int) -> str:
    images = "this image" if image_count == 1 else f"these {image_count} images"
    return f"No nodule in {images}" if review.confirmed else f"No nodule detected in {images}"


def _format_nodule(nodule: ThyroidNoduleAdvice, review: Review) -> str:
    heading = join_nonempty(nodule.name, format_location(nodule))
    change = nodule.change.text if nodule.change else None
    if not change and review.prior_nodules is not None:
        change = "Not matched to a nodule of the prior exam."
    category = f"{review.guideline.full_name} {nodule.level_text}"
    finding = join_nonempty(format_descriptors(nodule.worksheet), _format_size(nodule, review), separator="; ")
    conclusion = join_nonempty(category, _ACTION_TEXTS[nodule.action])
    return join_nonempty(f"{heading}: {finding}. {conclusion}.", change, separator=" ")


def _format_size(nodule: ThyroidNoduleAdvice, review: Review) -> str:
    """Name the three axes. Unless one is typed, a tall nodule's longer transverse axis, its depth, comes second."""
    if not nodule.size.axes_mm:
        return nodule.size.text
    _, *typed_mm = merge_view_reviews([review.get_lesion_review(view.label) for view in nodule.views]).axes_mm
    transverse = find_largest_view(nodule.views, Plane.TRANSVERSE)
    is_depth_second = transverse and transverse.height_to_width > 1 and not any(typed_mm)
    axes = format_axes(nodule.size.axes_mm)
    names = "length x depth x width" if is_depth_second else "length x width x depth"
    return nodule.size.text.replace(axes, f"{axes} ({names})", 1)


def _format_recommendation(advice: ThyroidAdvice, review: Review) -> str | None:
    """Nodules with the same advice share a sentence."""
    numbers_by_text = defaultdict[str, list[int]](list)
    for nodule in sort_by_priority(advice):
        numbers_by_text[nodule.text].append(nodule.number)
    sentences = [
        f"{'Nodules' if len(numbers) > 1 else 'Nodule'} {join_nonempty(*sorted(numbers))}: {text}"
        for text, numbers in numbers_by_text.items()
    ]
    has_suspicious_nodes = review.gland.has_suspicious_nodes
    return format_recommendation(
        has_suspicious_nodes and "Fine-needle aspiration of a suspicious lymph node",
        *(sentences if len(advice.nodules) > 1 or has_suspicious_nodes else numbers_by_text),
    )


def _format_unmatched_prior(nodule: PriorNodule) -> str:
    return f"The prior exam's {format_prior_nodule(nodule)} is not matched to a nodule of this exam"


def _list_open_checks(advice: ThyroidAdvice, image_count: int, skipped_image_count: int) -> Iterator[str]:
    if image_count > 1 and sum(len(nodule.views) == 1 for nodule in advice.nodules) > 1:
        yield "Findings on different images count as separate nodules, and may be views of one"
    if skipped_image_count:
        yield f"Not searched, as colour Doppler or not neck ultrasound: {format_count(skipped_image_count, 'image')}"
