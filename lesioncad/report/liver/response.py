"""The RECIST response in the impression and in the report."""

from collections.abc import Iterator

from lesioncad.follow_up.matching import Presence
from lesioncad.guidelines.recist import assess_target_response
from lesioncad.liver.advice import LiverAdvice
from lesioncad.report.formatting import join_nonempty
from lesioncad.report.model import GuidelineAssessment

_UNDECIDED = "depends on a new lesion"
_BORDERLINE_MM = 2


def format_recist_response(advice: LiverAdvice) -> str | None:
    """Return the overall response with its reasons or, without one, the response of the targets."""
    overall, targets = advice.overall_response, advice.recist.response
    if not overall:
        return f"RECIST 1.1, liver targets only: {targets.response}. {targets.rule}" if targets else None
    headline = f"RECIST 1.1, overall response in the liver: {overall.response or _UNDECIDED}."
    return join_nonempty(headline, overall.rule, targets and targets.rule, separator=" ")


def list_missed_target_caveats(advice: LiverAdvice) -> Iterator[str]:
    """Yield a sentence for each target whose absence from a segmentation enters the response."""
    for lesion in advice.history.lesions if advice.recist.response else ():
        if lesion.is_target and lesion.is_resolved and advice.provisional:
            yield f"The sum counts Lesion {lesion.number} as 0 mm. If it was missed, the response may be wrong"
        elif lesion.is_target and lesion.label and lesion.measurements[-1].presence is Presence.RETURNED:
            yield f"Lesion {lesion.label}, a target, is seen again. If it was missed before, the nadir may be too small"


def format_borderline_response(advice: LiverAdvice) -> str | None:
    """Return a sentence if a small error in the sum would change the targets' response."""
    if not (targets := advice.recist.response) or not targets.sum_mm:
        return None
    for offset_mm, direction in ((_BORDERLINE_MM, "more"), (-_BORDERLINE_MM, "less")):
        sum_mm = max(1, targets.sum_mm + offset_mm)
        response = assess_target_response(sum_mm, targets.baseline_sum_mm, targets.nadir_sum_mm).response
        if response is not targets.response:
            return f"Borderline: with a sum of {_BORDERLINE_MM} mm {direction}, the targets would show {response}"
    return None


def build_overall_assessment(advice: LiverAdvice) -> GuidelineAssessment | None:
    overall = advice.overall_response
    if not overall:
        return None
    return GuidelineAssessment("RECIST 1.1, overall", overall.response or _UNDECIDED, rule=overall.rule)
