"""Static multi-frame copies of sequences. They are analysed instead of the proxy volume, whose pixels change."""

from collections.abc import Hashable

import slicer
import vtk
from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.images.limits import validate_voxel_count
from lesioncad.slicer_common.job_queue import yieldToEventLoop
from lesioncad.slicer_common.scene import volumes
from lesioncad.slicer_common.scene.volumes import MrmlNode, getSequenceBrowser

_PROXY_ROLE = "LesionCAD.Proxy"
_FIRST_ITEM_ATTRIBUTE = "LesionCAD.FirstItem"
_UIDS_ATTRIBUTE = "DICOM.instanceUIDs"
_FRAMES_BETWEEN_REDRAWS = 50


def getProxyNode(volumeNode: MrmlNode) -> MrmlNode:
    """Return `volumeNode` if it is a proxy, the proxy that it was copied from, or None."""
    return volumeNode and (volumeNode if getSequenceBrowser(volumeNode) else volumeNode.GetNodeReference(_PROXY_ROLE))


def findStaticCopy(proxyNode: MrmlNode) -> tuple[MrmlNode, int]:
    """Return the copy that contains the proxy's current item, or None, and that item's frame index."""
    itemIndex = _getItemIndex(proxyNode)
    for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        if node.GetNodeReference(_PROXY_ROLE) is proxyNode:
            frame = itemIndex - int(node.GetAttribute(_FIRST_ITEM_ATTRIBUTE))
            if 0 <= frame < node.GetImageData().GetDimensions()[2]:
                return node, frame
    return None, 0


def selectSequenceItem(volumeNode: MrmlNode, frameIndex: int) -> None:
    """Select the sequence item for a frame of a copy, so that playback continues from it."""
    if browser := getSequenceBrowser(proxy := volumeNode.GetNodeReference(_PROXY_ROLE)):
        indexValue = browser.GetSequenceNode(proxy).GetNthIndexValue(
            int(volumeNode.GetAttribute(_FIRST_ITEM_ATTRIBUTE)) + frameIndex
        )
        if (itemIndex := browser.GetMasterSequenceNode().GetItemNumberFromIndexValue(indexValue)) >= 0:
            browser.SetSelectedItemNumber(itemIndex)


async def getStaticVolume(volumeNode: MrmlNode, frameIndex: int) -> tuple[MrmlNode, int]:
    """Return a proxy's static copy and current frame index, creating the copy if needed; else return the arguments."""
    if not getSequenceBrowser(volumeNode):
        return volumeNode, frameIndex
    if volumes.getLocalGrid(volumeNode).shape_kji[0] > 1:
        raise InputError(_("This is a sequence of 3D volumes. Copy one of them, and analyse the copy."))
    if (existingCopy := findStaticCopy(volumeNode))[0]:
        return existingCopy
    sequence, itemIndex = getSequenceBrowser(volumeNode).GetSequenceNode(volumeNode), _getItemIndex(volumeNode)
    itemIndices = _findCompatibleItems(sequence, itemIndex)
    frames = [sequence.GetNthDataNode(index) for index in itemIndices]
    image = await _stackFrames(frames)
    copyNode = slicer.mrmlScene.AddNewNodeByClass(volumeNode.GetClassName())
    copyNode.SetName(slicer.mrmlScene.GenerateUniqueName(f"{sequence.GetName()} (outlined)"))
    copyNode.CopyOrientation(frames[0])
    copyNode.SetAndObserveImageData(image)
    copyNode.SetVoxelVectorType(volumeNode.GetVoxelVectorType())
    copyNode.CreateDefaultDisplayNodes()
    copyNode.SetAttribute(
        _UIDS_ATTRIBUTE, frames[0].GetAttribute(_UIDS_ATTRIBUTE) or volumeNode.GetAttribute(_UIDS_ATTRIBUTE)
    )
    copyNode.SetAttribute(_FIRST_ITEM_ATTRIBUTE, str(itemIndices.start))
    copyNode.SetNodeReferenceID(_PROXY_ROLE, volumeNode.GetID())
    volumes.addToSameStudy(copyNode, volumeNode)
    return copyNode, itemIndex - itemIndices.start


def _getItemIndex(proxy: MrmlNode) -> int:
    """Return the index in the proxy's own sequence, whose items may differ from the master sequence's."""
    sequence = getSequenceBrowser(proxy).GetSequenceNode(proxy)
    return int(sequence.GetItemNumberFromIndexValue(volumes.getSequenceIndexValue(proxy), False))


def _findCompatibleItems(sequence: MrmlNode, itemIndex: int) -> range:
    """Return the range of items around `itemIndex` that share its file and geometry, and so its calibration."""

    def getCompatibilityKey(index: int) -> Hashable:
        node = sequence.GetNthDataNode(index)
        if not volumes.hasVoxels(node):
            return None
        grid, image = volumes.getLocalGrid(node), node.GetImageData()
        pixelType = image.GetScalarType(), image.GetNumberOfScalarComponents()
        return node.GetAttribute(_UIDS_ATTRIBUTE), grid.shape_kji, grid.ijk_to_lps.tobytes(), pixelType

    expectedKey, itemCount = getCompatibilityKey(itemIndex), sequence.GetNumberOfDataNodes()
    first = next((index + 1 for index in range(itemIndex, -1, -1) if getCompatibilityKey(index) != expectedKey), 0)
    return range(
        first,
        next((index for index in range(itemIndex, itemCount) if getCompatibilityKey(index) != expectedKey), itemCount),
    )


async def _stackFrames(frames: list[MrmlNode]) -> MrmlNode:
    first = frames[0].GetImageData()
    columns, rows, _depth = first.GetDimensions()
    validate_voxel_count((len(frames), rows, columns), _("The sequence"))
    image = vtk.vtkImageData()
    image.SetDimensions(columns, rows, len(frames))
    image.AllocateScalars(first.GetScalarType(), first.GetNumberOfScalarComponents())
    for index, frame in enumerate(frames):
        pixels = frame.GetImageData().GetPointData().GetScalars()
        image.GetPointData().GetScalars().InsertTuples(index * rows * columns, rows * columns, 0, pixels)
        if index % _FRAMES_BETWEEN_REDRAWS == 0:
            await yieldToEventLoop()
    return image
