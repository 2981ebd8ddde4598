"""A bundle's report as it is printed, with identifiers applied and empty values removed. HTML and PDF render it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lesioncad.export.bundle import GENERATOR_NAME, ExportBundle
from lesioncad.images.study import Study
from lesioncad.report.formatting import RESEARCH_USE_NOTICE, format_sentence, join_nonempty
from lesioncad.report.free_text import insert_free_text, split_lines
from lesioncad.report.model import GuidelineAssessment, Report, ReportFields, ReportFigure, ReportSection
from lesioncad.report.signature import format_signature
from lesioncad.report.svg import format_css_colour, render_svg

type NamedValues = list[tuple[str, str]]

MAX_KEY_FIGURE_COUNT = 5


@dataclass(frozen=True)
class PrintedFigure:
    caption: str
    svg: str


@dataclass(frozen=True)
class PrintedSection:
    title: str
    colour: str | None
    fields: NamedValues
    headings: list[str]
    rows: list[list[str]]
    assessments: Sequence[GuidelineAssessment]
    notes: Sequence[str]
    figures: list[PrintedFigure]
    details: NamedValues
    chart_svg: str | None


@dataclass(frozen=True)
class PrintedReport:
    title: str
    status: str
    is_provisional: bool
    identification: NamedValues
    identification_note: str | None
    """Why `identification` is empty."""
    context: NamedValues
    """Indication, technique and comparison."""
    findings: list[PrintedSection]
    key_figures: list[PrintedFigure]
    other_findings: list[str]
    impression: list[str]
    recommendation: str | None
    signature: str
    appendix: list[PrintedSection]
    reader_changes: Sequence[str]
    methods: NamedValues
    citations: Sequence[str]
    footer: list[str]
    """Identifies each printed page."""
    generator: str = GENERATOR_NAME
    research_use_notice: str = RESEARCH_USE_NOTICE


def build_printed_report(bundle: ExportBundle, include_identifiers: bool) -> PrintedReport:
    report, study = bundle.report, bundle.study
    identification = _build_identification_fields(study) if include_identifiers else {}
    no_identification_note = (
        "The source carries no identification."
        if include_identifiers
        else "Identification was left out of this report."
    )
    impression, recommendation = insert_free_text(bundle.impression, bundle.free_text)
    status = "Provisional" if bundle.provisional else "Signed" if bundle.signature else "Confirmed, not signed"
    context = {
        "Indication": "\n".join(split_lines(bundle.free_text.indication)) or report.indication or "Not stated.",
        "Technique": report.technique,
        "Comparison": _format_comparison(report, bundle.prior_study, include_identifiers),
    }
    models = {
        f"Model {card.name}, version {card.version}": f"{format_sentence(card.predicts)} Data: {card.data}"
        for card in bundle.cards
    }
    footer_keys = ("Patient", "Patient ID", "Study date") if study.patient_name or study.patient_id else ("Source",)
    source = {"Series description": study.series_description, "Study UID": study.study_uid}
    return PrintedReport(
        title=report.title,
        status=status,
        is_provisional=bundle.provisional,
        identification=_list_values(identification),
        identification_note=None if any(identification.values()) else no_identification_note,
        context=_list_values(context),
        findings=[_print_section(section, include_identifiers) for section in report.finding_sections],
        key_figures=_print_figures(report.key_figures, include_identifiers)[:MAX_KEY_FIGURE_COUNT],
        other_findings=split_lines(bundle.free_text.other_findings),
        impression=impression,
        recommendation=recommendation,
        signature=format_signature(bundle.signature),
        appendix=[
            _print_section(section, include_identifiers) for section in (*report.exam_sections, *report.lesion_sections)
        ],
        reader_changes=report.reader_changes,
        methods=_list_values({**(source if include_identifiers else {}), **report.methods, **models}),
        citations=report.citations,
        footer=[*filter(None, map(identification.get, footer_keys)), status],
    )


def _build_identification_fields(study: Study) -> ReportFields:
    return {
        "Patient": _format_patient_name(study.patient_name or ""),
        "Patient ID": study.patient_id,
        "Date of birth": study.patient_birth_date.isoformat() if study.patient_birth_date else None,
        "Sex": study.patient_sex,
        "Study date": study.study_date.isoformat() if study.study_date else None,
        "Accession": study.accession_number,
        "Source": study.source_name,
    }


def _format_patient_name(dicom_name: str) -> str:
    """Return "family, given" for each of a DICOM name's alphabetic, ideographic and phonetic groups."""
    groups = (group.split("^") for group in dicom_name.split("="))
    names = (join_nonempty(family, join_nonempty(*given, separator=" ")) for family, *given in groups)
    return join_nonempty(*names, separator=" / ")


def _format_comparison(report: Report, prior_study: Study | None, include_identifiers: bool) -> str:
    if report.comparison:
        return format_sentence(join_nonempty(report.comparison, include_identifiers and report.comparison_date))
    if prior_study is None:
        return "None."
    if not include_identifiers:
        return "A prior exam."
    exam = f"Exam of {prior_study.study_date}" if prior_study.study_date else "An undated prior exam"
    return format_sentence(join_nonempty(exam, prior_study.series_description or prior_study.source_name))


def _list_values(fields: ReportFields | None) -> NamedValues:
    return [(name, str(value)) for name, value in (fields or {}).items() if value]


def _print_figures(figures: Iterable[ReportFigure], include_identifiers: bool) -> list[PrintedFigure]:
    return [
        PrintedFigure(figure.caption, render_svg(figure))
        for figure in figures
        if include_identifiers or not figure.may_contain_identifiers
    ]


def _print_section(section: ReportSection, include_identifiers: bool) -> PrintedSection:
    names = dict.fromkeys(name for row in section.rows for name in row)
    headings = [name for name in names if any(row.get(name) for row in section.rows)]
    return PrintedSection(
        title=section.title,
        colour=format_css_colour(section.colour) if section.colour else None,
        fields=_list_values(section.fields),
        headings=headings,
        rows=[[str(row.get(name) or "\N{EN DASH}") for name in headings] for row in section.rows],
        assessments=section.assessments,
        notes=section.notes,
        figures=_print_figures(section.figures, include_identifiers),
        details=_list_values(section.details),
        chart_svg=section.chart_svg,
    )
