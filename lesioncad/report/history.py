"""A patient's history as a table, a chart and the impression's comparison. Only the impression names a date."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from lesioncad.follow_up.changes import FollowUp
from lesioncad.follow_up.history import History, LesionHistory, Measurement
from lesioncad.follow_up.matching import Presence
from lesioncad.follow_up.notes import PRIOR_NOT_CONFIRMED_NOTE
from lesioncad.images.terminology import Colour, SegmentType
from lesioncad.report.formatting import format_count, format_quantity, join_nonempty
from lesioncad.report.impression import format_change_status
from lesioncad.report.model import ReportFields, ReportSection

_MAX_VISIT_COLUMNS = 6
_MAX_CHART_LESIONS = 8
_DATED_PRIOR = re.compile(r"\bthe CT of \d{4}-\d\d-\d\d")
_UNDATED_PRIOR = "the prior CT"
_CHART_WIDTH, _CHART_HEIGHT = 640, 240
_PLOT_LEFT, _PLOT_TOP, _PLOT_RIGHT, _PLOT_BOTTOM = 52, 12, 530, 200
_LEGEND_STEP = 18
LONG_AXIS_TITLE = "Long axis (mm)"


@dataclass(frozen=True)
class SizeSeries:
    name: str
    colour: Colour
    times: tuple[int, ...]
    long_axes_mm: tuple[float, ...]


@dataclass(frozen=True)
class SizeChart:
    """Each lesion's long axis over time, the largest lesion first."""

    time_title: str
    visit_times: tuple[int, ...]
    """The days since the first visit or, if an interval is unknown, the visit numbers."""
    series: tuple[SizeSeries, ...]


def format_comparison(follow_up: FollowUp[Any] | None, history: History) -> str | None:
    """Return the impression's sentences on which scan was compared, and on whether a reader had confirmed it."""
    if not follow_up:
        return None
    study_date, interval_days = history.visits[-1].study_date, follow_up.interval_days
    prior = f"the CT of {study_date - timedelta(interval_days)}" if study_date and interval_days else _UNDATED_PRIOR
    total_days = history.count_days_since(0)
    first_visit = f"visit {len(history.visits)}" + (f", {total_days} days after the first" if total_days else "")
    return join_nonempty(
        f"Compared with {prior}{f', {format_count(interval_days, "day")} earlier' if interval_days else ''}"
        f"{f' (this is {first_visit})' if len(history.visits) > 2 else ''}.",
        not follow_up.is_prior_confirmed and PRIOR_NOT_CONFIRMED_NOTE,
        separator=" ",
    )


def remove_prior_date(impression: str) -> str:
    """Return `impression` without the date that `format_comparison` wrote."""
    return _DATED_PRIOR.sub(_UNDATED_PRIOR, impression)


def build_history_section(
    structure: SegmentType, history: History, *, is_provisional: bool = False
) -> ReportSection | None:
    """Return the table and the chart, or None for a first visit."""
    if len(history.visits) < 2 or not history.lesions:
        return None
    chart = build_size_chart(structure, history)
    omitted_count = len(chart.series[_MAX_CHART_LESIONS:])
    return ReportSection(
        "History",
        rows=build_history_rows(structure, history, _MAX_VISIT_COLUMNS, is_provisional=is_provisional),
        notes=[f"The chart omits {format_count(omitted_count, 'smaller lesion')}."] if omitted_count else [],
        chart_svg=render_size_chart(chart) if chart.series else None,
    )


def build_history_rows(
    structure: SegmentType, history: History, max_visit_count: int | None = None, *, is_provisional: bool = False
) -> list[ReportFields]:
    """Return one row for each lesion, with one column for each visit, or for the first and the latest ones."""
    indices = list(range(len(history.visits)))
    if max_visit_count and len(indices) > max_visit_count:
        indices = [0, *indices[1 - max_visit_count :]]
    days = _compute_visit_days(history)
    headings = {index: f"Day {days[index]}" if days else f"Visit {index + 1}" for index in indices}
    rows: list[ReportFields] = []
    for lesion in history.lesions:
        cells = {
            measurement.visit_index: _format_measurement(structure, measurement) for measurement in lesion.measurements
        }
        if lesion.is_resolved:
            cells[len(history.visits) - 1] = format_change_status(Presence.GONE, is_provisional=is_provisional)
        name = _format_name(structure, lesion) + (" (target)" if lesion.is_target else "")
        rows.append({"Lesion": name} | {heading: cells.get(index, "-") for index, heading in headings.items()})
    return rows


