"""The segmentation nodes of the Couinaud segments, the veins and the plan."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from lesioncad.images.grid import Grid
from lesioncad.images.terminology import AnatomySegment
from lesioncad.images.volume import Mask
from lesioncad.liver.anatomy.labels import COUINAUD_SEGMENTS, PLAN_SEGMENTS, VEIN_SEGMENTS
from lesioncad.slicer_common.scene import segmentations
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.worker.segmentation_data import SegmentationData
from lesioncad.worker.volume_data import VolumeData


class AnatomyRole(StrEnum):
    COUINAUD = "Couinaud"
    VEINS = "Veins"
    PLAN = "Plan"


@dataclass(frozen=True)
class _Style:
    segments: Mapping[int, AnatomySegment]
    fillOpacity: float
    opacity3D: float
    """0 creates no surfaces."""


_STYLES = {
    AnatomyRole.COUINAUD: _Style(COUINAUD_SEGMENTS, 0.15, 0),
    AnatomyRole.VEINS: _Style(VEIN_SEGMENTS, 0.4, 1),
    AnatomyRole.PLAN: _Style(PLAN_SEGMENTS, 0.2, 0.45),
}


def writeAnatomy(
    case: CaseNode[Any, Any], role: AnatomyRole, scan: VolumeData, masks: Mapping[int, Mask], grid: Grid | None = None
) -> None:
    """Replace the segments of the node in `role`. `masks` lie on `grid`, which is by default the scan's."""
    style, node = _STYLES[role], case.getOwnedNode(role)
    if not node:
        node = case.getOrCreateNode(role, "vtkMRMLSegmentationNode", f"{case.name} {role}")
        segmentations.attachToVolume(node, case.volumeNode, scan)
        node.GetDisplayNode().SetOpacity2DFill(style.fillOpacity)
        node.GetDisplayNode().SetOpacity3D(style.opacity3D or 1)
        node.SetDisplayVisibility(role is not AnatomyRole.COUINAUD)  # Eight colours would hide a missed lesion.
    for label, segment in style.segments.items():
        if label in masks:
            segmentations.writeSegment(node, scan, label, segment, masks[label], grid)
        else:
            segmentations.removeSegment(node, label)
    if style.opacity3D:
        node.CreateClosedSurfaceRepresentation()


def readAnatomy(case: CaseNode[Any, Any], role: AnatomyRole, scan: VolumeData) -> SegmentationData | None:
    """Return the node's segments as an argument for a worker task, or None if there is no such node."""
    node = case.getOwnedNode(role)
    return segmentations.getSegmentationData(node, scan) if node else None


def getAnatomyModificationKey(case: CaseNode[Any, Any]) -> Hashable:
    nodes = (case.getOwnedNode(role) for role in (AnatomyRole.COUINAUD, AnatomyRole.VEINS))
    return tuple(node and segmentations.getSegmentationModificationKey(node) for node in nodes)
