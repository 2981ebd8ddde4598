"""RECIST 1.1 over several visits: the stored targets, baseline and nadir, and the overall response."""

from dataclasses import replace

from lesioncad.follow_up.history import History, LesionHistory, RecistReference
from lesioncad.follow_up.matching import Presence
from lesioncad.guidelines import recist
from lesioncad.liver import recist_targets
from lesioncad.liver.findings import LiverFindings
from lesioncad.liver.follow_up import LiverFollowUp, LiverPrior
from lesioncad.liver.history import get_prior_history
from lesioncad.liver.recist_targets import RecistTargets
from lesioncad.liver.review import LiverReview

_TARGETS_CHANGED_MESSAGE = (
    "The targets differ from those of the baseline, so the stored sums do not apply. "
    "Restore the targets, or give the baseline and nadir sums of the new ones."
)
_PRIOR_IS_FOLLOW_UP_MESSAGE = (
    "The prior scan is itself a follow-up, so it is not the baseline. Give the baseline and nadir sums."
)


def assess_recist(
    findings: LiverFindings,
    review: LiverReview,
    prior: LiverPrior | None,
    follow_up: LiverFollowUp | None,
    history: History,
) -> tuple[RecistTargets, History]:
    """Assess the targets. Also return `history` with the targets and sums that the next visit needs."""
    if not (prior and follow_up):
        targets = recist_targets.assess_targets_without_prior(findings, review)
        return targets, _record_targets(history, targets, set(), 0)
    if history.recist:
        stored = [lesion for lesion in history.lesions if lesion.is_target]
        labels = {lesion.label for lesion in stored if lesion.label}
        has_benign_target = any(review.get_lesion_review(label).benign for label in labels)
        if not has_benign_target and (review.targets is None or set(review.targets) == labels):
            return _assess_stored_targets(review, prior, follow_up, history, history.recist)
        if review.baseline_sum_mm is None or review.nadir_sum_mm is None:
            chosen = labels if review.targets is None else review.targets
            remaining = tuple(label for label in sorted(chosen) if not review.get_lesion_review(label).benign)
            return RecistTargets(remaining, False, None, missing=(_TARGETS_CHANGED_MESSAGE,)), history
        review = replace(review, prior_is_baseline=False)
    prior_history = get_prior_history(prior)
    is_prior_follow_up = prior.review.prior_is_baseline or prior.review.baseline_sum_mm is not None
    is_wrong_baseline = review.prior_is_baseline and is_prior_follow_up
    if is_wrong_baseline:
        review = replace(review, prior_is_baseline=False)
    if review.targets is None:  # A lesion that was found in hindsight was no target.
        reported = tuple(lesion for lesion in prior.findings.lesions if prior_history.find_lesion(lesion.label))
        prior = replace(prior, findings=replace(prior.findings, lesions=reported))
    targets = recist_targets.assess_targets_with_prior(review, prior, follow_up)
    if is_wrong_baseline and not targets.response:
        targets = replace(targets, missing=(_PRIOR_IS_FOLLOW_UP_MESSAGE,))
    prior_numbers = {
        prior.get_lesion_number(label) for label in targets.prior_labels if prior_history.find_lesion(label)
    }
    baseline_index = history.recist.baseline_visit_index if history.recist else len(history.visits) - 2
    if review.prior_is_baseline and not targets.response and targets.prior_labels:
        # This visit cannot be evaluated, but the next one must still be compared with the baseline.
        baseline = recist_targets.assess_targets_without_prior(
            prior.findings, replace(prior.review, targets=targets.prior_labels)
        )
        if baseline.sum_mm:
            reference = RecistReference(baseline.sum_mm, baseline.sum_mm, baseline_index)
            return targets, _store_reference(history, targets, prior_numbers, reference)
    return targets, _record_targets(history, targets, prior_numbers, baseline_index)


def _assess_stored_targets(
    review: LiverReview, prior: LiverPrior, follow_up: LiverFollowUp, history: History, reference: RecistReference
) -> tuple[RecistTargets, History]:
    stored = [lesion for lesion in history.lesions if lesion.is_target]
    numbers = {lesion.number for lesion in stored}
    labels = tuple(lesion.label for lesion in stored if lesion.label)
    prior_labels = tuple(
        lesion.label for lesion in get_prior_history(prior).lesions if lesion.label and lesion.number in numbers
    )
    prior_targets = [lesion for lesion in prior.findings.lesions if lesion.label in prior_labels]
    errors = (
        *filter(None, map(_find_evaluation_error, stored)),
        *recist_targets.find_split_target_errors(prior_targets, follow_up, review),
    )
    if errors:
        return RecistTargets(labels, False, None, None, errors, prior_labels), history
    sum_mm = recist.sum_diameters_mm(lesion.measurements[-1].axes_mm[0] for lesion in stored if lesion.label)
    nadir_mm = _compute_nadir_mm(review, prior, stored, reference)
    response = recist.assess_target_response(sum_mm, review.baseline_sum_mm or reference.baseline_sum_mm, nadir_mm)
    targets = RecistTargets(labels, False, sum_mm, response, (), prior_labels)
    return targets, _record_targets(history, targets, numbers, reference.baseline_visit_index)


