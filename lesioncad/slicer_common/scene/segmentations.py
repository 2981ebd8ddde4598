"""Conversion between masks and segments. Lesion segments are identified by IDs, which editing and saving preserve."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from lesioncad.images.grid import FloatArray, Grid, IndexBox
from lesioncad.images.terminology import AnatomySegment, SegmentType
from lesioncad.images.volume import Mask, Volume, create_label_map
from lesioncad.slicer_common.scene.volumes import (
    RAS_LPS_FLIP,
    MrmlNode,
    getImageGrid,
    getLinearTransformToWorld,
    getTransformModificationKey,
    mapGridToWorld,
)
from lesioncad.worker.segmentation_data import LabelMapLayer, SegmentationData
from lesioncad.worker.volume_data import VolumeData

_ID_PREFIX = "LesionCAD_"
_LABELMAP = "Binary labelmap"
_REFERENCE_GEOMETRY = "Reference image geometry"


def getSegmentID(label: int) -> str:
    return f"{_ID_PREFIX}{label}"


def getSegmentLabels(segmentationNode: MrmlNode) -> list[int]:
    """Return the labels of LesionCAD's segments. Segments that the user adds in Segment Editor have none."""
    suffixes = (
        segmentID.removeprefix(_ID_PREFIX)
        for segmentID in _getSegmentIDs(segmentationNode)
        if segmentID.startswith(_ID_PREFIX)
    )
    return sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())


def countOtherSegments(segmentationNode: MrmlNode) -> int:
    return len(_getSegmentIDs(segmentationNode)) - len(getSegmentLabels(segmentationNode))


def attachToVolume(segmentationNode: MrmlNode, volumeNode: MrmlNode, scan: VolumeData) -> None:
    """Set the scan's grid as reference geometry: under the same parent, or in world space if that is non-linear."""
    segmentationNode.SetAndObserveTransformNodeID(
        volumeNode.GetTransformNodeID() if scan.nonlinear_map_kji is None else None
    )
    setReferenceGeometry(segmentationNode, scan.local_grid if scan.nonlinear_map_kji is None else scan.grid)
    segmentation = segmentationNode.GetSegmentation()
    segmentationNode.SetNodeReferenceID(segmentationNode.GetReferenceImageGeometryReferenceRole(), volumeNode.GetID())
    # Surface nets are several times faster than the default, which blocks the event loop for a whole liver.
    segmentation.SetConversionParameter("Conversion method", "1")
    segmentation.SetConversionParameter("SurfaceNets smoothing", "1")


def setReferenceGeometry(segmentationNode: MrmlNode, grid: Grid) -> None:
    """Set the grid that Segment Editor paints on."""
    reference = _createOrientedImage(grid, tuple(slice(0, size) for size in grid.shape_kji))
    geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(reference)
    segmentationNode.GetSegmentation().SetConversionParameter(_REFERENCE_GEOMETRY, geometry)


def getWorldReferenceGeometry(segmentationNode: MrmlNode) -> Grid | None:
    """Return the reference geometry in world coordinates, or None under a non-linear transform."""
    geometry = segmentationNode.GetSegmentation().GetConversionParameter(_REFERENCE_GEOMETRY)
    slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, image := slicer.vtkOrientedImageData(), False)
    return mapGridToWorld(_getOrientedImageGrid(image), segmentationNode)


def writeSegment(
    segmentationNode: MrmlNode,
    scan: VolumeData,
    label: int,
    segmentType: SegmentType | AnatomySegment,
    mask: Mask | None,
    grid: Grid | None = None,
) -> None:
    """Add or replace the coded segment `label`. If `mask` is None, the segment is empty.

    `mask` lies on `grid`, which is by default the scan's.
    """
    grid = grid or scan.grid
    box = grid.get_covering_box(mask.grid) if mask else (slice(0, 1),) * 3
    voxels = create_label_map(grid.crop_to_box(box), [(1, mask)] if mask else []).voxels_kji
    if (matrix := getLinearTransformToWorld(segmentationNode)) is not None:
        image = _createOrientedImage(Grid((), np.linalg.inv(matrix) @ grid.ijk_to_lps), box, voxels)
    else:
        image, fromWorld = _createOrientedImage(grid, box, voxels), vtk.vtkGeneralTransform()
        segmentationNode.GetParentTransformNode().GetTransformFromWorld(fromWorld)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(image, fromWorld)
    segment = slicer.vtkSegment()
    segment.SetName(segmentType.format_segment_name(label))
    segment.SetColor(*segmentType.get_colour(label))
    segment.SetTag("TerminologyEntry", segmentType.terminology_entry)
    segment.AddRepresentation(_LABELMAP, image)
    removeSegment(segmentationNode, label)
    segmentationNode.GetSegmentation().AddSegment(segment, getSegmentID(label))


