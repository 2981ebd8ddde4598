"""Conversion between volume nodes, in Slicer's RAS coordinates, and LesionCAD's volumes, in LPS."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _
from vtk.util import numpy_support

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, Grid, Point, as_point
from lesioncad.images.limits import validate_voxel_count
from lesioncad.images.overrides import apply_overrides
from lesioncad.images.study import PatientAxis, ScanOverrides
from lesioncad.images.volume import Volume
from lesioncad.slicer_common.job_queue import yieldToEventLoop
from lesioncad.worker.volume_data import VolumeData

type MrmlNode = Any
"""An MRML node; Slicer ships no type information."""

RAS_LPS_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Converts RAS to LPS, and LPS to RAS."""
SITUS_INVERSUS, SKIP_CHECKS = "situs-inversus", "skip"
"""The values of `setScanChecks`, besides the empty default."""
_SCAN_CHECKS_ATTRIBUTE = "LesionCAD.ScanChecks"
_WARP_SAMPLES_IN_PLANE = 33


def swapRasAndLps(point: ArrayLike) -> Point:
    return as_point(np.multiply(point, RAS_LPS_FLIP.diagonal()[:3]))


def addVolumeNode(volume: Volume, name: str) -> MrmlNode:
    name = slicer.mrmlScene.GenerateUniqueName(name)
    return slicer.util.addVolumeFromArray(volume.voxels_kji, RAS_LPS_FLIP @ volume.ijk_to_lps, name)


def addToSameStudy(node: MrmlNode, volumeNode: MrmlNode) -> None:
    """Add `node` to the subject hierarchy, in the study of `volumeNode`."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(volumeNode):
        hierarchy.CreateItem(hierarchy.GetItemParent(item), node)


def fillTableNode(tableNode: MrmlNode, rows: Sequence[Mapping[str, str | None]]) -> None:
    """Set the cells of `tableNode`. It is not modified if they already match `rows`."""
    columns = {heading: [row[heading] or "" for row in rows] for heading in (rows[0] if rows else ())}
    currentColumns = {
        tableNode.GetColumnName(column): [
            tableNode.GetCellText(row, column) for row in range(tableNode.GetNumberOfRows())
        ]
        for column in range(tableNode.GetNumberOfColumns())
    }
    if columns == currentColumns:
        return
    table = vtk.vtkTable()
    for heading, cells in columns.items():
        column = vtk.vtkStringArray()
        column.SetName(heading)
        for cell in cells:
            column.InsertNextValue(cell)
        table.AddColumn(column)
    tableNode.SetAndObserveTable(table)
    tableNode.SetLocked(True)


def getLocalGrid(volumeNode: MrmlNode) -> Grid:
    """Return the volume's grid without its parent transforms."""
    if not hasVoxels(volumeNode):
        raise InputError(_("The volume is empty. Choose one that holds an image."))
    volumeNode.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
    return getImageGrid(volumeNode.GetImageData(), RAS_LPS_FLIP @ slicer.util.arrayFromVTKMatrix(matrix))


def getImageGrid(image: Any, ijk_to_lps: FloatArray) -> Grid:
    """Return the grid of a VTK image, whose indices need not start at 0."""
    return Grid((), ijk_to_lps).create_subgrid(image.GetExtent()[4::-2], image.GetDimensions()[::-1])


def hasVoxels(volumeNode: MrmlNode) -> bool:
    return bool((image := volumeNode.GetImageData()) and image.GetPointData().GetScalars())


def getLinearTransformToWorld(node: MrmlNode) -> FloatArray | None:
    """Return the LPS matrix of all of a node's parent transforms, or None if they are not linear."""
    if not (parent := node.GetParentTransformNode()):
        return np.eye(4)
    if not parent.IsTransformToWorldLinear():
        return None
    parent.GetMatrixTransformToWorld(matrix := vtk.vtkMatrix4x4())
    return np.asarray(RAS_LPS_FLIP @ slicer.util.arrayFromVTKMatrix(matrix) @ RAS_LPS_FLIP)