def _compute_nadir_mm(
    review: LiverReview, prior: LiverPrior, targets: list[LesionHistory], reference: RecistReference
) -> float:
    """Return the typed nadir or the stored one. The latter is recomputed if its visit missed one of `targets`."""
    prior_history = get_prior_history(prior)
    prior_index = len(prior_history.visits) - 1
    indices = range(reference.baseline_visit_index, prior_index + 1)
    sums_mm = {index: _sum_targets_mm(targets, index) for index in indices}
    if review.nadir_sum_mm is not None:
        prior_sum_mm = sums_mm[prior_index]
        return review.nadir_sum_mm if prior_sum_mm is None else min(review.nadir_sum_mm, prior_sum_mm)
    reported = [lesion for lesion in prior_history.lesions if lesion.is_target]
    reported_sums_mm = {index: _sum_targets_mm(reported, index) for index in indices}
    # A lesion that is found in hindsight changes the prior's sum, and voids the earlier sums that lack it.
    has_missed_target = sums_mm[prior_index] not in (None, reported_sums_mm[prior_index])
    if not (has_missed_target and reference.nadir_sum_mm in reported_sums_mm.values()):
        return reference.nadir_sum_mm
    candidates_mm = reference.baseline_sum_mm, prior.review.nadir_sum_mm, *sums_mm.values()
    return min(sum_mm for sum_mm in candidates_mm if sum_mm is not None)


def _sum_targets_mm(targets: list[LesionHistory], visit_index: int) -> float | None:
    """Return the sum at one visit, or None if a target was neither measured whole nor resolved from then on."""
    long_axes_mm = []
    for target in targets:
        if target.is_resolved and target.measurements[-1].visit_index < visit_index:
            continue
        measurement = next((each for each in target.measurements if each.visit_index == visit_index), None)
        if not measurement or measurement.is_truncated:
            return None
        long_axes_mm.append(measurement.axes_mm[0])
    return recist.sum_diameters_mm(long_axes_mm)


def _find_evaluation_error(target: LesionHistory) -> str | None:
    if target.label is None:
        return None if target.is_resolved else f"Lesion {target.number}, a target, cannot be measured in this scan."
    return (
        f"Lesion {target.label} is cut off by the edge of the scan." if target.measurements[-1].is_truncated else None
    )


def _record_targets(history: History, targets: RecistTargets, numbers: set[int], baseline_index: int) -> History:
    if not (response := targets.response):
        return history
    reference = RecistReference(response.baseline_sum_mm, min(response.nadir_sum_mm, response.sum_mm), baseline_index)
    return _store_reference(history, targets, numbers, reference)


def _store_reference(
    history: History, targets: RecistTargets, numbers: set[int], reference: RecistReference
) -> History:
    """The targets are the lesions of `targets.labels`, and those in `numbers`, which may have resolved."""
    lesions = tuple(
        replace(lesion, is_target=lesion.label in targets.labels or lesion.number in numbers)
        for lesion in history.lesions
    )
    return replace(history, lesions=lesions, recist=reference)


def assess_overall_response(
    review: LiverReview, follow_up: LiverFollowUp | None, targets: RecistTargets, history: History
) -> recist.OverallResponse | None:
    """Return the overall response, or None if there is no baseline or nothing to add to the target response."""
    calls = {label: lesion.new_lesion for label, lesion in review.lesions.items() if not lesion.benign}
    target_response = targets.response.response if targets.response else None
    if not follow_up or not (history.recist or review.prior_is_baseline):
        # Without a comparison, only the reader's finding of progression is known.
        unequivocal = {label: call for label, call in calls.items() if call is recist.NewLesionCall.UNEQUIVOCAL}
        if not (unequivocal or review.non_target_progression):
            return None
        progression = recist.NonTargetResponse.PROGRESSIVE if review.non_target_progression else None
        return recist.assess_overall_response(target_response, progression, unequivocal, has_targets=True)
    baseline_index = history.recist.baseline_visit_index if history.recist else len(history.visits) - 2
    resolved_benign_labels = {change.match.prior_label for change in follow_up.changes if change.benign}
    last_response_index = _find_last_complete_response(review, history)
    new_lesions: dict[int, recist.NewLesionCall | None] = {}
    non_targets = []
    for lesion in history.lesions:
        first = lesion.course[0]
        is_benign = (
            review.get_lesion_review(lesion.label).benign if lesion.label else lesion.number in resolved_benign_labels
        )
        if lesion.is_target or is_benign or lesion.measurements[-1].visit_index < baseline_index:
            continue
        is_new = first.visit_index > baseline_index and first.presence is not Presence.CONFLUENT
        is_new |= first.visit_index < last_response_index < lesion.measurements[-1].visit_index
        if lesion.label and (is_new or calls.get(lesion.label)):
            new_lesions[lesion.label] = calls.get(lesion.label)
        elif not is_new:
            non_targets.append(lesion)
    return recist.assess_overall_response(
        target_response,
        _assess_non_targets(non_targets, has_progressed=review.non_target_progression),
        new_lesions,
        has_targets=bool(history.recist or targets.prior_labels or targets.labels),
    )


def _find_last_complete_response(review: LiverReview, history: History) -> int:
    """Return the index of the last visit without any tumour, or -1. Only after it is a returning lesion new."""
    measured_indices = {
        measurement.visit_index
        for lesion in history.lesions
        if not review.get_lesion_review(lesion.label or 0).benign
        for measurement in lesion.measurements
    }
    return max(set(range(len(history.visits))) - measured_indices, default=-1)


def _assess_non_targets(lesions: list[LesionHistory], *, has_progressed: bool) -> recist.NonTargetResponse | None:
    if has_progressed:
        return recist.NonTargetResponse.PROGRESSIVE
    if not lesions:
        return None
    if all(lesion.is_resolved for lesion in lesions):
        return recist.NonTargetResponse.COMPLETE
    is_evaluated = all(lesion.label or lesion.is_resolved for lesion in lesions)
    return recist.NonTargetResponse.PERSISTENT if is_evaluated else recist.NonTargetResponse.NOT_ALL_EVALUATED
