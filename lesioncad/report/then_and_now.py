"""Pairs of key images that show a lesion in the prior and in the current CT, at one scale."""

from lesioncad.follow_up.changes import FollowUp
from lesioncad.follow_up.matching import Presence
from lesioncad.images.grid import Point
from lesioncad.images.terminology import SegmentType
from lesioncad.images.volume import Volume
from lesioncad.liver.findings import LiverLesion
from lesioncad.lung.findings import LungNodule
from lesioncad.report.figures import build_ct_figure, compute_close_up_width_mm, extract_slice
from lesioncad.report.follow_up import CtChange
from lesioncad.report.formatting import format_quantity
from lesioncad.report.model import ReportFigure, ReportSection

_MIN_WIDTH_MM = 50


def build_then_and_now_sections(
    structure: SegmentType,
    ct: Volume,
    prior_ct: Volume | None,
    follow_up: FollowUp[CtChange] | None,
    window_hu: tuple[float, float],
) -> list[ReportSection]:
    """Return a section for each lesion that both scans cover. A scan without it shows the registered position."""
    sections = []
    for change in follow_up.changes if follow_up else ():
        lesion, match = change.current or change.prior, change.match
        if not (prior_ct and lesion) or match.presence is Presence.NOT_COVERED:
            continue
        long_axis_mm = max(each.long_axis_mm for each in (change.current, change.prior) if each)
        width_mm = compute_close_up_width_mm(long_axis_mm, _MIN_WIDTH_MM)
        figures = [
            _build_figure("Prior", prior_ct, change.prior, match.prior_centre_lps_mm, width_mm, window_hu),
            _build_figure("Current", ct, change.current, match.centre_lps_mm, width_mm, window_hu),
        ]
        name = structure.format_segment_name(lesion.label)
        sections.append(
            ReportSection(f"{name}, prior and current", figures=figures, colour=structure.get_colour(lesion.label))
        )
    return sections


def _build_figure(
    time_name: str,
    ct: Volume,
    lesion: LungNodule | LiverLesion | None,
    centre_lps_mm: Point,
    width_mm: float,
    window_hu: tuple[float, float],
) -> ReportFigure:
    if not lesion:
        return build_ct_figure(
            f"{time_name}: the same position", extract_slice(ct, centre_lps_mm, 0, width_mm), window_hu
        )
    ruler = (lesion.axial_axes if isinstance(lesion, LungNodule) else lesion.axes).long
    caption = f"{time_name}: {format_quantity(ruler.length_mm, 'mm', 1)}, axial"
    return build_ct_figure(caption, extract_slice(ct, ruler, 0, width_mm), window_hu, rulers=[ruler])
