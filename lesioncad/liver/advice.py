"""The guideline advice for a liver CT, as a pure function of the findings and the review."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lesioncad.follow_up.history import History
from lesioncad.follow_up.matching import Presence
from lesioncad.follow_up.notes import (
    DATES_MISSING_NOTE,
    DATES_REVERSED_NOTE,
    UNMATCHED_LESIONS_NOTE,
    format_recovery_note,
    format_thickness_mismatch_note,
)
from lesioncad.guidelines import transplant
from lesioncad.guidelines.growth import VolumeTrend
from lesioncad.guidelines.liver_volume import (
    HEIGHT_RANGE_CM,
    WEIGHT_RANGE_KG,
    StandardLiverVolumes,
    compute_standard_liver_volumes,
)
from lesioncad.guidelines.recist import OverallResponse
from lesioncad.guidelines.rounding import format_whole_mm
from lesioncad.liver import recist_targets
from lesioncad.liver.findings import MM3_PER_ML, LiverFindings, LiverLesion
from lesioncad.liver.follow_up import LiverFollowUp, LiverPrior, compute_liver_follow_up
from lesioncad.liver.history import build_liver_history, get_prior_history, has_lesion_enlarged
from lesioncad.liver.recist_course import assess_overall_response, assess_recist
from lesioncad.liver.review import LiverReview

PARTIAL_LIVER_NOTE = "The liver is only partly imaged: no total volume or ratio is given, and lesions may be missed."
UNENHANCED_NOTE = "The liver shows no contrast enhancement, so lesions cannot be excluded."

type _Assessments = tuple[transplant.TransplantAssessment | None, ...]


@dataclass(frozen=True)
class TumourBurden:
    """The imaged lesions that the reader has not marked benign."""

    count: int
    volume_ml: float
    percent_of_liver: float | None


@dataclass(frozen=True)
class LiverAdvice:
    provisional: bool
    burden: TumourBurden
    functional_volume_ml: float | None
    """The liver without any lesion, benign or not."""
    recist: recist_targets.RecistTargets
    milan: transplant.TransplantAssessment | None
    """Only once the reader has stated hepatocellular carcinoma, as are `ucsf` and `up_to_seven`."""
    standard_volumes: StandardLiverVolumes | None
    follow_up: LiverFollowUp | None
    notes: tuple[str, ...]
    """The limitations of the advice."""
    missing: tuple[str, ...]
    """Why a requested assessment is not given."""
    reader_changes: tuple[str, ...]
    overall_response: OverallResponse | None = None
    """From the liver's targets, non-targets and new lesions."""
    history: History = field(default_factory=History)
    """Up to and including this visit."""
    ucsf: transplant.TransplantAssessment | None = None
    up_to_seven: transplant.TransplantAssessment | None = None
    transplant_exclusions: tuple[str, ...] | None = None
    """The reader's findings that put the patient outside all three criteria. None until they are stated or excluded."""


def compute_liver_advice(findings: LiverFindings, review: LiverReview, prior: LiverPrior | None = None) -> LiverAdvice:
    """Return all advice except the remnant, which `liver.resection` computes from the masks."""
    tumours = [lesion for lesion in findings.lesions if not review.get_lesion_review(lesion.label).benign]
    liver_ml, tumour_ml = findings.liver.volume_ml, _sum_volumes_ml(tumours)
    follow_up = compute_liver_follow_up(findings, review, prior) if prior else None
    history = build_liver_history(findings, review, prior, follow_up)
    recist, history = assess_recist(findings, review, prior, follow_up, history)
    overall_response = assess_overall_response(review, follow_up, recist, history)
    (milan, ucsf, up_to_seven), transplant_missing_reason = _assess_transplant_criteria(findings, review, tumours)
    exclusions = _list_transplant_exclusions(review)
    standard_volumes = compute_standard_liver_volumes(review.height_cm or 0, review.weight_kg or 0)

    missing = [*recist.missing, transplant_missing_reason]
    if (review.height_cm or review.weight_kg) and not standard_volumes:
        height, weight = ("{}-{}".format(*limits) for limits in (HEIGHT_RANGE_CM, WEIGHT_RANGE_KG))
        missing.append(f"A standard liver volume needs an adult's height ({height} cm) and weight ({weight} kg).")
    if prior and not (follow_up and follow_up.interval_days):
        missing.append(DATES_MISSING_NOTE if follow_up else DATES_REVERSED_NOTE)
    notes = [
        UNENHANCED_NOTE if findings.liver.enhanced is False else None,
        PARTIAL_LIVER_NOTE if findings.liver.partial else None,
        recist_targets.RECIST_SCOPE_NOTE if recist.response or overall_response else None,
        *(_list_follow_up_notes(follow_up, review, prior) if prior and follow_up else ()),
        format_thickness_mismatch_note(findings.slice_thickness_mm, prior.findings.slice_thickness_mm)
        if prior
        else None,
        transplant.TRANSPLANT_CAVEAT if (milan or ucsf or up_to_seven) and exclusions is None else None,
    ]
    return LiverAdvice(
        provisional=not review.confirmed,
        burden=TumourBurden(len(tumours), tumour_ml, 100 * tumour_ml / liver_ml if liver_ml else None),
        functional_volume_ml=liver_ml - _sum_volumes_ml(list(findings.lesions)) if liver_ml else None,
        recist=recist,
        milan=milan,
        standard_volumes=standard_volumes,
        follow_up=follow_up,
        notes=tuple(filter(None, notes)),
        missing=tuple(filter(None, missing)),
        reader_changes=tuple(_list_reader_changes(findings, review, follow_up)),
        overall_response=overall_response,
        history=history,
        ucsf=ucsf,
        up_to_seven=up_to_seven,
        transplant_exclusions=exclusions,
    )


