"""Linking a chest CT to its prior: lifelong labels, inherited inputs, and nodules that one scan's search missed.

Slicer imports this module before the optional packages are installed, so the analysis is imported in its function.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from lesioncad.follow_up import tracking
from lesioncad.follow_up.changes import RecoveredLesions
from lesioncad.follow_up.matching import Presence
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.brock import Sex
from lesioncad.guidelines.growth import VolumeTrend
from lesioncad.guidelines.lung_rads import GROWING_CYSTS, LungRadsCategory
from lesioncad.guidelines.nodule import Calcification, Cyst
from lesioncad.images.study import Study
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.findings import ChestFindings, ChestResult, LungNodule
from lesioncad.lung.follow_up import ChestPrior, compute_chest_follow_up
from lesioncad.lung.history import start_chest_history
from lesioncad.lung.review import ChestReview, NoduleReview, Patient

if TYPE_CHECKING:
    from lesioncad.models.store import ModelStore

_DAYS_PER_YEAR = 365.25
_SEX_BY_DICOM_CODE = {"M": Sex.MALE, "F": Sex.FEMALE}
RECOVERY_WINDOW_HU = (-1000.0, 100.0)


def build_inherited_review(findings: ChestFindings, review: ChestReview, prior: ChestPrior | None) -> ChestReview:
    """Return the inputs that the DICOM header and `prior` give. `review` supplies the dates and match corrections."""
    if not prior:
        return ChestReview(patient=_apply_header(Patient(), findings.study))
    inherited_dates = FollowUpSettings(prior_date=prior.review.comparison.study_date)
    comparison = replace(review.comparison, prior_date=review.comparison.prior_date or inherited_dates.prior_date)
    follow_up = compute_chest_follow_up(findings, replace(review, threshold=0, comparison=comparison), prior)
    if not follow_up:
        return replace(build_inherited_review(findings, review, None), comparison=inherited_dates)
    history = prior.history or start_chest_history(prior.findings, prior.review)
    nodule_reviews: dict[int, NoduleReview] = {}
    default_labels = ChestReview().get_reported_labels(findings)
    unknown_candidates = [each for each in findings.nodules if review.get_lesion_review(each.label).accepted is False]
    for change in follow_up.changes:
        if change.nodule and change.prior and (lesion := history.find_lesion(change.prior.label)):
            category = lesion.measurements[-1].category
            nodule_review = _inherit_nodule_review(change.nodule, change.prior, prior.review, category)
            has_enlarged = tracking.has_enlarged_over_visits(lesion, change.nodule.volume_mm3)
            if change.status == VolumeTrend.GROWING or has_enlarged:  # Growth puts a benign diagnosis in doubt.
                calcification = nodule_review.calcification
                nodule_review = replace(
                    nodule_review,
                    proven_benign=False,
                    calcification=None if calcification is Calcification.BENIGN else calcification,
                )
            nodule_reviews[change.nodule.label] = nodule_review
        elif change.nodule and change.nodule.detection_score is not None and not change.match.by_reader:
            unknown_candidates.append(change.nodule)
        # A match correction must not hide a weak candidate, whose acceptance may have come from the automatic match.
        if change.nodule and change.match.by_reader and change.nodule.label not in default_labels:
            label = change.nodule.label
            nodule_reviews[label] = replace(nodule_reviews.get(label, NoduleReview()), accepted=True)
    rejected_labels = tracking.find_repeated_rejections(history, unknown_candidates, prior.alignment)
    nodule_reviews |= dict.fromkeys(rejected_labels, NoduleReview(accepted=False))
    prior_age_years, interval_days = prior.review.patient.age_years, follow_up.interval_days
    age_years = (
        round(prior_age_years + interval_days / _DAYS_PER_YEAR, 1) if prior_age_years and interval_days else None
    )
    return ChestReview(
        prior.review.setting,
        _apply_header(replace(prior.review.patient, age_years=age_years), findings.study),
        {label: value for label, value in nodule_reviews.items() if value != NoduleReview()},
        comparison=inherited_dates,
    )


def _apply_header(patient: Patient, study: Study) -> Patient:
    """The header's age is current. A sex that a reader gave takes precedence over the header's."""
    sex = patient.sex or _SEX_BY_DICOM_CODE.get(study.patient_sex or "")
    return replace(patient, age_years=study.patient_age_years or patient.age_years, sex=sex)


def _inherit_nodule_review(
    nodule: LungNodule, prior_nodule: LungNodule, prior_review: ChestReview, category: str | None
) -> NoduleReview:
    """Return the prior's lasting inputs. Sizes and signs of change must be judged again on each scan."""
    earlier = prior_review.get_lesion_review(prior_nodule.label)
    was_accepted = earlier.accepted or prior_review.confirmed or prior_nodule.detection_score is None
    return NoduleReview(
        accepted=was_accepted or None,
        lobe=earlier.get_valid_lobe(nodule),
        density=earlier.density if nodule.density is prior_nodule.density else None,
        calcification=earlier.calcification,
        spiculated=earlier.spiculated,
        location=earlier.location,
        cyst=Cyst.THICK_WALLED if earlier.cyst in GROWING_CYSTS else earlier.cyst,
        suspected_cancer=earlier.suspected_cancer,
        prior_category=LungRadsCategory(category) if category else None,
        proven_benign=earlier.proven_benign,
    )


