"""The steps of "Use this segmentation" that the CT modules share."""

from typing import Any

from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.slicer_common.logic.base import LesionLogic
from lesioncad.slicer_common.scene import segmentations
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.worker.segmentation_data import ImportedLayers


def getImportedLayers(
    logic: LesionLogic[Any, Any, Any], volumeNode: MrmlNode, segmentationNode: MrmlNode
) -> ImportedLayers:
    """Return the visible segments as a task argument."""
    if (case := logic.getCase(volumeNode)) and case.segmentationNode is segmentationNode:
        raise InputError(_("That is this module's own segmentation. Choose one from another tool."))
    segmentation, displayNode = segmentationNode.GetSegmentation(), segmentationNode.GetDisplayNode()
    segmentIDs = {
        number: segmentID
        for number, segmentID in enumerate(segmentation.GetSegmentIDs(), 1)
        if not displayNode or displayNode.GetSegmentVisibility(segmentID)
    }
    names = {number: str(segmentation.GetSegment(segmentID).GetName()) for number, segmentID in segmentIDs.items()}
    return ImportedLayers(segmentations.getLabelMapLayers(segmentationNode, segmentIDs), names)


def recordImport(case: CaseNode[Any, Any], segmentationNode: MrmlNode, editLog: tuple[str, ...]) -> None:
    """Store the report's sentences on the import, and hide the source, which would cover the case's segments."""
    case.writeParameter("Import", {"editLog": editLog})
    segmentationNode.SetDisplayVisibility(False)


def readImportLog(case: CaseNode[Any, Any]) -> tuple[str, ...]:
    return case.readParameter("Import", dict[str, tuple[str, ...]]).get("editLog", ())
