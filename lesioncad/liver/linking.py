"""Linking a liver CT to its prior: lifelong labels, inherited inputs, and lesions that one scan's network missed.

Slicer imports this module before the optional packages are installed, so the analysis is imported in its function.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from lesioncad.follow_up import tracking
from lesioncad.follow_up.changes import RecoveredLesions
from lesioncad.follow_up.matching import Presence
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.growth import VolumeTrend
from lesioncad.guidelines.recist import NewLesionCall
from lesioncad.images.grid import Point
from lesioncad.images.volume import Mask, Volume
from lesioncad.liver.editing import remeasure_lesions
from lesioncad.liver.findings import PARENCHYMA_LABEL, LiverFindings, LiverLesion, LiverResult
from lesioncad.liver.follow_up import LiverPrior, compute_liver_follow_up
from lesioncad.liver.history import get_prior_history, has_lesion_enlarged
from lesioncad.liver.review import LesionReview, LiverReview

RECOVERY_WINDOW_HU = (-20.0, 220.0)


def build_inherited_review(findings: LiverFindings, review: LiverReview, prior: LiverPrior | None) -> LiverReview:
    """Return the inputs that `prior` gives. `review` supplies the dates and match corrections.

    The RECIST targets and sums are not among them: they are part of the history.
    """
    if not prior:
        return LiverReview()
    inherited_dates = FollowUpSettings(prior_date=prior.review.comparison.study_date)
    if not (follow_up := compute_liver_follow_up(findings, review, prior)):
        return LiverReview(comparison=inherited_dates)
    lesion_reviews = {}
    prior_history = get_prior_history(prior)
    for change in follow_up.changes:
        if change.lesion and change.prior:
            earlier = prior.review.get_lesion_review(change.prior.label)
            if earlier.new_lesion is NewLesionCall.EQUIVOCAL and change.status == VolumeTrend.GROWING:
                earlier = replace(earlier, new_lesion=None)  # The reader must decide again.
            if has_lesion_enlarged(change, prior_history):
                earlier = replace(earlier, benign=False)
            if earlier != LesionReview():
                lesion_reviews[change.lesion.label] = earlier
    return LiverReview(
        lesion_reviews,
        hepatocellular_carcinoma=prior.review.hepatocellular_carcinoma,
        comparison=inherited_dates,
        height_cm=prior.review.height_cm,
        parenchyma=prior.review.parenchyma,
    )


def find_repeated_rejections(findings: LiverFindings, review: LiverReview, prior: LiverPrior) -> set[int]:
    """Return the labels of the unmatched lesions that a reader removed at an earlier visit, and that have no review."""
    follow_up = compute_liver_follow_up(findings, review, prior)
    unmatched_lesions = [
        change.lesion
        for change in (follow_up.changes if follow_up else ())
        if change.lesion and not (change.prior or change.match.by_reader or change.lesion.label in review.lesions)
    ]
    labels = tracking.find_repeated_rejections(get_prior_history(prior), unmatched_lesions, prior.alignment)
    return labels - set(review.targets or ())


def compute_label_mapping(
    findings: LiverFindings, review: LiverReview, prior: LiverPrior, unused_labels: Iterable[int] = ()
) -> dict[int, int]:
    """Return the new label of each lesion that lacks its lifelong number. `unused_labels` are of removed lesions."""
    if not (follow_up := compute_liver_follow_up(findings, review, prior)):
        return {}
    history, matches = get_prior_history(prior), [change.match for change in follow_up.changes]
    return tracking.compute_label_mapping(
        tracking.find_lesion_numbers(history, findings.lesions, matches, prior.alignment),
        [lesion.label for lesion in findings.lesions],
        set(unused_labels) - {PARENCHYMA_LABEL},
        max(history.last_number, PARENCHYMA_LABEL),
    )


def relabel_findings(findings: LiverFindings, mapping: Mapping[int, int]) -> LiverFindings:
    lesions = (replace(lesion, label=mapping.get(lesion.label, lesion.label)) for lesion in findings.lesions)
    return replace(findings, lesions=tuple(sorted(lesions, key=lambda lesion: lesion.label)))


def relabel_result(result: LiverResult, mapping: Mapping[int, int]) -> LiverResult:
    masks = {mapping.get(label, label): mask for label, mask in result.get_labelled_masks()}
    findings = relabel_findings(result.findings, mapping)
    return replace(result, findings=findings, lesion_masks=tuple(masks[lesion.label] for lesion in findings.lesions))


def relabel_review(review: LiverReview, mapping: Mapping[int, int]) -> LiverReview:
    wedges = tuple(replace(wedge, label=mapping.get(wedge.label, wedge.label)) for wedge in review.plan.wedges)
    return replace(
        review,
        lesions=tracking.relabel_keys(review.lesions, mapping),
        targets=review.targets and tuple(mapping.get(label, label) for label in review.targets),
        comparison=review.comparison.relabel_lesions(mapping),
        plan=replace(review.plan, wedges=wedges),
    )


def recover_lesions(
    ct: Volume,
    findings: LiverFindings,
    masks: Mapping[int, Mask],
    review: LiverReview,
    prior_ct: Volume,
    prior_masks: Mapping[int, Mask],
    prior: LiverPrior,
) -> RecoveredLesions[LiverFindings, LiverLesion]:
    """Segment each unmatched lesion at its registered position in the other scan. Call this after relabelling.

    The masks are by label, with the liver at `PARENCHYMA_LABEL`. A lesion that the reader removed is not restored.
    """
    from lesioncad.follow_up.recovery import recover_lesion
    from lesioncad.liver.segmentation.seeded import segment_tumour_from_seed

    def segment_lesion(
        lesion: LiverLesion,
        source_ct: Volume,
        target_ct: Volume,
        point_lps_mm: Point,
        target_masks: Mapping[int, Mask],
    ) -> Mask | None:
        return recover_lesion(
            lesion,
            source_ct,
            target_ct,
            point_lps_mm,
            lambda point: segment_tumour_from_seed(target_ct, target_masks[PARENCHYMA_LABEL], point),
            [mask for label, mask in target_masks.items() if label != PARENCHYMA_LABEL],
            RECOVERY_WINDOW_HU,
        )

    follow_up = compute_liver_follow_up(findings, review, prior)
    all_masks, all_prior_masks, prior_labels = dict(masks), dict(prior_masks), {}
    for change in follow_up.changes if follow_up else ():
        match = change.match
        if change.lesion and match.presence in (Presence.NEW, Presence.RETURNED) and not match.by_reader:
            if mask := segment_lesion(change.lesion, ct, prior_ct, match.prior_centre_lps_mm, all_prior_masks):
                used_labels = {*all_prior_masks, *(lesion.label for lesion in prior.findings.lesions)}
                prior_labels[change.lesion.label] = tracking.select_free_label(change.lesion.label, used_labels)
                all_prior_masks[prior_labels[change.lesion.label]] = mask
        elif change.prior and match.presence is Presence.GONE:
            site = replace(tracking.create_site(change.prior), centre_lps_mm=match.centre_lps_mm)
            if not tracking.is_at_site(site, review.comparison.rejections) and (
                mask := segment_lesion(change.prior, prior_ct, ct, match.centre_lps_mm, all_masks)
            ):
                all_masks[tracking.select_free_label(prior.get_lesion_number(change.prior.label), all_masks)] = mask
    new_masks = {label: mask for label, mask in all_masks.items() if label not in masks}
    if new_masks:
        findings = replace(remeasure_lesions(ct, all_masks, findings.cards).findings, study=findings.study)
    measured = remeasure_lesions(prior_ct, all_prior_masks).findings.lesions if prior_labels else ()
    prior_lesions = {lesion.label: lesion for lesion in measured}
    return RecoveredLesions(findings, new_masks, {label: prior_lesions[other] for label, other in prior_labels.items()})


def add_prior_lesions(prior: LiverPrior, lesions: Iterable[LiverLesion]) -> LiverPrior:
    """Return `prior` with the lesions that were recovered in its scan."""
    return replace(prior, findings=replace(prior.findings, lesions=(*prior.findings.lesions, *lesions)))
