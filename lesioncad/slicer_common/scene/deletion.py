"""Removing a volume's findings from the scene when the volume is deleted."""

from functools import cache

import qt
import slicer
import vtk

from lesioncad.slicer_common.scene import segmentations
from lesioncad.slicer_common.scene.case_node import getOwnedNodes, iterateCaseNodes
from lesioncad.slicer_common.scene.volumes import MrmlNode

PRIOR_DELETED_KEY = "PriorDeleted"
"""A case node's parameter, set from the deletion of its prior volume until its next update."""


@cache
def observeVolumeDeletion() -> None:
    """Add one observer for all modules. It works whether or not a panel has been opened."""

    @vtk.calldata_type(vtk.VTK_OBJECT)  # type: ignore[untyped-decorator]
    def onNodeAboutToBeRemoved(scene: MrmlNode, _event: str, node: MrmlNode) -> None:
        if node.IsA("vtkMRMLVolumeNode") and not scene.IsClosing():
            _onVolumeDeleted(node)

    slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.NodeAboutToBeRemovedEvent, onNodeAboutToBeRemoved)


def _onVolumeDeleted(volumeNode: MrmlNode) -> None:
    for caseNode in iterateCaseNodes():
        if caseNode.GetNodeReference("Prior") is volumeNode:
            caseNode.SetParameter(PRIOR_DELETED_KEY, "true")
    if orphanedCaseNodes := [node for node in iterateCaseNodes() if node.GetNodeReference("Scan") is volumeNode]:
        # Deferred, because the caller may be iterating over a study's nodes to delete these too.
        qt.QTimer.singleShot(0, lambda: _removeCases(orphanedCaseNodes))


def _removeCases(orphanedCaseNodes: list[MrmlNode]) -> None:
    """Remove the cases and their nodes. A segmentation with other segments loses only its lesion segments."""
    scene = slicer.mrmlScene
    for caseNode in filter(scene.IsNodePresent, orphanedCaseNodes):
        for node in getOwnedNodes(caseNode):
            if node.IsA("vtkMRMLSegmentationNode") and segmentations.countOtherSegments(node):
                for label in segmentations.getSegmentLabels(node):
                    segmentations.removeSegment(node, label)
            else:
                scene.RemoveNode(node)
        scene.RemoveNode(caseNode)
