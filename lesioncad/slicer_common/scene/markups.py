"""Markups nodes: rulers, and prompts that collect points in the views."""

from collections.abc import Callable, Mapping
from typing import Any

import qt
import slicer

from lesioncad.images.grid import Point
from lesioncad.images.ruler import Ruler
from lesioncad.slicer_common.scene.case_node import CaseNode, getOwnedNodes
from lesioncad.slicer_common.scene.volumes import MrmlNode, swapRasAndLps

type PointsCallback = Callable[[list[Point]], None]
"""Receives the placed points, in LPS millimetres."""

_RULER_ATTRIBUTE = "LesionCAD.Ruler"
_SAGITTAL_TOLERANCE_MM = 0.01


def getControlPointsLps(markupsNode: MrmlNode) -> list[Point]:
    """Return the world positions of the placed control points, without the preview point under the mouse."""
    indices = range(markupsNode.GetNumberOfControlPoints())
    placedIndices = [
        index for index in indices if markupsNode.GetNthControlPointPositionStatus(index) == markupsNode.PositionDefined
    ]
    return [swapRasAndLps(markupsNode.GetNthControlPointPositionWorld(index)) for index in placedIndices]


def getRulerName(node: MrmlNode) -> str:
    """Return the key with which `showRulers` created `node`, or "" for any other node."""
    return str(node.GetAttribute(_RULER_ATTRIBUTE) or "")


def showRulers(case: CaseNode[Any, Any], rulers: Mapping[str, Ruler]) -> None:
    """Update the case's line nodes to match `rulers`. They are locked, since dragging one changes no measurement."""
    for node in getOwnedNodes(case.node):
        if (name := getRulerName(node)) and name not in rulers:
            slicer.mrmlScene.RemoveNode(node)
    for name, ruler in rulers.items():
        node = case.getOrCreateNode(f"Ruler{name.encode().hex()}", "vtkMRMLMarkupsLineNode", name)
        if not getRulerName(node):
            node.SetAttribute(_RULER_ATTRIBUTE, name)
            node.SetLocked(True)
            displayNode = node.GetDisplayNode()
            displayNode.SetSelectedColor(1, 1, 1)
            displayNode.SetGlyphScale(1.0)
            displayNode.SetTextScale(2.6)
            displayNode.SetVisibility3D(False)
        if getControlPointsLps(node) != [ruler.start_lps_mm, ruler.end_lps_mm]:
            node.RemoveAllControlPoints()
            for end in (ruler.start_lps_mm, ruler.end_lps_mm):
                node.AddControlPointWorld(swapRasAndLps(end))


def setEndCaption(lineNode: MrmlNode, caption: str) -> None:
    """Caption the line's right end on screen. Slicer's own caption covers the lesion, and uses the user's units."""
    start_lps_mm, end_lps_mm = getControlPointsLps(lineNode)
    left_mm, posterior_mm = end_lps_mm[0] - start_lps_mm[0], end_lps_mm[1] - start_lps_mm[1]
    pointIndex = int((left_mm if abs(left_mm) > _SAGITTAL_TOLERANCE_MM else posterior_mm) >= 0)
    lineNode.GetDisplayNode().SetPropertiesLabelVisibility(False)
    lineNode.GetDisplayNode().SetPointLabelsVisibility(True)
    for index, label in ((pointIndex, caption), (1 - pointIndex, "")):
        if lineNode.GetNthControlPointLabel(index) != label:
            lineNode.SetNthControlPointLabel(index, label)


def startPlaceMode(markupsNode: MrmlNode, isPersistent: bool = False) -> None:
    """Enter place mode, so that clicks in a view add points to `markupsNode`."""
    selection = slicer.app.applicationLogic().GetSelectionNode()
    selection.SetReferenceActivePlaceNodeClassName(markupsNode.GetClassName())
    selection.SetActivePlaceNodeID(markupsNode.GetID())
    _getInteractionNode().SetPlaceModePersistence(isPersistent)
    _getInteractionNode().SetCurrentInteractionMode(slicer.vtkMRMLInteractionNode.Place)


def addTransientMarkups(className: str) -> MrmlNode:
    """Add a markups node that has no captions and is not saved with the scene."""
    node = slicer.mrmlScene.AddNewNodeByClass(className, " ")
    node.SetSaveWithScene(False)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(False)
    node.GetDisplayNode().SetPointLabelsVisibility(False)
    node.GetDisplayNode().SetPropertiesLabelVisibility(False)
    return node


class MarkupsPrompt:
    """Collects points in a transient markups node, and passes them to `onPointsPlaced`.

    With `pointCount` 1, each click is passed on until a right click. With None, a right click completes the curve.
    """

    def __init__(
        self,
        className: str,
        pointCount: int | None,
        onPointsPlaced: PointsCallback,
        onFinished: Callable[[], None],
    ) -> None:
        self._pointCount, self._onPointsPlaced, self._onFinished = pointCount, onPointsPlaced, onFinished
        self._node = addTransientMarkups(className)
        # In persistent mode Slicer adds another node after each finished shape, so only single points are persistent.
        startPlaceMode(self._node, isPersistent=pointCount == 1)
        self._observerTags = [
            (self._node, self._node.AddObserver(self._node.PointPositionDefinedEvent, self._scheduleProcessing)),
            (
                _getInteractionNode(),
                _getInteractionNode().AddObserver(
                    _getInteractionNode().InteractionModeChangedEvent, self._scheduleProcessing
                ),
            ),
        ]

    def stopPlacing(self) -> None:
        if not self._observerTags:
            return
        for observed, tag in self._observerTags:
            observed.RemoveObserver(tag)
        self._observerTags = []
        if self._isPlacing():
            _getInteractionNode().SetPlaceModePersistence(False)
            _getInteractionNode().SetCurrentInteractionMode(slicer.vtkMRMLInteractionNode.ViewTransform)
        if slicer.mrmlScene.IsNodePresent(self._node):
            slicer.mrmlScene.RemoveNode(self._node)
        self._onFinished()

    def _isPlacing(self) -> bool:
        isActive = slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID() == self._node.GetID()
        return bool(
            isActive and _getInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
        )

    def _scheduleProcessing(self, *_event: object) -> None:
        """Defer the processing, because Slicer's widget is still using the node during the event."""
        qt.QTimer.singleShot(0, self._processPlacedPoints)

    def _processPlacedPoints(self) -> None:
        if not self._observerTags:
            return
        points = getControlPointsLps(self._node)
        if self._pointCount == 1:
            for index, point in enumerate(points):
                # Hidden and not removed, because Slicer's widget identifies the point under the mouse by its index.
                if self._node.GetNthControlPointVisibility(index):
                    self._node.SetNthControlPointVisibility(index, False)
                    self._onPointsPlaced([point])
        if not self._isPlacing():
            self.stopPlacing()
            if self._pointCount != 1 and len(points) >= (self._pointCount or 3):
                self._onPointsPlaced(points)


def _getInteractionNode() -> MrmlNode:
    return slicer.app.applicationLogic().GetInteractionNode()