def getWorldGrid(volumeNode: MrmlNode) -> Grid | None:
    """Return the volume's grid in world coordinates, or None under a non-linear transform."""
    return mapGridToWorld(getLocalGrid(volumeNode), volumeNode)


def mapGridToWorld(grid: Grid, node: MrmlNode) -> Grid | None:
    """Apply the parent transforms of `node` to `grid`; return None if they are not linear."""
    return (
        None if (matrix := getLinearTransformToWorld(node)) is None else Grid(grid.shape_kji, matrix @ grid.ijk_to_lps)
    )


def getScanChecks(volumeNode: MrmlNode) -> str:
    return str(volumeNode.GetAttribute(_SCAN_CHECKS_ATTRIBUTE) or "")


def setScanChecks(volumeNode: MrmlNode, value: str) -> None:
    volumeNode.SetAttribute(_SCAN_CHECKS_ATTRIBUTE, value)


def flipVolume(volumeNode: MrmlNode, axis: PatientAxis) -> None:
    """Mirror the node's geometry about its centre."""
    grid = getLocalGrid(volumeNode)
    volume = Volume(np.broadcast_to(0, grid.shape_kji), grid.ijk_to_lps)
    flipped_ijk_to_lps = apply_overrides(volume, ScanOverrides(flip=(axis,))).ijk_to_lps
    volumeNode.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(RAS_LPS_FLIP @ flipped_ijk_to_lps))


def getSequenceBrowser(volumeNode: MrmlNode) -> MrmlNode:
    """Return the sequence browser whose proxy `volumeNode` is, or None."""
    return volumeNode and slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(volumeNode)


def getSelectedItemIndex(browser: MrmlNode) -> int:
    """Return the selected item's index. The DICOM module leaves it at -1, which displays the first item."""
    return max(int(browser.GetSelectedItemNumber()), 0)


def getSequenceIndexValue(volumeNode: MrmlNode) -> str | None:
    """Return the index value of a proxy's current item, or None for another volume."""
    if not (browser := getSequenceBrowser(volumeNode)):
        return None
    return str(browser.GetMasterSequenceNode().GetNthIndexValue(getSelectedItemIndex(browser)))


def getTransformModificationKey(node: MrmlNode) -> Hashable:
    parent = node.GetParentTransformNode()
    return (parent.GetID(), parent.GetTransformToWorldMTime(), getTransformModificationKey(parent)) if parent else None


def getVolumeModificationKey(volumeNode: MrmlNode) -> Hashable:
    """Return a value that changes with the node's voxels, name or position, but not with its display settings."""
    if not volumeNode or not slicer.mrmlScene.IsNodePresent(volumeNode) or not hasVoxels(volumeNode):
        return None
    content = (
        volumeNode.GetImageData().GetMTime(),
        getLocalGrid(volumeNode).ijk_to_lps.tobytes(),
        getScanChecks(volumeNode),
    )
    return volumeNode.GetID(), volumeNode.GetName(), content, getTransformModificationKey(volumeNode)


def getProbePointsLps(volumeNode: MrmlNode, pointsPerAxis: int = 3) -> tuple[FloatArray, FloatArray]:
    """Return a regular sample of points in the volume, in local and in world coordinates."""
    grid = getLocalGrid(volumeNode)
    local = grid.map_kji_to_lps(
        list(itertools.product(*(np.linspace(0, max(size - 1, 1), pointsPerAxis) for size in grid.shape_kji)))
    )
    return local, _transformPoints(local, volumeNode.GetParentTransformNode(), None)


