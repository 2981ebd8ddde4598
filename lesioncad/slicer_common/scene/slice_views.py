"""The content, position and window of the slice views."""

import slicer

from lesioncad.images.grid import Point
from lesioncad.slicer_common.scene.case_node import getOwnedNodes, iterateCaseNodes
from lesioncad.slicer_common.scene.volumes import MrmlNode, hasVoxels, swapRasAndLps

WINDOW_ATTRIBUTE = "LesionCAD.Window"
_HIDDEN_ATTRIBUTE = "LesionCAD.HiddenFor"


def getBackgroundVolume() -> MrmlNode:
    """Return the background volume of the red view."""
    logic = slicer.app.applicationLogic().GetSliceLogicByLayoutName("Red")
    return logic and slicer.mrmlScene.GetNodeByID(logic.GetSliceCompositeNode().GetBackgroundVolumeID() or "")


def showVolume(volumeNode: MrmlNode, fitToView: bool = True) -> None:
    if getBackgroundVolume() is not volumeNode:
        slicer.util.setSliceViewerLayers(background=volumeNode, fit=fitToView)


def setInitialWindowLevel(volumeNode: MrmlNode, width_hu: float, level_hu: float) -> None:
    """Apply a window once, so that the reader's adjustment is kept. A volume without negative values is not CT."""
    displayNode, windowText = volumeNode.GetDisplayNode(), f"{width_hu} {level_hu}"
    if not displayNode or not hasVoxels(volumeNode) or volumeNode.GetAttribute(WINDOW_ATTRIBUTE) == windowText:
        return
    if slicer.util.arrayFromVolume(volumeNode)[::4, ::8, ::8].min() < 0:
        volumeNode.SetAttribute(WINDOW_ATTRIBUTE, windowText)
        displayNode.SetAutoWindowLevel(False)
        displayNode.SetWindowLevel(width_hu, level_hu)


def copyWindowLevel(sourceNode: MrmlNode, targetNode: MrmlNode) -> None:
    sourceDisplay, targetDisplay = sourceNode.GetDisplayNode(), targetNode.GetDisplayNode()
    if sourceDisplay and targetDisplay:
        targetDisplay.SetAutoWindowLevel(False)
        targetDisplay.SetWindowLevel(sourceDisplay.GetWindow(), sourceDisplay.GetLevel())


def hideFindingsOfOtherVolumes(volumeNode: MrmlNode) -> None:
    """Hide every module's nodes for other volumes, once for each selection, so that the reader can show them again."""
    hiddenFor = volumeNode.GetID() if volumeNode else "none"
    for caseNode in iterateCaseNodes():
        isSelectedVolume = bool(volumeNode) and caseNode.GetNodeReference("Scan") is volumeNode
        for node in (owned for owned in getOwnedNodes(caseNode) if owned.IsA("vtkMRMLDisplayableNode")):
            if (
                not isSelectedVolume
                and node.GetDisplayVisibility()
                and node.GetAttribute(_HIDDEN_ATTRIBUTE) != hiddenFor
            ):
                node.SetAttribute(_HIDDEN_ATTRIBUTE, hiddenFor)
                node.SetDisplayVisibility(False)
            elif isSelectedVolume and node.GetAttribute(_HIDDEN_ATTRIBUTE):
                node.RemoveAttribute(_HIDDEN_ATTRIBUTE)
                node.SetDisplayVisibility(True)


def centreViewsOnPoint(point_lps_mm: Point) -> None:
    slicer.modules.markups.logic().JumpSlicesToLocation(*swapRasAndLps(point_lps_mm), True)


def scrollViewsToPoint(point_lps_mm: Point) -> None:
    """Scroll each view to the point's slice. The views are not panned, which would move the scan under the mouse."""
    slicer.modules.markups.logic().JumpSlicesToLocation(*swapRasAndLps(point_lps_mm), False)


def limitFieldOfView(width_mm: float) -> None:
    """Zoom in until each view's shorter side shows at most `width_mm`."""
    for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        fieldWidth_mm, fieldHeight_mm, depth_mm = node.GetFieldOfView()
        if (factor := width_mm / min(fieldWidth_mm, fieldHeight_mm)) < 1:
            node.SetFieldOfView(factor * fieldWidth_mm, factor * fieldHeight_mm, depth_mm)


def openSegmentEditor(segmentationNode: MrmlNode, volumeNode: MrmlNode, segmentID: str | None) -> None:
    """Open Segment Editor on a segment. Entered without its nodes set, it would open the scene's first segmentation."""
    widget = slicer.util.getModuleWidget("SegmentEditor")
    widget.selectParameterNode()
    widget.editor.setSegmentationNode(segmentationNode)
    widget.editor.setSourceVolumeNode(volumeNode)
    slicer.util.selectModule("SegmentEditor")
    if segmentID:
        widget.editor.setCurrentSegmentID(segmentID)
