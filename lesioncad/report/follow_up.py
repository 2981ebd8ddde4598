"""The comparison with a prior scan, for lung and liver alike."""

from collections.abc import Sequence
from dataclasses import replace

from lesioncad.follow_up.changes import Change, FollowUp
from lesioncad.follow_up.notes import DATES_REVERSED_NOTE
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.growth import VolumeChange
from lesioncad.images.study import Study
from lesioncad.images.terminology import SegmentType
from lesioncad.liver.findings import LiverLesion
from lesioncad.lung.findings import LungNodule
from lesioncad.report.formatting import format_lengths_mm, format_quantity, join_nonempty
from lesioncad.report.impression import format_change_status
from lesioncad.report.model import ReportFields, ReportSection

type CtChange = Change[LungNodule] | Change[LiverLesion]


def apply_prior_date(prior_study: Study, settings: FollowUpSettings) -> Study:
    """Return the prior study with the date that the comparison used."""
    return replace(prior_study, study_date=settings.prior_date or prior_study.study_date)


def format_rejected_comparison(missing_inputs: Sequence[str]) -> str | None:
    """Return the report's comparison if a prior scan was given but not compared."""
    return "None: the other scan is dated after this one" if DATES_REVERSED_NOTE in missing_inputs else None


def build_change_columns(change: CtChange | None) -> dict[str, object]:
    """Return a lesion's follow-up columns for `result.json` and the CSV."""
    volume = change.volume if change else None
    low_percent, high_percent = volume.interval_percent if volume and volume.interval_percent else (None, None)
    return {
        "change": change.status if change else None,
        "prior_label": change.match.prior_label if change else None,
        "volume_change_percent": volume.percent if volume else None,
        "volume_change_low_percent": low_percent,
        "volume_change_high_percent": high_percent,
        "doubling_days": volume.doubling_days if volume else None,
    }


def build_follow_up_section(
    structure: SegmentType, follow_up: FollowUp[CtChange], *, is_provisional: bool
) -> ReportSection:
    interval = f", {follow_up.interval_days} days earlier" if follow_up.interval_days else ""
    rows = [_build_change_row(structure, change, is_provisional) for change in follow_up.changes]
    return ReportSection(f"Since the prior scan{interval}", rows=rows)


def format_change(structure: SegmentType, change: CtChange, *, is_provisional: bool = False) -> str:
    """Return the follow-up table's row for `change` as one line."""
    row = _build_change_row(structure, change, is_provisional)
    name = row["Lesion"] or f"{row['In the prior scan']} of the prior"
    details = join_nonempty(
        row["Status"],
        row["Change"] and f"volume change {row['Change']}",
        row["Doubling time"] and f"doubling in {row['Doubling time']}",
        row["Prior long axis"] and f"long axis was {row['Prior long axis']}",
    )
    return f"{name}: {details}."


def format_prior_size(change: CtChange) -> str | None:
    """Return the impression's words on the size in the prior scan, and on the doubling time."""
    if not (prior := change.prior):
        return None
    axes = format_lengths_mm(prior.long_axis_mm, prior.axes.short.length_mm)
    doubling_days = change.volume and change.volume.doubling_days
    return join_nonempty(
        f"previously {'at least ' if prior.possibly_truncated else ''}{axes}",
        doubling_days and f"volume doubling time {format_quantity(doubling_days, 'days')}",
    )


def _build_change_row(structure: SegmentType, change: CtChange, is_provisional: bool) -> ReportFields:
    current, prior, volume = change.current, change.prior, change.volume
    return {
        "Lesion": structure.format_segment_name(current.label) if current else None,
        "In the prior scan": structure.format_segment_name(prior.label) if prior else None,
        "Status": format_change_status(change.status, is_provisional=is_provisional),
        "Prior long axis": format_quantity(prior.long_axis_mm, "mm", 1) if prior else None,
        "Long axis": format_quantity(current.long_axis_mm, "mm", 1) if current else None,
        "Prior volume": format_quantity(prior.volume_mm3, "mm³") if prior else None,
        "Volume": format_quantity(current.volume_mm3, "mm³") if current else None,
        "Change": _format_volume_change(volume) if volume else None,
        "Doubling time": format_quantity(volume.doubling_days, "days") if volume else None,
    }


def _format_volume_change(change: VolumeChange) -> str:
    measured, *limits = (
        f"{'+' if percent > 0 else ''}{format_quantity(percent)}%"
        for percent in (change.percent, *(change.interval_percent or ()))
    )
    return f"{measured} ({' to '.join(limits)})" if limits else measured
