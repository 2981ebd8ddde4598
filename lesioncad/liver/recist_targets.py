"""RECIST 1.1 for the liver: the selection of target lesions, and their response."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from lesioncad.follow_up.matching import Presence
from lesioncad.guidelines import recist
from lesioncad.liver.findings import LiverFindings, LiverLesion
from lesioncad.liver.follow_up import LiverFollowUp, LiverLesionChange, LiverPrior
from lesioncad.liver.review import LiverReview

RECIST_SCOPE_NOTE = "RECIST is assessed in the liver only: disease in other organs also decides the patient's response."
_CHOOSE_TARGETS_MESSAGE = "A response needs the targets that were chosen at baseline, not a new proposal. Choose them."
_NO_TARGET_MESSAGE = (
    "Lesions remain, and none is a target. Choose the targets or, if they have gone, give the prior scan."
)


@dataclass(frozen=True)
class RecistTargets:
    labels: tuple[int, ...]
    """In the current scan."""
    proposed: bool
    """Not chosen by the reader."""
    sum_mm: float | None
    """None if there are no targets, or one cannot be measured."""
    response: recist.TargetResponse | None = None
    missing: tuple[str, ...] = ()
    """Why there is no sum, or no response although one was asked for."""
    prior_labels: tuple[int, ...] = ()


def assess_targets_without_prior(findings: LiverFindings, review: LiverReview) -> RecistTargets:
    """Assess the targets at baseline, or at a follow-up for which the review gives the earlier sums."""
    benign_labels = _get_benign_labels(review)
    is_proposed = review.targets is None
    targets = _select_targets(findings, review.targets, benign_labels)
    labels = tuple(lesion.label for lesion in targets)
    is_follow_up = review.baseline_sum_mm is not None or review.nadir_sum_mm is not None
    errors = _find_target_errors(targets, None if is_follow_up else findings.slice_thickness_mm)
    has_lost_targets = review.targets and not targets
    if errors or (not targets and (is_proposed or has_lost_targets or not is_follow_up)):
        return RecistTargets(
            labels, is_proposed, None, missing=errors or ((_CHOOSE_TARGETS_MESSAGE,) if is_follow_up else ())
        )
    if not targets and any(lesion.label not in benign_labels for lesion in findings.lesions):
        return RecistTargets(labels, is_proposed, None, missing=(_NO_TARGET_MESSAGE,))
    sum_mm = _sum_long_axes_mm(targets)
    if not is_follow_up:
        return RecistTargets(labels, is_proposed, sum_mm)
    if review.targets is None or len(labels) < len(set(review.targets)):
        return RecistTargets(labels, is_proposed, sum_mm, missing=(_CHOOSE_TARGETS_MESSAGE,))
    return RecistTargets(
        labels, is_proposed, sum_mm, *_assess_response(sum_mm, review.baseline_sum_mm, review.nadir_sum_mm)
    )


def assess_targets_with_prior(review: LiverReview, prior: LiverPrior, follow_up: LiverFollowUp) -> RecistTargets:
    """Assess the prior scan's targets through their matches in the current scan."""
    changes_by_prior_label = {change.prior.label: change for change in follow_up.changes if change.prior}
    prior_label_by_label = {
        change.lesion.label: label for label, change in changes_by_prior_label.items() if change.lesion
    }
    benign_labels = _get_benign_labels(prior.review) | {
        prior_label_by_label[label] for label in _get_benign_labels(review) if label in prior_label_by_label
    }
    gone_labels = {
        label for label, change in changes_by_prior_label.items() if change.match.presence is Presence.GONE
    } - benign_labels
    chosen_labels = prior_target_labels = prior.review.targets
    if review.targets is not None:
        if not prior_label_by_label.keys() >= set(review.targets):
            return RecistTargets(review.targets, False, None, missing=("A target has no match in the prior scan.",))
        # A target that has gone cannot be selected in the current scan, and still belongs to the sums.
        unmatched_labels = [label for label in prior_target_labels or () if label not in prior_label_by_label.values()]
        if prior_target_labels is None:
            proposal = sorted(
                _select_targets(prior.findings, None, benign_labels), key=lambda lesion: -lesion.long_axis_mm
            )
            free_count = max(0, recist.MAX_TARGETS_PER_ORGAN - len(review.targets))
            unmatched_labels = [lesion.label for lesion in proposal if lesion.label in gone_labels][:free_count]
        chosen_labels = (*(prior_label_by_label[label] for label in review.targets), *unmatched_labels)

    prior_targets = _select_targets(prior.findings, chosen_labels, benign_labels)
    changes = [changes_by_prior_label[lesion.label] for lesion in prior_targets]
    targets = [change.lesion for change in changes if change.lesion]
    labels, prior_labels = (tuple(lesion.label for lesion in lesions) for lesions in (targets, prior_targets))
    baseline_thickness_mm = prior.findings.slice_thickness_mm if review.prior_is_baseline else None
    split_errors = find_split_target_errors(prior_targets, follow_up, review)
    if errors := (
        *_find_prior_target_errors(changes, baseline_thickness_mm),
        *_find_target_errors(targets, None),
        *split_errors,
    ):
        return RecistTargets(labels, chosen_labels is None, None, None, errors, prior_labels)
    sum_mm, prior_sum_mm = _sum_long_axes_mm(targets), _sum_long_axes_mm(prior_targets)
    if review.prior_is_baseline:
        response, missing = _assess_response(sum_mm, prior_sum_mm, prior_sum_mm)
    elif review.baseline_sum_mm is None or review.nadir_sum_mm is None:
        response, missing = None, ("Say that the prior scan is the baseline, or give the baseline and nadir sums.",)
    elif not chosen_labels or len(prior_targets) < len(set(chosen_labels)):
        response, missing = None, (_CHOOSE_TARGETS_MESSAGE,)
    else:
        # Unless its targets are known, the prior sum may lack one that has gone since, and is then no nadir.
        is_prior_sum_complete = (
            prior_target_labels is not None
            or len(prior_targets) == recist.MAX_TARGETS_PER_ORGAN
            or gone_labels <= set(chosen_labels)
        )
        nadir_mm = min(review.nadir_sum_mm, prior_sum_mm) if is_prior_sum_complete else review.nadir_sum_mm
        response, missing = _assess_response(sum_mm, review.baseline_sum_mm, nadir_mm)
    return RecistTargets(labels, chosen_labels is None, sum_mm, response, missing, prior_labels)


