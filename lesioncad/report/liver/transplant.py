"""The report's text on the transplant criteria."""

from collections.abc import Iterator

from lesioncad.guidelines.transplant import BORDERLINE_MM, TRANSPLANT_CAVEAT, TransplantAssessment
from lesioncad.liver.advice import LiverAdvice
from lesioncad.report.formatting import capitalise_first_letter, join_nonempty
from lesioncad.report.model import GuidelineAssessment

_BORDERLINE_NOTE = f"Borderline: within {BORDERLINE_MM} mm of the limit."
_UCSF_NOTE = "UCSF is meant to widen Milan, which is met."


def build_transplant_assessments(advice: LiverAdvice) -> list[GuidelineAssessment]:
    assessments = [
        GuidelineAssessment(
            f"{capitalise_first_letter(name)} size and number",
            "within" if assessment.within_size_and_number else "beyond",
            "For hepatocellular carcinoma, as the reader stated." if assessment is advice.milan else None,
            _format_rule(assessment, advice),
        )
        for name, assessment in _list_criteria(advice)
    ]
    if statement := _format_reader_statement(advice):
        assessments.append(GuidelineAssessment("Invasion and spread", None, statement))
    return assessments


def list_transplant_sentences(advice: LiverAdvice) -> Iterator[str | None]:
    """Yield the impression's lines. The reader's exclusion replaces the size tests, which it makes irrelevant."""
    if advice.transplant_exclusions:
        yield _format_reader_statement(advice)
        return
    criteria = _list_criteria(advice)
    for name, assessment in criteria:
        verdict = "Within" if assessment.within_size_and_number else "Beyond"
        yield f"{verdict} {name} size and number. {_format_rule(assessment, advice)}"
    if any(assessment.within_size_and_number for _, assessment in criteria):
        yield _format_reader_statement(advice) or TRANSPLANT_CAVEAT


def _list_criteria(advice: LiverAdvice) -> list[tuple[str, TransplantAssessment]]:
    criteria = {"Milan": advice.milan, "UCSF": advice.ucsf, "up-to-seven": advice.up_to_seven}
    return [(name, assessment) for name, assessment in criteria.items() if assessment]


def _format_rule(assessment: TransplantAssessment, advice: LiverAdvice) -> str:
    meets_milan = advice.milan and advice.milan.within_size_and_number
    fails_ucsf_only = assessment is advice.ucsf and meets_milan and not assessment.within_size_and_number
    return join_nonempty(
        assessment.rule, assessment.borderline and _BORDERLINE_NOTE, fails_ucsf_only and _UCSF_NOTE, separator=" "
    )


def _format_reader_statement(advice: LiverAdvice) -> str | None:
    if advice.transplant_exclusions is None:
        return None
    if advice.transplant_exclusions:
        return (
            f"Outside Milan, UCSF and up-to-seven: {' and '.join(advice.transplant_exclusions)}, as the reader stated."
        )
    return "No vascular invasion and no extrahepatic spread, as the reader stated."
