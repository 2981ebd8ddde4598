"""The controls of the anatomy and of the planned resection."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from lesioncad.guidelines.brisbane import SEGMENT_NUMBERS, Operation
from lesioncad.guidelines.liver_volume import Parenchyma
from lesioncad.images.grid import Point
from lesioncad.liver.review import Plan, Wedge
from lesioncad.report.liver import panel_text
from lesioncad.slicer_common.widgets.controls import (
    CheckBoxControl,
    SpinBoxControl,
    createEnumControl,
    setDisabledReason,
    showLines,
)
from LiverSegLib import resection_plane
from LiverSegLib.anatomy_nodes import AnatomyRole
from LiverSegLib.drag_handles import DragHandles
from LiverSegLib.logic import LiverCase

if TYPE_CHECKING:
    from LiverSegLib.widget import LiverSegWidget, LiverView


class PlanningSection:
    def __init__(self, panel: "LiverSegWidget") -> None:
        self._panel, self._logic = panel, panel.logic
        self._segmentBoxes = {number: getattr(panel.ui, f"segmentBox{number}") for number in SEGMENT_NUMBERS}
        self.landmarkHandles = DragHandles("vtkMRMLMarkupsFiducialNode", self._onLandmarkDragged)
        self._connectAnatomyWidgets()
        self._connectPlanWidgets()

    def updateWidgets(self, view: "LiverView | None") -> None:
        ui = self._panel.ui
        showsLandmarks = view and view.isUpToDate and self._panel.isEntered and _areSegmentsShown(view)
        landmarks = self._logic.getLandmarks(view.case) if view and showsLandmarks else []
        self.landmarkHandles.showPoints([(_(str(boundary)), point_lps_mm) for boundary, point_lps_mm in landmarks])
        if not view:
            return
        review, hasSegments = self._logic.getReview(view.case), bool(view.findings.liver.segment_volumes_ml)
        showLines(ui.segmentsLabel, *panel_text.format_segment_summary(view.findings, review))
        remnant = self._logic.computeRemnant(view.case)
        showLines(ui.resectionLabel, *panel_text.format_resection_summary(remnant, view.findings, review))
        for widget in (ui.showSegmentsBox, ui.segmentsConfirmedBox, ui.operationBox, *self._segmentBoxes.values()):
            setDisabledReason(
                widget, None if hasSegments else _("Couinaud segments need an analysis of a whole liver.")
            )
        hasVeins = view.case.getOwnedNode(AnatomyRole.VEINS)
        setDisabledReason(ui.veinsButton, _("The veins are segmented.") if hasVeins else None)
        setDisabledReason(ui.wedgeSpin, view.noSelectionReason)
        for button in (ui.flipButton, ui.removePlaneButton, ui.addPlaneButton):
            setDisabledReason(button, None if review.cut else _("Place a plane first."))
        setDisabledReason(ui.clearPlanButton, _("There is no plan.") if review.complete_plan.is_empty else None)

    def _connectAnatomyWidgets(self) -> None:
        ui, actions, bindings = self._panel.ui, self._panel.actions, self._panel.bindings
        bindings.bindControl(CheckBoxControl(ui.showSegmentsBox), _areSegmentsShown, _showSegments)
        bindings.bindReviewField(CheckBoxControl(ui.segmentsConfirmedBox), lambda review: review.segments_confirmed)
        actions.connectCaseButton(
            ui.veinsButton, lambda case: actions.startJob(self._logic.segmentVeins(case), _("Segmenting the veins"))
        )

    def _connectPlanWidgets(self) -> None:
        ui, actions, bindings = self._panel.ui, self._panel.actions, self._panel.bindings
        bindings.bindControl(
            createEnumControl(ui.operationBox, Operation, _("None")), _getOperation, self._setOperation
        )
        for number, checkBox in self._segmentBoxes.items():
            bindings.bindControl(
                CheckBoxControl(checkBox), partial(_isSegmentRemoved, number), partial(self._setSegmentRemoved, number)
            )
        bindings.bindLesionControl(SpinBoxControl(ui.wedgeSpin), _getWedgeMarginMm, self._setWedgeMarginMm)
        self._panel.prompts.connectPointButton(ui.planeButton, partial(self._placePlane, isAdditional=False))
        self._panel.prompts.connectPointButton(ui.addPlaneButton, partial(self._placePlane, isAdditional=True))
        actions.connectCaseButton(ui.flipButton, resection_plane.flipResectionPlane)
        actions.connectCaseButton(ui.removePlaneButton, resection_plane.removeLastPlane)
        actions.connectCaseButton(ui.clearPlanButton, lambda case: self._logic.setPlan(case, Plan()))
        bindings.bindReviewField(SpinBoxControl(ui.heightSpin), lambda review: review.height_cm)
        bindings.bindReviewField(SpinBoxControl(ui.weightSpin), lambda review: review.weight_kg)
        bindings.bindReviewField(createEnumControl(ui.parenchymaBox, Parenchyma), lambda review: review.parenchyma)

    def _setOperation(self, case: LiverCase, operation: Operation | None) -> None:
        plan = replace(case.review.plan, operations=(operation,) if operation else (), segments=())
        self._logic.changeReview(case, plan=plan)

    def _setSegmentRemoved(self, number: int, case: LiverCase, isRemoved: bool) -> None:
        others = case.review.plan.removed_segments - {number}
        segments = tuple(sorted(others | {number} if isRemoved else others))
        self._logic.changeReview(case, plan=replace(case.review.plan, operations=(), segments=segments))

    def _setWedgeMarginMm(self, case: LiverCase, label: int, margin_mm: float | None) -> None:
        others = tuple(wedge for wedge in case.review.plan.wedges if wedge.label != label)
        wedges = others if margin_mm is None else (*others, Wedge(label, margin_mm))
        self._logic.changeReview(case, plan=replace(case.review.plan, wedges=wedges))

    def _placePlane(self, points_lps_mm: list[Point], isAdditional: bool) -> None:
        self._panel.prompts.stopPrompt()
        if case := self._panel.case:
            resection_plane.placeResectionPlane(case, points_lps_mm[0], isAdditional)

    def _onLandmarkDragged(self, index: int, points_lps_mm: list[Point]) -> None:
        if case := self._panel.case:
            boundaries = [boundary for boundary, _point in self._logic.getLandmarks(case)]
            points = [
                point
                for boundary, point in zip(boundaries, points_lps_mm, strict=True)
                if boundary is boundaries[index]
            ]
            self._panel.actions.showMessage(None)
            self._panel.actions.startJob(self._logic.moveBoundary(case, boundaries[index], points), _("Correcting"))


def _areSegmentsShown(view: "LiverView") -> bool:
    node = view.case.getOwnedNode(AnatomyRole.COUINAUD)
    return bool(node and node.GetDisplayVisibility())


def _showSegments(case: LiverCase, isShown: bool) -> None:
    if node := case.getOwnedNode(AnatomyRole.COUINAUD):
        node.SetDisplayVisibility(isShown)


def _getOperation(view: "LiverView") -> Operation | None:
    segments = view.review.plan.removed_segments - {1}
    return next((operation for operation in Operation if operation.segments == segments), None)


def _isSegmentRemoved(number: int, view: "LiverView") -> bool:
    return number in view.review.plan.removed_segments


def _getWedgeMarginMm(view: "LiverView") -> float | None:
    return next((wedge.margin_mm for wedge in view.review.plan.wedges if wedge.label == view.selectedLabel), None)
