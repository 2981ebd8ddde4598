"""The rows of the nodule table, with their rulers."""

import numpy as np
from slicer.i18n import tr as _

from lesioncad.guidelines.nodule import Density, Lobe
from lesioncad.images.grid import as_point
from lesioncad.images.ruler import Ruler
from lesioncad.images.terminology import SegmentType
from lesioncad.lung.advice.exam import ChestAdvice
from lesioncad.lung.findings import ChestFindings, LungNodule
from lesioncad.lung.review import ChestReview, NoduleReview
from lesioncad.report.chest.impression import sort_by_severity
from lesioncad.report.formatting import format_lengths_mm, format_quantity
from lesioncad.report.impression import format_change_status
from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.widgets.lesion_table import LOWER_BOUND_PREFIX


def buildTableRows(findings: ChestFindings, review: ChestReview, advice: ChestAdvice) -> dict[int, LesionRow]:
    """List reported nodules, rejected ones (which can be accepted again), and candidates that match a prior nodule.

    The nodule that decides the advice is first. The others keep their order, so that a decision moves no other row.
    """
    adviceByLabel = {noduleAdvice.label: noduleAdvice for noduleAdvice in advice.nodules}
    changes = (
        {change.match.label: format_change_status(change.status) for change in advice.follow_up.changes}
        if advice.follow_up
        else {}
    )
    hasImageNumbers = any(nodule.image_number is not None for nodule in findings.nodules)
    rows = {}
    decidingLabel = sort_by_severity(advice)[0].label if advice.nodules else None
    for nodule in sorted(findings.nodules, key=lambda nodule: nodule.label != decidingLabel):
        label = nodule.label
        noduleReview, noduleAdvice = review.get_lesion_review(label), adviceByLabel.get(label)
        if not (noduleAdvice or noduleReview.accepted is False or label in changes):
            continue
        cells: dict[str, str | None] = {
            _("No."): str(label),
            _("Status"): _formatStatus(nodule, noduleReview, isReported=bool(noduleAdvice)),
        }
        if advice.lung_rads:
            cells[_("Lung-RADS")] = noduleAdvice.lung_rads.code if noduleAdvice and noduleAdvice.lung_rads else None
        if advice.follow_up:
            cells[_("Change")] = changes.get(label)
        cells |= _formatMeasurementCells(nodule, noduleReview)
        if hasImageNumbers:
            cells[_("Image")] = format_quantity(nodule.image_number)
        centre_lps_mm = as_point(np.add(nodule.axes.long.start_lps_mm, nodule.axes.long.end_lps_mm) / 2)
        rows[label] = LesionRow(cells, centre_lps_mm, _buildRulers(nodule, noduleReview))
    return rows


def _formatStatus(nodule: LungNodule, noduleReview: NoduleReview, isReported: bool) -> str:
    if noduleReview.is_undecided(nodule):
        return str(_("to check") if isReported else _("not counted"))
    return str(_("rejected") if noduleReview.accepted is False else _("accepted"))


def _formatMeasurementCells(nodule: LungNodule, noduleReview: NoduleReview) -> dict[str, str | None]:
    prefix = LOWER_BOUND_PREFIX if nodule.possibly_truncated else ""
    return {
        _("Lobe"): _formatLocation(nodule, noduleReview),
        _("Axes (mm)"): prefix + format_lengths_mm(nodule.long_axis_mm, nodule.short_axis_mm).removesuffix(" mm"),
        _("Volume (mm³)"): f"{prefix}{format_quantity(nodule.volume_mm3)}",
        _("Density"): noduleReview.density or nodule.density,
    }


def _formatLocation(nodule: LungNodule, noduleReview: NoduleReview) -> str | None:
    """Return the lobe's abbreviation, or the side if the lobe is unknown."""
    abbreviations = {
        Lobe.RIGHT_UPPER: _("RUL"),
        Lobe.RIGHT_MIDDLE: _("RML"),
        Lobe.RIGHT_LOWER: _("RLL"),
        Lobe.LEFT_UPPER: _("LUL"),
        Lobe.LEFT_LOWER: _("LLL"),
    }
    return str(abbreviations[lobe]) if (lobe := noduleReview.resolve_lobe(nodule)) else nodule.side


def _buildRulers(nodule: LungNodule, noduleReview: NoduleReview) -> dict[str, Ruler]:
    name = SegmentType.LUNG_NODULE.format_segment_name(nodule.label)
    rulers = {name: nodule.axes.long, _("{name}, short axis").format(name=name): nodule.axes.short}
    isPartSolid = (noduleReview.density or nodule.density) is Density.PART_SOLID
    if nodule.solid_axes and isPartSolid and not noduleReview.solid_part_mm:
        rulers[_("{name}, solid part").format(name=name)] = nodule.solid_axes.long
    return rulers