def compute_label_mapping(
    findings: ChestFindings, review: ChestReview, prior: ChestPrior, unused_labels: Iterable[int] = ()
) -> dict[int, int]:
    """Return the new label of each nodule that lacks its lifelong number. `unused_labels` are of removed nodules."""
    if not (follow_up := compute_chest_follow_up(findings, review, prior)):
        return {}
    history = prior.history or start_chest_history(prior.findings, prior.review)
    nodules, matches = review.get_reported_nodules(findings), [change.match for change in follow_up.changes]
    return tracking.compute_label_mapping(
        tracking.find_lesion_numbers(history, nodules, matches, prior.alignment),
        [nodule.label for nodule in nodules],
        [*(nodule.label for nodule in findings.nodules), *unused_labels],
        history.last_number,
    )


def relabel_findings[Findings: ChestFindings](findings: Findings, mapping: Mapping[int, int]) -> Findings:
    """Return `findings` with new labels. A `ChestResult` keeps each nodule with its mask."""
    nodules = [replace(nodule, label=mapping.get(nodule.label, nodule.label)) for nodule in findings.nodules]
    order = sorted(range(len(nodules)), key=lambda index: nodules[index].label)
    masks = {"masks": tuple(findings.masks[index] for index in order)} if isinstance(findings, ChestResult) else {}
    return replace(findings, nodules=tuple(nodules[index] for index in order), **masks)  # type: ignore[arg-type]


def relabel_review(review: ChestReview, mapping: Mapping[int, int]) -> ChestReview:
    nodules = tracking.relabel_keys(review.nodules, mapping)
    return replace(review, nodules=nodules, comparison=review.comparison.relabel_lesions(mapping))


def recover_nodules(
    ct: Volume,
    result: ChestResult,
    review: ChestReview,
    prior_ct: Volume,
    prior_masks_by_label: Mapping[int, Mask],
    prior: ChestPrior,
    models: "ModelStore",
) -> RecoveredLesions[ChestFindings, LungNodule]:
    """Segment each unmatched nodule at its registered position in the other scan. Call this after relabelling."""
    from lesioncad.follow_up.recovery import recover_lesion
    from lesioncad.lung.analysis import characterise_nodule, segment_nodule

    follow_up = compute_chest_follow_up(result, review, prior)
    masks, nodules = result.masks_by_label, [*result.nodules]
    prior_labels = {nodule.label for nodule in prior.findings.nodules}
    prior_masks = [
        mask
        for label, mask in prior_masks_by_label.items()
        if prior.review.get_lesion_review(label).accepted is not False
    ]
    prior_nodules = {}
    for change in follow_up.changes if follow_up else ():
        match = change.match
        if change.nodule and match.presence is Presence.NEW and not match.by_reader:
            mask = recover_lesion(
                change.nodule,
                ct,
                prior_ct,
                match.prior_centre_lps_mm,
                lambda point: segment_nodule(prior_ct, point, result.method, models),
                prior_masks,
                RECOVERY_WINDOW_HU,
            )
            if mask:
                label = tracking.select_free_label(change.nodule.label, prior_labels)
                prior_nodules[change.nodule.label] = characterise_nodule(
                    prior_ct, mask, label, result.classifier, models
                )
                prior_labels.add(label)
                prior_masks.append(mask)
        elif change.prior and match.presence in (Presence.GONE, Presence.NOT_SOUGHT):
            mask = recover_lesion(
                change.prior,
                prior_ct,
                ct,
                match.centre_lps_mm,
                lambda point: segment_nodule(ct, point, result.method, models),
                masks.values(),
                RECOVERY_WINDOW_HU,
            )
            if mask:
                label = tracking.select_free_label(prior.get_lesion_number(change.prior.label), masks)
                nodules.append(characterise_nodule(ct, mask, label, result.classifier, models))
                masks[label] = mask
    return RecoveredLesions(
        replace(result.findings, nodules=tuple(sorted(nodules, key=lambda nodule: nodule.label))),
        {label: mask for label, mask in masks.items() if label not in result.masks_by_label},
        prior_nodules,
    )


def add_prior_lesions(prior: ChestPrior, lesions: Iterable[LungNodule]) -> ChestPrior:
    """Return `prior` with the nodules that were recovered in its scan."""
    return replace(prior, findings=replace(prior.findings, nodules=(*prior.findings.nodules, *lesions)))
