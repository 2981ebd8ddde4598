"""The guideline advice for a chest CT, as a pure function of the findings and the review."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lesioncad.follow_up.history import History
from lesioncad.follow_up.matching import Presence
from lesioncad.follow_up.notes import (
    DATES_MISSING_NOTE,
    DATES_REVERSED_NOTE,
    PRIOR_NOT_SEARCHED_NOTE,
    UNMATCHED_LESIONS_NOTE,
    format_recovery_note,
    format_thickness_mismatch_note,
)
from lesioncad.guidelines import fleischner, lung_rads, tnm
from lesioncad.guidelines.bts import BtsRecommendation, recommend_exam_management
from lesioncad.guidelines.lung_rads import IncompleteReason, LungRadsCategory
from lesioncad.guidelines.nodule import Calcification
from lesioncad.guidelines.rounding import round_half_up
from lesioncad.lung.advice.course import compute_nodule_course
from lesioncad.lung.advice.nodule import LungNoduleAdvice, NoduleContext, compute_nodule_advice
from lesioncad.lung.advice.overrides import format_chest_reader_changes
from lesioncad.lung.advice.review_validation import find_review_errors
from lesioncad.lung.findings import ChestFindings, LungNodule
from lesioncad.lung.follow_up import (
    ChestFollowUp,
    ChestPrior,
    compute_chest_follow_up,
    get_prior_appearance,
)
from lesioncad.lung.history import build_chest_history, record_categories
from lesioncad.lung.review import ChestReview, Patient, Setting

_MAX_NEW_WITHOUT_INFECTION = 6


@dataclass(frozen=True)
class ChestAdvice:
    nodules: tuple[LungNoduleAdvice, ...]
    """The reported ones only: none that is rejected or below the threshold."""
    provisional: bool
    lung_rads: lung_rads.LungRadsAssessment | None
    """The exam's, in screening."""
    fleischner: fleischner.FleischnerRecommendation | None
    """The exam's, for incidental nodules."""
    follow_up: ChestFollowUp | None
    notes: tuple[str, ...]
    """The limitations of the advice."""
    missing: tuple[str, ...]
    """The inputs that are missing or invalid."""
    reader_changes: tuple[str, ...]
    bts: BtsRecommendation | None = None
    """The exam's, in the BTS setting."""
    history: History = field(default_factory=History)
    """Up to and including this visit."""

    def get_nodule_advice(self, label: int) -> LungNoduleAdvice | None:
        return next((nodule for nodule in self.nodules if nodule.label == label), None)


def compute_chest_advice(findings: ChestFindings, review: ChestReview, prior: ChestPrior | None = None) -> ChestAdvice:
    """Return the advice for each reported nodule and for the exam."""
    follow_up = compute_chest_follow_up(findings, review, prior) if prior else None
    history = build_chest_history(findings, review, prior, follow_up)
    contexts = [
        replace(context, course=compute_nodule_course(history, context.nodule.label, context.prior_appearance))
        for context in _build_contexts(review.get_reported_nodules(findings), review, prior, follow_up)
    ]
    appearances = [context.appearance for context in contexts]
    applies_fleischner = review.setting is Setting.INCIDENTAL and not _find_fleischner_exclusion(review.patient)
    recommendations = _recommend_nodules(contexts, review.patient)
    nodule_count = sum(not appearance.is_benignly_calcified for appearance in appearances)
    nodules = tuple(
        compute_nodule_advice(context, review, nodule_count, recommendation if applies_fleischner else None)
        for context, recommendation in zip(contexts, recommendations, strict=True)
    )

    is_assessable = bool(nodules) or review.is_search_complete(findings)
    applies_lung_rads = review.setting is Setting.SCREENING and (is_assessable or review.incomplete)
    exam_recommendation = (
        _recommend_fleischner_exam(nodules, _find_truncated_labels(findings, review))
        if applies_fleischner and is_assessable
        else None
    )
    errors = [*find_review_errors(findings, review)]
    missing = [*errors, *_list_missing_inputs(review, exam_recommendation)]
    if prior and not (follow_up and follow_up.interval_days):
        missing.append(DATES_MISSING_NOTE if follow_up else DATES_REVERSED_NOTE)
    return ChestAdvice(
        nodules=nodules,
        provisional=not review.confirmed or bool(errors),
        lung_rads=_assess_lung_rads_exam(nodules, findings, review) if applies_lung_rads else None,
        fleischner=exam_recommendation,
        follow_up=follow_up,
        notes=(
            *_list_scan_notes(findings, review, prior),
            *_list_guideline_notes(nodules, review),
            *(_list_follow_up_notes(follow_up, nodules, review) if follow_up else ()),
        ),
        missing=tuple(missing),
        reader_changes=tuple(format_chest_reader_changes(findings, review, follow_up)),
        bts=recommend_exam_management({nodule.label: nodule.bts for nodule in nodules if nodule.bts})
        if review.setting is Setting.BTS and is_assessable
        else None,
        history=record_categories(
            history, {nodule.label: nodule.lung_rads.category.value for nodule in nodules if nodule.lung_rads}
        ),
    )


