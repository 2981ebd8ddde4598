"""Keeps a case's segments aligned with its volume when the volume's geometry or transform changes."""

import itertools
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, Grid
from lesioncad.slicer_common.scene import segmentations, volumes
from lesioncad.slicer_common.scene.case_node import CaseNode, getOwnedNodes
from lesioncad.slicer_common.scene.volumes import MrmlNode

_POSITION_TOLERANCE_MM = 0.01
_POSITION_TOLERANCE_VOXELS = 0.1


def recordVolumeGeometry(case: CaseNode[Any, Any]) -> None:
    """Store the volume's current shape and position in the case's state."""
    local, world = volumes.getProbePointsLps(case.volumeNode)
    case.updateState(
        shape_kji=volumes.getLocalGrid(case.volumeNode).shape_kji,
        local_probes_mm=local.tolist(),
        world_probes_mm=world.tolist(),
        sequence_item=volumes.getSequenceIndexValue(case.volumeNode),
    )


def followVolumeTransform(case: CaseNode[Any, Any]) -> None:
    """Apply the volume's new or hardened transform to the segments, or raise `InputError` if that is impossible."""
    _validateSequenceItem(case)
    if hasGeometryMismatch(case):
        message = _(
            "The spacing, origin or orientation of {name} was changed after it was outlined. "
            "Restore it, or delete its segmentation and start again."
        )
        raise InputError(message.format(name=case.volumeNode.GetName()))
    isLocalUnchanged, isWorldUnchanged = _compareWithRecordedGeometry(case)
    if not isLocalUnchanged:
        _hardenDependentNodes(case)
    elif not isWorldUnchanged:
        if case.state.warped:
            raise InputError(_("The volume's non-linear transform has changed. Restore it, or outline again."))
        for node in _getDependentNodes(case):
            node.SetAndObserveTransformNodeID(case.volumeNode.GetTransformNodeID())
    if not (isLocalUnchanged and isWorldUnchanged):
        recordVolumeGeometry(case)


def hasGeometryMismatch(case: CaseNode[Any, Any]) -> bool:
    """Return whether the voxels were moved relative to the segments. Resampling does not move the anatomy."""
    if _compareWithRecordedGeometry(case)[0] or _wasResampled(case):
        return False
    volumeGrid = volumes.getWorldGrid(case.volumeNode)
    segmentationGrid = segmentations.getWorldReferenceGeometry(case.segmentationNode)
    if not (volumeGrid and segmentationGrid):
        return True
    corners_kji = volumeGrid.map_lps_to_kji(segmentationGrid.map_kji_to_lps(_getOuterCornersKji(segmentationGrid)))
    return not np.allclose(corners_kji, _getOuterCornersKji(volumeGrid), rtol=0, atol=_POSITION_TOLERANCE_VOXELS)


def _validateSequenceItem(case: CaseNode[Any, Any]) -> None:
    """Reject a sequence's proxy that shows another item than the analysed one."""
    analysedItem = case.state.sequence_item
    if analysedItem is not None and volumes.getSequenceIndexValue(case.volumeNode) not in (None, analysedItem):
        message = _("The outlines are those of the sequence's item at {item}. Go back to it, or analyse this one.")
        raise InputError(message.format(item=analysedItem))


def _hardenDependentNodes(case: CaseNode[Any, Any]) -> None:
    """Harden the transform that the volume no longer has, so that changing or deleting it moves no segment."""
    resampled, parent = _wasResampled(case), case.volumeNode.GetParentTransformNode()
    if not parent:
        for node in _getDependentNodes(case):
            node.HardenTransform()
        case.updateState(warped=False)
    if resampled and case.segmentationNode.GetParentTransformNode() is parent:
        segmentations.setReferenceGeometry(case.segmentationNode, volumes.getLocalGrid(case.volumeNode))


def _compareWithRecordedGeometry(case: CaseNode[Any, Any]) -> tuple[bool, bool]:
    """Return whether the voxel positions are unchanged in local coordinates, and in world coordinates."""
    state, (local, world) = case.state, volumes.getProbePointsLps(case.volumeNode)
    return (
        np.allclose(local, state.local_probes_mm, rtol=0, atol=_POSITION_TOLERANCE_MM),
        np.allclose(world, state.world_probes_mm, rtol=0, atol=_POSITION_TOLERANCE_MM),
    )


def _wasResampled(case: CaseNode[Any, Any]) -> bool:
    """Return whether the volume was resampled, for example by a crop or by hardening a non-linear transform."""
    wasWarped = case.state.warped or volumes.getLinearTransformToWorld(case.segmentationNode) is None
    hardened = wasWarped and volumes.getLinearTransformToWorld(case.volumeNode) is not None
    return hardened or volumes.getLocalGrid(case.volumeNode).shape_kji != case.state.shape_kji


def _getDependentNodes(case: CaseNode[Any, Any]) -> list[MrmlNode]:
    """Return the segmentations and the reader's markups. Rulers are rebuilt from the findings instead."""
    return [
        node
        for node in getOwnedNodes(case.node)
        if node.IsA("vtkMRMLSegmentationNode") or (node.IsA("vtkMRMLMarkupsNode") and not node.GetLocked())
    ]


def _getOuterCornersKji(grid: Grid) -> FloatArray:
    """Return the grid's outer corners, which do not move when a segmentation is oversampled."""
    return np.array(list(itertools.product(*((-0.5, size - 0.5) for size in grid.shape_kji))))
