"""A prompt for a box or a line. Slicer's markups handle only clicks, so this observes the press of a drag."""

from collections.abc import Callable
from typing import override

import numpy as np
import slicer
import vtk

from lesioncad.images.grid import Grid, Point
from lesioncad.slicer_common.scene.markups import MarkupsPrompt, PointsCallback, addTransientMarkups
from lesioncad.slicer_common.scene.volumes import swapRasAndLps

_MIN_DRAG_LENGTH_PX = 8
_OBSERVER_PRIORITY = 1.0  # Above that of Slicer's own observers.


class DragPrompt(MarkupsPrompt):
    """Two points, by a drag or by two clicks, with a rubber band between them."""

    def __init__(
        self,
        screenGrid: Grid,
        isBox: bool,
        onPointsPlaced: PointsCallback,
        onFinished: Callable[[], None],
    ) -> None:
        self._screenGrid, self._isBox, self._onDragFinished = screenGrid, isBox, onPointsPlaced
        self._anchor: Point | None = None
        self._rubberBand = addTransientMarkups("vtkMRMLMarkupsCurveNode")
        self._rubberBand.SetCurveTypeToLinear()
        self._rubberBand.SetLocked(True)
        self._rubberBand.GetDisplayNode().SetGlyphScale(1.0)
        self._rubberBand.GetDisplayNode().SetLineThickness(0.5)
        super().__init__("vtkMRMLMarkupsFiducialNode", 1, self._onPointPlaced, onFinished)
        self._node.GetDisplayNode().SetGlyphScale(1.0)
        self._observerTags.append(
            (self._node, self._node.AddObserver(self._node.PointModifiedEvent, self._onMouseMoved))
        )
        layout = slicer.app.layoutManager()
        for name in layout.sliceViewNames():
            interactor = layout.sliceWidget(name).sliceView().interactor()
            tag = interactor.AddObserver(vtk.vtkCommand.LeftButtonPressEvent, self._onButtonPressed, _OBSERVER_PRIORITY)
            self._observerTags.append((interactor, tag))

    @override
    def stopPlacing(self) -> None:
        super().stopPlacing()
        if slicer.mrmlScene.IsNodePresent(self._rubberBand):
            slicer.mrmlScene.RemoveNode(self._rubberBand)

    def _getPreviewPoint(self) -> Point | None:
        lastIndex = self._node.GetNumberOfControlPoints() - 1
        isPreview = (
            lastIndex >= 0 and self._node.GetNthControlPointPositionStatus(lastIndex) == self._node.PositionPreview
        )
        return swapRasAndLps(self._node.GetNthControlPointPositionWorld(lastIndex)) if isPreview else None

    def _onButtonPressed(self, *_event: object) -> None:
        self._anchor = self._anchor or self._getPreviewPoint()

    def _onMouseMoved(self, *_event: object) -> None:
        if self._anchor and (mouse := self._getPreviewPoint()):
            start, end = self._screenGrid.map_lps_to_kji([self._anchor, mouse])
            corners = [start, [*start[:2], end[2]], end, [*end[:2], start[2]], start] if self._isBox else [start, end]
            points_ras = np.array([swapRasAndLps(corner) for corner in self._screenGrid.map_kji_to_lps(corners)])
            slicer.util.updateMarkupsControlPointsFromArray(self._rubberBand, points_ras)

    def _onPointPlaced(self, points_lps_mm: list[Point]) -> None:
        start, end = self._anchor or points_lps_mm[0], points_lps_mm[0]
        self._anchor = start
        if np.linalg.norm(np.diff(self._screenGrid.map_lps_to_kji([start, end]), axis=0)) >= _MIN_DRAG_LENGTH_PX:
            self.stopPlacing()
            self._onDragFinished([start, end])