def build_size_chart(structure: SegmentType, history: History) -> SizeChart:
    """Return the chart's data. A resolved lesion ends at 0 mm, and a truncated measurement is left out."""
    days = _compute_visit_days(history)
    times = days or tuple(range(1, len(history.visits) + 1))
    series = []
    for lesion in history.lesions:
        sizes_mm = {
            times[measurement.visit_index]: measurement.axes_mm[0]
            for measurement in lesion.measurements
            if measurement.axes_mm and not measurement.is_truncated
        }
        if sizes_mm:
            sizes_mm |= {times[-1]: 0.0} if lesion.is_resolved else {}
            colour = structure.get_colour(lesion.label or lesion.number)
            series.append(SizeSeries(_format_name(structure, lesion), colour, (*sizes_mm,), (*sizes_mm.values(),)))
    series.sort(key=lambda each: -max(each.long_axes_mm))
    return SizeChart("Days since the first scan" if days else "Visit", times, tuple(series))


def render_size_chart(chart: SizeChart) -> str:
    """Return an `svg` element of the largest lesions. The size axis starts at 0."""
    series = chart.series[:_MAX_CHART_LESIONS]
    max_mm = max(max(each.long_axes_mm) for each in series)
    step_mm = next(step for step in (1, 2, 5, 10, 20, 50, 100, math.ceil(max_mm)) if max_mm / step <= 6)
    ticks_mm = range(0, (int(max_mm // step_mm) + 2) * step_mm, step_mm)
    first_time, last_time = chart.visit_times[0], chart.visit_times[-1]

    def map_time(time: float) -> str:
        return (
            f"{_PLOT_LEFT + 10 + (_PLOT_RIGHT - _PLOT_LEFT - 20) * (time - first_time) / (last_time - first_time):.1f}"
        )

    def map_size(size_mm: float) -> str:
        return f"{_PLOT_BOTTOM - (_PLOT_BOTTOM - _PLOT_TOP) * size_mm / ticks_mm[-1]:.1f}"

    centre_x, centre_y = (_PLOT_LEFT + _PLOT_RIGHT) // 2, (_PLOT_TOP + _PLOT_BOTTOM) // 2
    elements = [
        f'<text x="{centre_x}" y="{_CHART_HEIGHT - 6}" text-anchor="middle">{chart.time_title}</text>',
        f'<text transform="translate(14 {centre_y}) rotate(-90)" text-anchor="middle">{LONG_AXIS_TITLE}</text>',
    ]
    for tick_mm in ticks_mm:
        y = map_size(tick_mm)
        elements.append(f'<line x1="{_PLOT_LEFT}" x2="{_PLOT_RIGHT}" y1="{y}" y2="{y}" stroke="#ddd"/>')
        elements.append(f'<text x="{_PLOT_LEFT - 6}" y="{float(y) + 4:.1f}" text-anchor="end">{tick_mm}</text>')
    elements += [
        f'<text x="{map_time(time)}" y="{_PLOT_BOTTOM + 16}" text-anchor="middle">{time}</text>'
        for time in _thin_out_ticks(chart.visit_times)
    ]
    for index, each in enumerate(series):
        # Darkened, because the segments' colours are made for a black background.
        colour = "#" + "".join(f"{round(190 * component):02x}" for component in each.colour)
        points = [(map_time(time), map_size(size)) for time, size in zip(each.times, each.long_axes_mm, strict=True)]
        path, legend_y = " ".join(map(",".join, points)), _PLOT_TOP + 8 + index * _LEGEND_STEP
        elements.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        elements += [
            f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in [*points, (_PLOT_RIGHT + 16, legend_y)]
        ]
        elements.append(f'<text x="{_PLOT_RIGHT + 26}" y="{legend_y + 4}">{each.name}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_CHART_WIDTH} {_CHART_HEIGHT}" role="img" '
        f'aria-label="Long axis over time" font-family="sans-serif" font-size="12">{"".join(elements)}</svg>'
    )


def _thin_out_ticks(times: Sequence[int]) -> list[int]:
    """Return `times` without those that are too close to the previous one to be labelled."""
    ticks = [times[0]]
    for time in times[1:]:
        if time - ticks[-1] >= (times[-1] - times[0]) / 14:
            ticks.append(time)
    return ticks


def _compute_visit_days(history: History) -> tuple[int, ...] | None:
    """Return each visit's days since the first, or None if an interval is unknown."""
    if not (total_days := history.count_days_since(0)):
        return None
    return tuple(total_days - (history.count_days_since(index) or 0) for index in range(len(history.visits)))


def _format_name(structure: SegmentType, lesion: LesionHistory) -> str:
    return structure.format_segment_name(lesion.label or lesion.number)


def _format_measurement(structure: SegmentType, measurement: Measurement) -> str:
    volume_mm3 = measurement.volume_mm3
    is_in_ml = structure is not SegmentType.LUNG_NODULE
    return join_nonempty(
        measurement.axes_mm
        and f"{'at least ' if measurement.is_truncated else ''}{format_quantity(measurement.axes_mm[0], 'mm', 1)}",
        format_quantity(volume_mm3 / 1000, "mL", 2) if volume_mm3 and is_in_ml else format_quantity(volume_mm3, "mm³"),
        measurement.category and f"category {measurement.category}",
    )