def _find_prior_target_errors(changes: list[LiverLesionChange], baseline_thickness_mm: float | None) -> Iterator[str]:
    if not changes:
        yield "The prior scan has no measurable target."
    for error in _find_target_errors([change.prior for change in changes if change.prior], baseline_thickness_mm):
        yield f"Prior scan: {error}"
    for change in changes:
        if change.match.presence in (Presence.NOT_COVERED, Presence.CONFLUENT):
            yield f"Prior scan: Lesion {change.match.prior_label}, a target, lies {change.match.presence}."


def find_split_target_errors(
    prior_targets: list[LiverLesion], follow_up: LiverFollowUp, review: LiverReview
) -> Iterator[str]:
    """Yield an error for each fragment of a target. Matching is one to one, so a split target would be undersized."""
    benign_labels = _get_benign_labels(review)
    for match in (change.match for change in follow_up.changes):
        if match.presence is Presence.CONFLUENT and match.label is not None and match.label not in benign_labels:
            for target in prior_targets:
                if math.dist(match.prior_centre_lps_mm, target.centre_lps_mm) < target.greatest_diameter_mm / 2:
                    yield (
                        f"Lesion {match.label} lies within the prior scan's Lesion {target.label}, a target that may "
                        "have split, so there is no sum. If it is no part of that target, mark it new."
                    )


def _get_benign_labels(review: LiverReview) -> set[int]:
    return {label for label, lesion in review.lesions.items() if lesion.benign}


def _select_targets(
    findings: LiverFindings, labels: Collection[int] | None, benign_labels: Collection[int]
) -> list[LiverLesion]:
    """Return the non-benign lesions in `labels` or, if that is None, the proposed targets."""
    tumours = [lesion for lesion in findings.lesions if lesion.label not in benign_labels]
    if labels is None:
        long_axes_mm = {lesion.label: lesion.long_axis_mm for lesion in tumours if not lesion.possibly_truncated}
        labels = recist.propose_targets(long_axes_mm, findings.slice_thickness_mm)
    return [lesion for lesion in tumours if lesion.label in labels]


def _sum_long_axes_mm(targets: list[LiverLesion]) -> float:
    return recist.sum_diameters_mm(lesion.long_axis_mm for lesion in targets)


def _find_target_errors(targets: list[LiverLesion], baseline_thickness_mm: float | None) -> tuple[str, ...]:
    """Return why `targets` give no sum. The minimum size applies only at baseline, with `baseline_thickness_mm`."""
    errors = [
        f"Lesion {lesion.label} is cut off by the edge of the scan." for lesion in targets if lesion.possibly_truncated
    ]
    if len(targets) > recist.MAX_TARGETS_PER_ORGAN:
        errors.append(f"RECIST allows {recist.MAX_TARGETS_PER_ORGAN} targets in one organ; {len(targets)} are chosen.")
    if baseline_thickness_mm is not None:
        min_diameter_mm = recist.compute_min_measurable_mm(baseline_thickness_mm)
        errors += [
            f"Lesion {lesion.label} is under {min_diameter_mm:g} mm, too small for a target at baseline."
            for lesion in targets
            if not recist.is_measurable(lesion.long_axis_mm, baseline_thickness_mm)
        ]
    return tuple(errors)


def _assess_response(
    sum_mm: float, baseline_mm: float | None, nadir_mm: float | None
) -> tuple[recist.TargetResponse | None, tuple[str, ...]]:
    """Return the response, or None and the reason."""
    if baseline_mm is None or nadir_mm is None or not (baseline_mm > 0 and nadir_mm >= 0):
        return None, ("A response needs both the baseline sum, above 0, and the smallest sum so far (the nadir).",)
    return recist.assess_target_response(sum_mm, baseline_mm, nadir_mm), ()
