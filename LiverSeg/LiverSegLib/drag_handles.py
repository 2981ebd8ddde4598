"""Temporary markups whose points the reader drags."""

import math
from collections.abc import Callable, Sequence

import qt
import slicer

from lesioncad.images.grid import Point
from lesioncad.slicer_common.scene.markups import addTransientMarkups, getControlPointsLps
from lesioncad.slicer_common.scene.volumes import MrmlNode, swapRasAndLps

type LabelledPoints = Sequence[tuple[str, Point]]

_TOLERANCE_MM = 0.01


class DragHandles:
    """Calls `onDragged` with the index of the moved point and all points, when a drag ends."""

    def __init__(self, className: str, onDragged: Callable[[int, list[Point]], None]) -> None:
        self._className, self._onDragged = className, onDragged
        self._points: LabelledPoints = ()
        self.node: MrmlNode = None

    def showPoints(self, points: LabelledPoints) -> None:
        """Show `points`, or nothing if there are none. Unchanged points are left alone, so that a drag continues."""
        isPresent = bool(self.node and slicer.mrmlScene.IsNodePresent(self.node))
        if list(points) == list(self._points) and isPresent == bool(points):
            return
        if isPresent:
            slicer.mrmlScene.RemoveNode(self.node)
        self._points, self.node = points, None
        if points:
            self.node = addTransientMarkups(self._className)
            self.node.GetDisplayNode().SetSelectedColor(1, 0.6, 0)
            self.node.GetDisplayNode().SetPointLabelsVisibility(True)
            self.node.GetDisplayNode().SetSliceProjection(True)
            for label, point_lps_mm in points:
                self.node.SetNthControlPointLabel(self.node.AddControlPointWorld(swapRasAndLps(point_lps_mm)), label)
            self.node.SetFixedNumberOfControlPoints(True)
            # Deferred, because Slicer's widget is still using the node during the event.
            self.node.AddObserver(self.node.PointEndInteractionEvent, lambda *_: qt.QTimer.singleShot(0, self._endDrag))

    def _endDrag(self) -> None:
        points = getControlPointsLps(self.node) if self.node else []
        shifts_mm = [math.dist(new, old) for new, (_, old) in zip(points, self._points, strict=False)]
        if points and max(shifts_mm) > _TOLERANCE_MM:
            self._points = ()  # The next `showPoints` moves the point back if the change is rejected.
            self._onDragged(shifts_mm.index(max(shifts_mm)), points)
