"""Manual edits of a chest reading: its nodules, its review and its edit log.

Slicer imports this module before the optional packages are installed, so the analysis is imported in each function.
"""

import statistics
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from lesioncad.edits import Edit, format_edit_log, format_method_edit, withdraw_confirmation
from lesioncad.errors import InputError
from lesioncad.images.grid import Point
from lesioncad.images.masks import count_overlap_voxels, count_voxels, is_duplicate_mask, subtract_masks
from lesioncad.images.terminology import SegmentType
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.advice.review_validation import find_review_errors, validate_nodule_review
from lesioncad.lung.findings import ChestFindings, ChestResult, Method, SpiculationClassifier
from lesioncad.lung.review import ChestReview, NoduleReview
from lesioncad.models import names
from lesioncad.models.card import ModelCard

if TYPE_CHECKING:
    from lesioncad.models.store import ModelStore

_CLASSIFIER_MODELS = {names.SPICULATION_MODEL, names.SPICULATION_SNP_MODEL, names.MALIGNANCY_MODEL, names.ANFIS_MODEL}


@dataclass(frozen=True)
class SeedPointRequest:
    point_lps_mm: Point
    new_label: int
    """The label to use unless the nodule is segmented already."""
    reported_labels: frozenset[int]
    edited_labels: frozenset[int]
    """The manually edited masks, which a seed point never changes."""


@dataclass(frozen=True)
class NoduleAddition:
    label: int
    findings: ChestFindings
    mask: Mask | None = None
    """None if the seed point is on a manually edited nodule."""
    superseded_labels: tuple[int, ...] = ()
    """The unreported candidates that `mask` overlaps, which the caller removes."""


def add_nodule(
    ct: Volume,
    findings: ChestFindings,
    masks: Mapping[int, Mask],
    request: SeedPointRequest,
    method: Method,
    classifier: SpiculationClassifier,
    models: "ModelStore",
) -> NoduleAddition:
    """Segment the nodule at a seed point. One that is in `masks` keeps its label, even as an unreported candidate."""
    from lesioncad.lung.analysis import load_lung_model_cards, segment_nodule

    new_mask = segment_nodule(ct, request.point_lps_mm, method, models)
    label = max(
        (label for label, mask in masks.items() if is_duplicate_mask(mask, new_mask)),
        key=lambda label: (label in request.reported_labels, count_overlap_voxels(masks[label], new_mask)),
        default=request.new_label,
    )
    if label in request.edited_labels:
        return NoduleAddition(label, findings)
    other_labels = masks.keys() - {label}
    protected_labels = other_labels & (request.reported_labels | request.edited_labels)
    new_mask = subtract_masks(new_mask, (masks[other] for other in protected_labels))
    findings = remeasure_nodules(ct, findings, {**masks, label: new_mask}, {label}, classifier, models)
    cards = _merge_cards(findings.cards, load_lung_model_cards(method, classifier, models))
    superseded_labels = tuple(other for other in other_labels if count_overlap_voxels(masks[other], new_mask))
    return NoduleAddition(label, replace(findings, cards=cards), new_mask, superseded_labels)


def merge_detections(
    ct: Volume, existing_result: ChestResult, detection_result: ChestResult, first_label: int, models: "ModelStore"
) -> ChestResult:
    """Append the detected nodules that `existing_result` lacks, labelled from `first_label`.

    The existing nodules are unchanged, so that their labels do not depend on the detection threshold.
    """
    from lesioncad.lung.analysis import characterise_nodule

    nodules, masks, label = list(existing_result.nodules), list(existing_result.masks), first_label
    for nodule, mask in zip(detection_result.nodules, detection_result.masks, strict=True):
        remainder = subtract_masks(mask, existing_result.masks)
        if not count_voxels(remainder) or any(is_duplicate_mask(mask, other) for other in existing_result.masks):
            continue
        if count_voxels(remainder) == count_voxels(mask):
            nodules.append(replace(nodule, label=label))
        else:
            classifier = detection_result.classifier
            nodules.append(characterise_nodule(ct, remainder, label, classifier, models, nodule.detection_score))
        masks.append(remainder)
        label += 1
    cards = _merge_cards(existing_result.cards, detection_result.cards)
    return replace(detection_result, nodules=tuple(nodules), masks=tuple(masks), cards=cards)


