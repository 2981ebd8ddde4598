import numpy as np
import slicer

from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.writer import write_bundle
from lesioncad.images.terminology import SegmentType
from Testing.helpers import readings


def test_slicer_opens_the_exported_segmentation_with_names_codes_and_shear(scene, tmp_path):
    ct, result = readings.create_chest_scan_and_result(tilt_degrees=20)
    write_bundle(build_chest_bundle(ct, result), tmp_path)
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "segmentation.seg.nrrd"))
    assert storage.ReadData(node)
    for index, nodule in enumerate(result.nodules):
        segment = node.GetSegmentation().GetNthSegment(index)
        assert segment.GetName() == f"Nodule {nodule.label}"
        assert segment.GetColor() == SegmentType.LUNG_NODULE.get_colour(nodule.label)
        assert "SCT^27925004^Nodule" in segment.GetTerminology()
        image, matrix = slicer.vtkOrientedImageData(), slicer.util.vtkMatrixFromArray(np.eye(4))
        node.GetBinaryLabelmapRepresentation(node.GetSegmentation().GetNthSegmentID(index), image)
        image.GetImageToWorldMatrix(matrix)
        voxels = np.reshape(image.GetPointData().GetScalars(), image.GetDimensions()[::-1])
        centre_ijk = np.argwhere(voxels).mean(axis=0)[::-1] + image.GetExtent()[::2]
        centre_ras_mm = matrix.MultiplyPoint([*centre_ijk, 1])[:3]
        assert np.allclose(np.multiply(centre_ras_mm, (-1, -1, 1)), nodule.centre_lps_mm, atol=1e-3)