async def getVolumeData(volumeNode: MrmlNode) -> VolumeData:
    """Return the volume as a task argument. Its voxels are not copied, and are sent only if the worker lacks them."""
    local, key, scans = getLocalGrid(volumeNode), getVolumeModificationKey(volumeNode), _getVolumeDataCache()
    if (cachedScan := scans.get(volumeNode.GetID())) and cachedScan.cache_key == key:
        return cachedScan
    validate_voxel_count(local.shape_kji, _("The volume"))
    grid, warp = getWorldGrid(volumeNode), None
    if not grid:
        grid = _computeWarpedGrid(volumeNode)
        warp = await _sampleNonlinearTransform(volumeNode, grid)
    voxels = slicer.util.arrayFromVolume(volumeNode)
    checks, name = getScanChecks(volumeNode), volumeNode.GetName()
    overrides = ScanOverrides(situs_inversus=checks == SITUS_INVERSUS, skip_scan_checks=checks == SKIP_CHECKS)
    scan = VolumeData(
        key, name, voxels, local, grid, warp, getDicomFiles(volumeNode), _getModality(volumeNode), overrides
    )
    scans[volumeNode.GetID()] = scan
    return scan


@cache
def _getVolumeDataCache() -> dict[str, VolumeData]:
    """Return the latest `VolumeData` by node ID. An entry references the voxels, so it is removed with its node."""
    scans: dict[str, VolumeData] = {}

    def onNodeRemoved(*_event: object) -> None:
        for nodeID in [cachedID for cachedID in scans if not slicer.mrmlScene.GetNodeByID(cachedID)]:
            del scans[nodeID]

    slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.NodeRemovedEvent, onNodeRemoved)
    return scans


def getDicomFiles(volumeNode: MrmlNode) -> tuple[str, ...]:
    uids = (volumeNode.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    if not uids or not database or not database.isOpen:
        return ()
    files = tuple(database.fileForInstance(uid) for uid in uids)
    return files if all(files) else ()


def _getModality(volumeNode: MrmlNode) -> str | None:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volumeNode)
    return (hierarchy.GetItemAttribute(item, "DICOM.Modality") or None) if item else None


def _computeWarpedGrid(volumeNode: MrmlNode) -> Grid:
    """Return the scan's grid under the best affine fit of its transform, enlarged to contain the warped scan."""
    local, world = getProbePointsLps(volumeNode, 7)
    affine = np.eye(4)
    affine[:3] = np.linalg.lstsq(np.column_stack([local, np.ones(len(local))]), world, rcond=None)[0].T
    affineGrid = Grid((), affine @ getLocalGrid(volumeNode).ijk_to_lps)
    kji = np.rint(affineGrid.map_lps_to_kji(world))
    grid = affineGrid.create_subgrid(kji.min(axis=0), np.ptp(kji, axis=0) + 1)
    validate_voxel_count(grid.shape_kji, _("The transformed volume"))
    return grid


async def _sampleNonlinearTransform(volumeNode: MrmlNode, grid: Grid) -> FloatArray:
    """Map points of `grid` to stored voxel indices, on every slice: DICOM import corrects spacing slice by slice."""
    local, parent = getLocalGrid(volumeNode), volumeNode.GetParentTransformNode()
    in_plane = [np.linspace(0, size - 1, min(size, _WARP_SAMPLES_IN_PLANE)) for size in grid.shape_kji[1:]]
    slices = []
    for k in range(grid.shape_kji[0]):
        kji = np.stack(np.meshgrid([k], *in_plane, indexing="ij"), axis=-1)[0]
        stored_mm = _transformPoints(grid.map_kji_to_lps(kji.reshape(-1, 3)), None, parent)
        slices.append(local.map_lps_to_kji(stored_mm).reshape(kji.shape))
        await yieldToEventLoop()
    return np.ascontiguousarray(np.moveaxis(np.array(slices), -1, 0), np.float32)


def _transformPoints(lps_mm: FloatArray, source: MrmlNode, target: MrmlNode) -> FloatArray:
    """Map points from the transform node `source` to `target`. None means world coordinates."""
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform := vtk.vtkGeneralTransform())
    inputPoints, outputPoints = vtk.vtkPoints(), vtk.vtkPoints()
    inputPoints.SetData(numpy_support.numpy_to_vtk(lps_mm @ RAS_LPS_FLIP[:3, :3], deep=True))
    outputPoints.SetDataTypeToDouble()
    transform.TransformPoints(inputPoints, outputPoints)
    return np.asarray(numpy_support.vtk_to_numpy(outputPoints.GetData()) @ RAS_LPS_FLIP[:3, :3])