def remeasure_nodules(
    ct: Volume,
    findings: ChestFindings,
    masks: Mapping[int, Mask],
    changed_labels: Collection[int],
    classifier: SpiculationClassifier,
    models: "ModelStore",
) -> ChestFindings:
    """Return the findings for `masks`, measuring only the new ones and those in `changed_labels`.

    All are measured if the classifier models have changed, because a report names one set of models.
    """
    from lesioncad.lung.analysis import characterise_nodule, characterise_scan, load_classifier_cards

    classifier_cards = load_classifier_cards(classifier, models)
    has_same_models = all(card in findings.cards for card in classifier_cards)
    reusable = {
        nodule.label: nodule for nodule in findings.nodules if has_same_models and nodule.label not in changed_labels
    }
    scores = {nodule.label: nodule.detection_score for nodule in findings.nodules}
    nodules = tuple(
        reusable.get(label) or characterise_nodule(ct, masks[label], label, classifier, models, scores.get(label))
        for label in sorted(masks)
    )
    notes = characterise_scan(ct, models)
    return replace(
        findings,
        nodules=nodules,
        study=ct.study,
        notes=replace(findings.notes, slice_thickness_mm=notes.slice_thickness_mm, lobes=notes.lobes),
        classifier=classifier,
        cards=(*(card for card in findings.cards if card.name not in _CLASSIFIER_MODELS), *classifier_cards),
    )


def change_review(findings: ChestFindings, review: ChestReview, **changes: Any) -> ChestReview:
    """Return `review` with the fields in `changes` replaced.

    Confirming accepts the undecided candidates, and raises `InputError` for an invalid review. A change to the
    reported nodules, or a newly undecided candidate, withdraws the confirmation.
    """
    new_review = replace(review, **changes)
    undecided_labels = new_review.get_undecided_labels(findings)
    if changes.get("confirmed"):
        if errors := [*find_review_errors(findings, new_review)]:
            raise InputError(" ".join(errors))
        return _accept_candidates(new_review, undecided_labels)
    has_same_nodules = new_review.get_reported_labels(findings) == review.get_reported_labels(findings)
    has_new_undecided = not set(review.get_undecided_labels(findings)).issuperset(undecided_labels)
    return new_review if has_same_nodules and not has_new_undecided else withdraw_confirmation(new_review)


def change_nodule_review(findings: ChestFindings, review: ChestReview, label: int, **changes: Any) -> ChestReview:
    """Return `review` with the fields in `changes` replaced for one nodule.

    Any input on a reported candidate accepts it, so that a higher threshold cannot drop it.
    """
    if nodule := next((nodule for nodule in findings.nodules if nodule.label == label), None):
        validate_nodule_review(nodule, NoduleReview(**changes))
    if label in review.get_reported_labels(findings):
        changes = {"accepted": True} | changes
    nodule_review = replace(review.get_lesion_review(label), **changes)
    return change_review(findings, review, nodules=review.nodules | {label: nodule_review})


def accept_edited_candidates(
    findings: ChestFindings, review: ChestReview, edited_labels: Collection[int]
) -> ChestReview:
    """Return `review` with the undecided candidates in `edited_labels` accepted."""
    return _accept_candidates(review, (each for each in review.get_undecided_labels(findings) if each in edited_labels))


def validate_all_decided(findings: ChestFindings, review: ChestReview) -> None:
    """Raise `InputError` if a reported candidate is neither accepted nor rejected."""
    if labels := ", ".join(map(str, review.get_undecided_labels(findings))):
        raise InputError(
            f"Accept or reject every candidate before confirming the list. Nodules still to check: {labels}."
        )


def reset_prior_inputs(review: ChestReview) -> ChestReview:
    """Return `review` for another prior scan or none: unconfirmed, and without the inputs on the previous one."""
    nodules = {label: replace(nodule_review, prior_category=None) for label, nodule_review in review.nodules.items()}
    return withdraw_confirmation(replace(review, nodules=nodules, comparison=review.comparison.reset_prior_inputs()))


def get_main_method(methods: Mapping[int, Method], reported: Collection[int], default: Method) -> Method:
    """Return the most frequent segmentation method among the `reported` labels, which the report names."""
    reported_methods = [method for label, method in methods.items() if label in reported]
    return statistics.mode(reported_methods) if reported_methods else default


def build_edit_log(
    *,
    reported: Collection[int],
    drawn: Iterable[int] = (),
    removed: Iterable[int] = (),
    edited: Iterable[int] = (),
    methods: Mapping[int, Method],
) -> tuple[str, ...]:
    """Return the report's sentences for these labels. The advice already lists added and rejected nodules."""
    main_method = get_main_method(methods, reported, Method.AUTO)
    edits = {label: format_method_edit(method) for label, method in methods.items() if method != main_method}
    edits |= dict.fromkeys(edited, Edit.MODIFIED) | dict.fromkeys(drawn, Edit.DRAWN)
    reported_edits = {label: edit for label, edit in edits.items() if label in reported}
    return format_edit_log(SegmentType.LUNG_NODULE, reported_edits | dict.fromkeys(removed, Edit.REMOVED))


def _accept_candidates(review: ChestReview, labels: Iterable[int]) -> ChestReview:
    accepted = {label: replace(review.get_lesion_review(label), accepted=True) for label in labels}
    return replace(review, nodules=review.nodules | accepted)


def _merge_cards(old_cards: tuple[ModelCard, ...], new_cards: tuple[ModelCard, ...]) -> tuple[ModelCard, ...]:
    return (*(card for card in old_cards if card not in new_cards), *new_cards)
