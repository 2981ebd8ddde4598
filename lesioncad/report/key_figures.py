"""The selection of the images on a report's first page."""

from collections.abc import Sequence
from dataclasses import replace

from lesioncad.report.model import ReportFigure, ReportSection


def select_key_figures(lesion_sections: Sequence[ReportSection]) -> list[ReportFigure]:
    """Return the first lesion's locator, and each lesion's first figure with measurement lines."""
    key_figures = []
    for index, section in enumerate(lesion_sections):
        locators = [figure for figure in section.figures if figure.is_locator and index == 0]
        close_ups = [figure for figure in section.figures if figure.line_overlays]
        key_figures += [replace(figure, caption=section.title) for figure in (*locators[:1], *close_ups[:1])]
    return key_figures
