"""Manual edits of a liver reading: its lesions, its review and its edit log.

`masks` is by label, with the liver at `PARENCHYMA_LABEL`. Slicer imports this module before the optional packages
are installed, so the analysis is imported in each function.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from lesioncad.edits import allocate_label, classify_edits, format_edit_log, withdraw_confirmation
from lesioncad.errors import InputError
from lesioncad.follow_up.tracking import create_site
from lesioncad.images.grid import Point
from lesioncad.images.masks import contains_point, count_overlap_voxels, count_voxels, subtract_masks
from lesioncad.images.terminology import SegmentType
from lesioncad.images.volume import Mask, Volume
from lesioncad.liver.corrections import Correction, NotLiver
from lesioncad.liver.findings import PARENCHYMA_LABEL, LiverAnatomy, LiverFindings, LiverResult
from lesioncad.liver.review import LiverReview
from lesioncad.models.card import ModelCard

if TYPE_CHECKING:
    from lesioncad.models.store import ModelStore

BOUNDARY_EDIT = "Couinaud segments: boundaries corrected by the reader."


def edit_lesions(
    ct: Volume,
    result: LiverResult,
    review: LiverReview,
    edit_log: tuple[str, ...],
    seed_points_lps_mm: Iterable[Point],
    removed_labels: Collection[int],
) -> tuple[LiverResult, LiverReview, tuple[str, ...]]:
    """Remove lesions, add one at each seed point, and return the new result, review and edit log.

    The liver mask includes the lesions, so a removed lesion becomes parenchyma. Any edit withdraws the confirmation.
    """
    masks = {label: mask for label, mask in result.get_labelled_masks() if label not in removed_labels}
    added_labels = []
    for point_lps_mm in seed_points_lps_mm:
        if new_mask := segment_new_lesion(ct, masks, point_lps_mm):
            label = allocate_label([*masks, *removed_labels], edit_log)
            masks[label] = new_mask
            added_labels.append(label)
    if not (edits := build_edit_log(added=added_labels, removed=removed_labels)):
        return result, review, edit_log
    review = record_rejections(review, result.findings, removed_labels)
    result = remeasure_lesions(ct, masks, result.findings.cards, result.anatomy)
    return result, withdraw_confirmation(prune_review(review, result.findings)), (*edit_log, *edits)


def record_rejections(review: LiverReview, findings: LiverFindings, labels: Collection[int]) -> LiverReview:
    """Return `review` with the positions of the lesions in `labels`, so that later visits remove them too."""
    sites = [create_site(lesion) for lesion in findings.lesions if lesion.label in labels]
    return replace(review, comparison=replace(review.comparison, rejections=(*review.comparison.rejections, *sites)))


def correct_lesions(
    ct: Volume,
    result: LiverResult,
    review: LiverReview,
    edit_log: tuple[str, ...],
    correction: Correction,
    models: "ModelStore",
) -> tuple[LiverResult, LiverReview, tuple[str, ...]]:
    """Apply `correction`, and return the new result, the unconfirmed review and the edit log."""
    masks = dict(result.get_labelled_masks())
    changes = compute_correction(ct, masks, correction, allocate_label(masks, edit_log), models)
    edits = build_edit_log(
        added=changes.keys() - masks.keys(), removed=[label for label in changes if not changes[label]], edited=changes
    )
    if isinstance(correction, NotLiver):
        review = record_rejections(review, result.findings, [correction.label])
    new_masks = {label: mask for label, mask in (masks | changes).items() if mask}
    result = remeasure_lesions(ct, new_masks, result.findings.cards, result.anatomy)
    new_edits = (sentence for sentence in edits if sentence not in edit_log)
    return result, withdraw_confirmation(prune_review(review, result.findings)), (*edit_log, *new_edits)


def compute_correction(
    ct: Volume, masks: Mapping[int, Mask], correction: Correction, new_label: int, models: "ModelStore"
) -> dict[int, Mask | None]:
    """Return the masks that `correction` changes, by label. None removes a lesion."""
    from lesioncad.liver.correction_masks import compute_mask_changes

    return compute_mask_changes(ct, *_split_masks(masks), correction, new_label, models)


def segment_new_lesion(ct: Volume, masks: Mapping[int, Mask], point_lps_mm: Point) -> Mask | None:
    """Segment the lesion at a seed point, without the voxels of other lesions. Return None if it is in `masks`."""
    from lesioncad.liver.segmentation.seeded import segment_tumour_from_seed

    liver_mask, lesion_masks = _split_masks(masks)
    if any(contains_point(mask, point_lps_mm) for mask in lesion_masks.values()):
        return None
    new_mask = segment_tumour_from_seed(ct, liver_mask, point_lps_mm).to_canonical_orientation()
    new_mask = subtract_masks(new_mask, lesion_masks.values())
    return new_mask if count_voxels(new_mask) else None


def merge_lesion_into_liver(ct: Volume, masks: Mapping[int, Mask], label: int) -> Mask | None:
    """Return the liver mask with the voxels of lesion `label`, or None if it has them already.

    Call this before removing a lesion: painting one in Slicer takes its voxels out of the liver's segment.
    """
    liver_mask, lesion_masks = _split_masks(masks)
    lesion_mask = lesion_masks.get(label)
    if lesion_mask is None or count_overlap_voxels(liver_mask, lesion_mask) == count_voxels(lesion_mask):
        return None
    return remeasure_lesions(ct, {PARENCHYMA_LABEL: liver_mask, label: lesion_mask}).liver_mask


def remeasure_lesions(
    ct: Volume, masks: Mapping[int, Mask], cards: tuple[ModelCard, ...] = (), anatomy: LiverAnatomy | None = None
) -> LiverResult:
    """Measure the liver and all lesions, because an edit of one can move the capsule of the others."""
    from lesioncad.liver.analysis import measure_liver
    from lesioncad.liver.anatomy.measurement import measure_anatomy

    result = measure_liver(ct, *_split_masks(masks), cards)
    return measure_anatomy(result, anatomy) if anatomy else result


def prune_review(review: LiverReview, findings: LiverFindings) -> LiverReview:
    """Return `review` without its entries for lesions that are not in `findings`.

    The loss of one RECIST target resets all of them, because the sum of the others would look like a response.
    """
    labels = {lesion.label for lesion in findings.lesions}
    corrections = tuple(correction for correction in review.comparison.corrections if correction.label in labels)
    return replace(
        review,
        lesions={label: lesion_review for label, lesion_review in review.lesions.items() if label in labels},
        targets=review.targets if labels.issuperset(review.targets or ()) else None,
        comparison=replace(review.comparison, corrections=corrections),
        plan=replace(review.plan, wedges=tuple(wedge for wedge in review.plan.wedges if wedge.label in labels)),
    )


def reset_prior_inputs(review: LiverReview) -> LiverReview:
    """Return `review` for another prior scan or none: unconfirmed, and without the inputs on the previous one."""
    comparison = review.comparison.reset_prior_inputs()
    return withdraw_confirmation(replace(review, prior_is_baseline=False, comparison=comparison))


def build_edit_log(
    *, added: Iterable[int] = (), removed: Iterable[int] = (), edited: Iterable[int] = ()
) -> tuple[str, ...]:
    """Return the report's sentences for these labels."""
    edits = classify_edits(added, removed, edited)
    liver_edits = {PARENCHYMA_LABEL: edits.pop(PARENCHYMA_LABEL)} if PARENCHYMA_LABEL in edits else {}
    return (*format_edit_log(SegmentType.LIVER, liver_edits), *format_edit_log(SegmentType.LIVER_TUMOUR, edits))


def _split_masks(masks: Mapping[int, Mask]) -> tuple[Mask, dict[int, Mask]]:
    if PARENCHYMA_LABEL not in masks:
        raise InputError("The liver's segment is empty or was deleted. Undo that, or segment the liver again.")
    return masks[PARENCHYMA_LABEL], {label: mask for label, mask in masks.items() if label != PARENCHYMA_LABEL}