def _build_contexts(
    nodules: tuple[LungNodule, ...], review: ChestReview, prior: ChestPrior | None, follow_up: ChestFollowUp | None
) -> list[NoduleContext]:
    if not (prior and follow_up):
        return [NoduleContext(nodule, review.get_lesion_review(nodule.label)) for nodule in nodules]
    changes_by_label = {change.match.label: change for change in follow_up.changes}
    contexts = []
    for nodule in nodules:
        change = changes_by_label[nodule.label]
        context = NoduleContext(
            nodule, review.get_lesion_review(nodule.label), change, interval_days=follow_up.interval_days
        )
        if change.prior:
            context = replace(
                context,
                prior_appearance=get_prior_appearance(nodule, change.prior, review, prior),
                prior_review=prior.review.get_lesion_review(change.prior.label),
            )
        contexts.append(context)
    return contexts


def _recommend_nodules(
    contexts: list[NoduleContext], patient: Patient
) -> list[fleischner.FleischnerRecommendation | None]:
    """Return each nodule's Fleischner advice. One that is proven benign needs none, and does not count as multiple."""
    unproven_contexts = [context for context in contexts if not context.review.proven_benign]
    prior_appearances = [context.growth_reference for context in unproven_contexts]
    by_current_size, by_prior_size = (
        fleischner.recommend_nodule_management(appearances, patient.risk, prior_appearances)
        for appearances in (
            [context.appearance for context in unproven_contexts],
            [context.appearance_at_prior_size for context in unproven_contexts],
        )
    )
    recommendations = (
        _apply_course(context, current, prior) if current and prior else None
        for context, current, prior in zip(unproven_contexts, by_current_size, by_prior_size, strict=True)
    )
    return [
        fleischner.PROVEN_BENIGN_RECOMMENDATION if context.review.proven_benign else next(recommendations)
        for context in contexts
    ]


def _apply_course(
    context: NoduleContext,
    by_current_size: fleischner.FleischnerRecommendation,
    by_prior_size: fleischner.FleischnerRecommendation,
) -> fleischner.FleischnerRecommendation:
    recommendation = by_current_size
    if context.nodule.possibly_truncated:
        recommendation = fleischner.raise_to_prior_size(by_current_size, by_prior_size)
    elif (first_scan := context.course.first_scan) and not context.is_inconclusive:
        recommendation = fleischner.advance_schedule(by_current_size, first_scan, context.nodule.volume_mm3)
    return fleischner.mark_persistent(recommendation, context.course.known_days)


def _assess_lung_rads_exam(
    nodules: tuple[LungNoduleAdvice, ...], findings: ChestFindings, review: ChestReview
) -> lung_rads.LungRadsAssessment:
    assessments = [nodule.lung_rads for nodule in nodules if nodule.lung_rads]
    incomplete = review.incomplete
    # A partial scan can make a screen positive, but never negative.
    is_partial = _is_partly_covered(findings, review) or _find_truncated_labels(findings, review)
    if not incomplete and is_partial and all(assessment.category <= LungRadsCategory.C2 for assessment in assessments):
        incomplete = IncompleteReason.NOT_ASSESSABLE
    return lung_rads.assess_exam(assessments, incomplete, significant_other_finding=review.significant_other_finding)


def _recommend_fleischner_exam(
    nodules: tuple[LungNoduleAdvice, ...], truncated_labels: list[int]
) -> fleischner.FleischnerRecommendation | None:
    """Return the exam's advice, but never "no follow-up" while a nodule is truncated or outside the guideline."""
    exam = fleischner.recommend_exam_management(
        {nodule.label: nodule.fleischner for nodule in nodules if nodule.fleischner}
    )
    all_covered = not truncated_labels and all(nodule.fleischner for nodule in nodules)
    if all_covered or exam.if_low_risk is not fleischner.FleischnerAction.NONE:
        return exam
    if exam.if_high_risk is fleischner.FleischnerAction.NONE:
        return None
    return replace(exam, if_low_risk=fleischner.FleischnerAction.INDIVIDUAL)


def _is_partly_covered(findings: ChestFindings, review: ChestReview) -> bool:
    return bool(findings.notes.lungs_partly_covered) and not review.lungs_fully_covered


def _find_truncated_labels(findings: ChestFindings, review: ChestReview) -> list[int]:
    """Return the labels of the reported nodules that are truncated and not known to be benign."""
    if review.lungs_fully_covered:
        return []
    nodule_reviews = {
        nodule.label: review.get_lesion_review(nodule.label)
        for nodule in review.get_reported_nodules(findings)
        if nodule.possibly_truncated
    }
    return [
        label
        for label, nodule_review in nodule_reviews.items()
        if not (nodule_review.proven_benign or nodule_review.calcification is Calcification.BENIGN)
    ]


