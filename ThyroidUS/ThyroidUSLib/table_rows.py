"""The rows of the nodule table, with their rulers. Sizes come from the advice, never from the node's spacing."""

from collections.abc import Sequence

from slicer.i18n import tr as _

from lesioncad.images.grid import Grid
from lesioncad.images.ruler import Ruler
from lesioncad.report.formatting import format_lengths_mm, format_probability, format_quantity, join_nonempty
from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.widgets.lesion_table import LOWER_BOUND_PREFIX
from lesioncad.thyroid.advice import ThyroidAdvice, ThyroidNoduleAdvice
from lesioncad.thyroid.findings import Chord, ThyroidNodule
from lesioncad.thyroid.measurement.size import ViewMeasurements
from lesioncad.thyroid.review import NoduleReview, Review
from ThyroidUSLib.scene import contour_editor, exam, frames
from ThyroidUSLib.scene.calibration import getEffectiveCalibration
from ThyroidUSLib.scene.exam import ThyroidCase


def buildTableRows(
    case: ThyroidCase, nodules: Sequence[ThyroidNodule], review: Review, advice: ThyroidAdvice
) -> dict[int, LesionRow]:
    """List the segments of the whole exam. Only those in `case` have rulers."""
    examCases, rows = exam.getExamCases(case), {}
    grids = {examCase: frames.getScreenGrid(examCase.volumeNode) for examCase in examCases}
    owners = {nodule.label: examCase for examCase in examCases for nodule in examCase.findings.nodules}
    for nodule in nodules:
        if noduleAdvice := advice.get_nodule_advice(nodule.label):
            owner, view = owners[nodule.label], noduleAdvice.get_view(nodule.label)
            cells = _formatCells(nodule, noduleAdvice, view)
            if any(grid.shape_kji[0] > 1 for grid in grids.values()):
                cells[_("Frame")] = str(nodule.frame)
            if len(examCases) > 1:
                cells[_("Image")] = owner.volumeNode.GetName()
            name, viewReview = noduleAdvice.get_view_name(nodule.label), review.get_lesion_review(nodule.label)
            rulers = _buildRulers(case, grids[case], nodule, view, name, viewReview) if owner == case else {}
            rows[nodule.label] = LesionRow(
                cells, frames.mapPixelToWorld(grids[owner], nodule.frame, nodule.centre_xy), rulers
            )
    return rows


def _formatCells(nodule: ThyroidNodule, advice: ThyroidNoduleAdvice, view: ViewMeasurements) -> dict[str, str | None]:
    axes = _("{long} x {short} pixels").format(
        long=format_quantity(view.long_axis_px), short=format_quantity(view.short_axis_px)
    )
    if view.long_axis_mm and view.short_axis_mm:
        axes = format_lengths_mm(view.long_axis_mm, view.short_axis_mm)
    level = advice.level_text.partition(" (")[0]
    return {
        _("Name"): advice.get_view_name(nodule.label),
        _("This view"): LOWER_BOUND_PREFIX + axes if view.possibly_truncated else axes,
        _("Plane"): view.plane,
        _("TI-RADS"): level
        if advice.label == nodule.label
        else _("see {name}").format(name=advice.get_view_name(advice.label)),
        _("Classifier"): format_probability(nodule.suspicion_probability),
    }


def _buildRulers(
    case: ThyroidCase, grid: Grid, nodule: ThyroidNodule, view: ViewMeasurements, name: str, review: NoduleReview
) -> dict[str, Ruler]:
    def createRuler(frameIndex: int, chord: Chord) -> Ruler:
        left_xy, right_xy = sorted((chord.start_xy, chord.end_xy))  # The caption starts at the right end.
        return Ruler(
            frames.mapPixelToWorld(grid, frameIndex, left_xy), frames.mapPixelToWorld(grid, frameIndex, right_xy)
        )

    rulers, calibration = {}, getEffectiveCalibration(case, nodule.label)
    if contour_editor.getContourLabel(case) != nodule.label:  # It would obscure the control points.
        for caption, chord in ((name, review.long_axis or nodule.long_axis), (f"{name}, short", review.short_axis)):
            if chord:
                length_mm = view.pixel_width_mm and view.pixel_width_mm * chord.compute_length_px(nodule.pixel_aspect)
                text = join_nonempty(caption, format_quantity(length_mm, "mm", 1), separator=": ")
                rulers[text] = createRuler(nodule.frame, chord)
    if calibration.line:
        lineCaption = f"{calibration.line_mm:g} mm" if calibration.line_mm else _("Scale")
        rulers[lineCaption] = createRuler(calibration.frame, calibration.line)
    return rulers