def _sum_volumes_ml(lesions: list[LiverLesion]) -> float:
    return sum(lesion.volume_mm3 for lesion in lesions) / MM3_PER_ML


def _assess_transplant_criteria(
    findings: LiverFindings, review: LiverReview, tumours: list[LiverLesion]
) -> tuple[_Assessments, str | None]:
    """Return Milan, UCSF and up-to-seven, and why any is missing.

    A liver that is partly imaged or unenhanced can exceed the limits, but not meet them.
    """
    if not review.hepatocellular_carcinoma:
        return (None, None, None), None
    min_mm = transplant.MIN_DIAMETER_MM
    counted = [lesion for lesion in tumours if transplant.is_counted_for_transplant(lesion.greatest_diameter_mm)]
    if not counted:
        return (
            None,
            None,
            None,
        ), f"Transplant criteria need a lesion of {min_mm} mm or more that is not marked benign."
    criteria = transplant.assess_milan_criteria, transplant.assess_ucsf_criteria, transplant.assess_up_to_seven_criteria
    assessments = [assess(lesion.greatest_diameter_mm for lesion in tumours) for assess in criteria]
    if excluded := [lesion for lesion in tumours if lesion not in counted]:
        names = ", ".join(
            f"Lesion {lesion.label} ({format_whole_mm(lesion.greatest_diameter_mm)})" for lesion in excluded
        )
        assessments[0] = replace(
            assessments[0], rule=f"{assessments[0].rule} Under {min_mm} mm and not counted: {names}."
        )
    is_incomplete = findings.liver.partial or any(tumour.possibly_truncated for tumour in tumours)
    if not (is_incomplete or findings.liver.enhanced is False):
        return tuple(assessments), None
    exceeded = tuple(None if assessment.within_size_and_number else assessment for assessment in assessments)
    reason = "Meeting transplant criteria needs an enhanced scan of the whole liver and of every tumour."
    return exceeded, reason if None in exceeded else None


def _list_transplant_exclusions(review: LiverReview) -> tuple[str, ...] | None:
    answers = {"vascular invasion": review.vascular_invasion, "extrahepatic spread": review.extrahepatic_spread}
    exclusions = tuple(name for name, is_present in answers.items() if is_present)
    return exclusions if review.hepatocellular_carcinoma and (exclusions or None not in answers.values()) else None


def _list_follow_up_notes(follow_up: LiverFollowUp, review: LiverReview, prior: LiverPrior) -> Iterator[str | None]:
    prior_history = get_prior_history(prior)
    for change in follow_up.changes:
        was_benign = change.prior and prior.review.get_lesion_review(change.prior.label).benign
        has_grown = change.status == VolumeTrend.GROWING or has_lesion_enlarged(change, prior_history)
        if was_benign and not change.benign and has_grown:
            yield f"Lesion {change.match.label} was marked benign before, but has grown: it counts as tumour."
    new_names = [
        f"Lesion {change.match.label}"
        for change in follow_up.changes
        if change.match.presence is Presence.NEW and not change.benign
    ]
    if new_names:
        yield f"New: {', '.join(new_names)}. One unequivocal new lesion is progression, whatever the sum."
    if any(change.match.presence in (Presence.NEW, Presence.GONE) for change in follow_up.changes):
        yield UNMATCHED_LESIONS_NOTE
    matched_labels = (change.match.label for change in follow_up.changes if change.prior)
    yield format_recovery_note(review.comparison.recovered_labels, matched_labels)


def _list_reader_changes(
    findings: LiverFindings, review: LiverReview, follow_up: LiverFollowUp | None
) -> Iterator[str]:
    for lesion in findings.lesions:
        if review.get_lesion_review(lesion.label).benign:
            yield f"Lesion {lesion.label}: marked benign."
    if review.non_target_progression:
        yield "Non-target disease: unequivocal progression."
    if review.targets is not None:
        yield f"RECIST targets chosen: {', '.join(map(str, review.targets)) or 'none'}."
    for change in follow_up.changes if follow_up else ():
        if change.match.by_reader:
            yield f"Lesion {change.match.label}: {change.match.correction_text}."
