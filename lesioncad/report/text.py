"""Plain-text rendering of the report model, for the panels' labels."""

from lesioncad.report.formatting import format_sentence, join_nonempty
from lesioncad.report.model import GuidelineAssessment, ReportFields, ReportSection


def render_fields(fields: ReportFields | None, *names: str) -> list[str]:
    """Return "name: value" for each field that has a value. `names` selects fields; the default is all."""
    fields = fields or {}
    return [f"{name}: {fields[name]}" for name in names or fields if fields[name]]


def render_assessment(assessment: GuidelineAssessment, *, include_rule: bool = True) -> str:
    """Return one line, such as "Lung-RADS v2022 4A (provisional): <advice> <rule>"."""
    heading = join_nonempty(
        assessment.guideline, assessment.category, assessment.provisional and "(provisional)", separator=" "
    )
    sentences = filter(None, (assessment.advice, assessment.rule if include_rule else None))
    return join_nonempty(heading, " ".join(map(format_sentence, sentences)), separator=": ")


def render_section(section: ReportSection) -> list[str]:
    """Return the section's fields, assessments and notes, one on each line."""
    return [*render_fields(section.fields), *map(render_assessment, section.assessments), *section.notes]