def relabelSegments(segmentationNode: MrmlNode, mapping: Mapping[int, int], segmentType: SegmentType) -> None:
    """Give the segments in `mapping` the ID, the name and the colour of their new labels."""
    segmentation, segments = segmentationNode.GetSegmentation(), {}
    for label, newLabel in mapping.items():
        if segment := segmentation.GetSegment(getSegmentID(label)):
            segmentation.SeparateSegmentLabelmap(getSegmentID(label))
            segments[newLabel] = slicer.vtkSegment()
            segments[newLabel].DeepCopy(segment)
            removeSegment(segmentationNode, label)
    for label, segment in sorted(segments.items()):
        segment.SetName(segmentType.format_segment_name(label))
        segment.SetColor(*segmentType.get_colour(label))
        segmentation.AddSegment(segment, getSegmentID(label))
    # An undo would restore the segments under their old labels, which now have other lesions' reviews.
    if editorWidget := getattr(slicer.modules, "SegmentEditorWidget", None):
        editorWidget.editor.setUndoEnabled(True)  # This clears the undo states.


def removeSegment(segmentationNode: MrmlNode, label: int) -> None:
    if segmentationNode.GetSegmentation().GetSegment(getSegmentID(label)):
        segmentationNode.RemoveSegment(getSegmentID(label))


def getSegmentationModificationKey(segmentationNode: MrmlNode) -> Hashable:
    """Return a value that changes with any edit, and also when Slicer only repacks the label maps."""
    labelMaps = _getLabelMaps(segmentationNode, _getLesionSegmentIDs(segmentationNode))
    layers = tuple((label, value, image.GetMTime()) for label, value, image in labelMaps)
    return segmentationNode.GetID(), layers, getTransformModificationKey(segmentationNode)


def getSegmentationData(segmentationNode: MrmlNode, scan: VolumeData) -> SegmentationData:
    """Return the segments as an argument for a worker task."""
    layers = getLabelMapLayers(segmentationNode, _getLesionSegmentIDs(segmentationNode))
    return SegmentationData((scan.cache_key, getSegmentationModificationKey(segmentationNode)), scan.grid, layers)


def getLabelMapLayers(segmentationNode: MrmlNode, segmentIDsByLabel: Mapping[int, str]) -> tuple[LabelMapLayer, ...]:
    """Return the label maps of these segments, in world coordinates."""
    layers: dict[Any, LabelMapLayer] = {}
    matrix = getLinearTransformToWorld(segmentationNode)
    for label, value, image in _getLabelMaps(segmentationNode, segmentIDsByLabel):
        if matrix is None:
            image, value = slicer.vtkOrientedImageData(), 1
            logic = slicer.vtkSlicerSegmentationsModuleLogic
            logic.GetSegmentBinaryLabelmapRepresentation(segmentationNode, segmentIDsByLabel[label], image, True)
        if image.IsEmpty() or not image.GetPointData().GetScalars():
            continue
        if image not in layers:
            layers[image] = LabelMapLayer(_convertImageToVolume(image, np.eye(4) if matrix is None else matrix), {})
        layers[image].labels_by_value[value] = label
    return tuple(layers.values())


def _getSegmentIDs(segmentationNode: MrmlNode) -> tuple[str, ...]:
    return tuple(segmentationNode.GetSegmentation().GetSegmentIDs())


def _getLesionSegmentIDs(segmentationNode: MrmlNode) -> dict[int, str]:
    return {label: getSegmentID(label) for label in getSegmentLabels(segmentationNode)}


def _getLabelMaps(segmentationNode: MrmlNode, segmentIDsByLabel: Mapping[int, str]) -> list[tuple[int, int, Any]]:
    """Return each segment's label, voxel value and label map, which segments may share."""
    segmentation = segmentationNode.GetSegmentation()
    if segmentation.GetNumberOfSegments() and not segmentation.ContainsRepresentation(_LABELMAP):
        segmentationNode.CreateBinaryLabelmapRepresentation()
    segmentsByLabel = {label: segmentation.GetSegment(segmentID) for label, segmentID in segmentIDsByLabel.items()}
    return [
        (label, segment.GetLabelValue(), segment.GetRepresentation(_LABELMAP))
        for label, segment in segmentsByLabel.items()
    ]


def _createOrientedImage(grid: Grid, box: IndexBox, voxels_kji: Any = None) -> Any:
    image = slicer.vtkOrientedImageData()
    image.SetExtent([end for axisSlice in box[::-1] for end in (axisSlice.start, axisSlice.stop - 1)])
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(RAS_LPS_FLIP @ grid.ijk_to_lps))
    if voxels_kji is not None:
        image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels_kji.ravel(), deep=True))
    return image


def _getOrientedImageGrid(image: Any) -> Grid:
    image.GetImageToWorldMatrix(matrix := vtk.vtkMatrix4x4())
    return getImageGrid(image, RAS_LPS_FLIP @ slicer.util.arrayFromVTKMatrix(matrix))


def _convertImageToVolume(image: Any, to_world: FloatArray) -> Volume:
    grid, voxels = _getOrientedImageGrid(image), numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
    return Volume(voxels.reshape(grid.shape_kji), to_world @ grid.ijk_to_lps)