def _find_fleischner_exclusion(patient: Patient) -> str | None:
    """Return why the guideline excludes `patient`, or None."""
    if patient.age_years is not None and patient.age_years < fleischner.MIN_AGE_YEARS:
        return f"under {fleischner.MIN_AGE_YEARS} years of age"
    if patient.known_cancer:
        return "with a known cancer"
    return "with immunosuppression" if patient.immunosuppressed else None


def _list_missing_inputs(
    review: ChestReview, exam_recommendation: fleischner.FleischnerRecommendation | None
) -> Iterator[str]:
    patient = review.patient
    if review.setting is None:
        yield "Choose screening or incidental, or BTS, to get a guideline's advice."
    if exam_recommendation:
        required_inputs = {"age": patient.age_years, "known cancer": patient.known_cancer}
        required_inputs |= {"immunosuppression": patient.immunosuppressed}
        if missing_names := ", ".join(name for name, value in required_inputs.items() if value is None):
            yield (
                f"Fleischner applies only from age {fleischner.MIN_AGE_YEARS}, without known cancer or "
                f"immunosuppression. Not stated: {missing_names}."
            )
        if exam_recommendation.depends_on_risk:
            yield "The advice depends on whether the patient's risk is low or high."


def _list_scan_notes(findings: ChestFindings, review: ChestReview, prior: ChestPrior | None) -> Iterator[str]:
    if _is_partly_covered(findings, review):
        yield "The scan covers only part of the lungs: nodules outside it are unknown."
    if review.setting and (label_list := ", ".join(map(str, _find_truncated_labels(findings, review)))):
        yield f"A nodule that is not wholly imaged may be larger, so the exam cannot be called negative: {label_list}."
    if not review.is_search_complete(findings):
        yield "The scan was not searched: only the nodules that the reader selected are reported."
    thickness_mm = round_half_up(findings.notes.slice_thickness_mm, 2)
    for setting, name, limit_mm in (
        (Setting.SCREENING, "Lung-RADS", lung_rads.MAX_SLICE_THICKNESS_MM),
        (Setting.INCIDENTAL, "Fleischner", fleischner.MAX_SLICE_THICKNESS_MM),
    ):
        if review.setting in (setting, None) and thickness_mm > limit_mm:
            yield f"Slices of {thickness_mm:g} mm are too thick for {name}, which specifies {limit_mm} mm or less."
    if prior and (note := format_thickness_mismatch_note(thickness_mm, prior.findings.notes.slice_thickness_mm)):
        yield note


def _list_guideline_notes(nodules: tuple[LungNoduleAdvice, ...], review: ChestReview) -> Iterator[str]:
    if review.setting is Setting.INCIDENTAL:
        if exclusion := _find_fleischner_exclusion(review.patient):
            yield f"Fleischner does not apply to patients {exclusion}: manage individually."
        elif uncovered := ", ".join(str(nodule.label) for nodule in nodules if not nodule.fleischner):
            yield f"Fleischner does not cover airway nodules or cysts. Manage individually: {uncovered}."
    if any(nodule.t_category and nodule.t_category.category for nodule in nodules):
        yield tnm.T_CATEGORY_CAVEAT


def _list_follow_up_notes(
    follow_up: ChestFollowUp, nodules: tuple[LungNoduleAdvice, ...], review: ChestReview
) -> Iterator[str]:
    presences = [change.match.presence for change in follow_up.changes]
    reported_labels = {nodule.label for nodule in nodules}
    if Presence.NEW in presences or Presence.GONE in presences:
        yield UNMATCHED_LESIONS_NOTE
    matched_labels = (change.match.label for change in follow_up.changes if change.prior)
    if recovery_note := format_recovery_note(review.comparison.recovered_labels, matched_labels):
        yield recovery_note
    if follow_up.new_is_unsure:
        yield PRIOR_NOT_SEARCHED_NOTE
    if review.setting is Setting.SCREENING and presences.count(Presence.NEW) > _MAX_NEW_WITHOUT_INFECTION:
        yield f"More than {_MAX_NEW_WITHOUT_INFECTION} new nodules suggest infection: consider category 0."
    if review.setting is Setting.INCIDENTAL and Presence.BOTH in presences:
        yield "Fleischner's intervals count from the scan that first showed a nodule."
    for change in follow_up.changes:
        if change.nodule and change.nodule.label not in reported_labels:
            yield (
                f"Candidate {change.nodule.label} is below the threshold and not counted, but lies where the prior "
                f"scan had nodule {change.match.prior_label}."
            )
