"""However a volume is stored or transformed, numbers are world millimetres and segments lie on their lesions."""

from dataclasses import replace
from functools import partial

import numpy as np
import pydicom
import pytest
import slicer
import vtk
from scipy.spatial.transform import Rotation
from vtk.util.numpy_support import numpy_to_vtk

from lesioncad.images.volume import Volume, crop_to_bounding_box
from lesioncad.liver.analysis import measure_liver
from lesioncad.liver.review import Cut
from lesioncad.slicer_common.job_queue import callInWorker, getJobQueue
from lesioncad.slicer_common.scene import segmentations, volumes
from Testing.helpers.dicom_files import write_dicom_series
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume
from Testing.slicer_modules import tasks
from Testing.slicer_modules.liver_cases import create_liver_case

CENTRE_LPS_MM = np.array([12.0, -7.0, 6.0])


def create_masks(grid, centre_lps_mm=CENTRE_LPS_MM):
    return crop_to_bounding_box(create_ellipsoid_mask(grid, centre_lps_mm, (50, 46, 40))), [
        crop_to_bounding_box(create_ellipsoid_mask(grid, centre_lps_mm, (22, 18, 16)))
    ]


def create_small_ct(tilt_degrees=0):
    grid = create_scan_grid((36, 64, 72), (2, 1.3, 1.3), tilt_degrees)
    ct = Volume(np.full(grid.shape_kji, -1000, np.int16), grid.ijk_to_lps)
    liver, (tumour,) = create_masks(grid)
    for mask, hu in ((liver, 110), (tumour, 40)):
        ct.crop_to_mask(mask).voxels_kji[mask.voxels_kji] = hu
    return ct


def add_linear_transform(lps_matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, volumes.RAS_LPS_FLIP @ lps_matrix @ volumes.RAS_LPS_FLIP)
    return node


def create_rigid_matrix():
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("zx", (100, 10), degrees=True).as_matrix()
    matrix[:3, 3] = 10, -20, 30
    return matrix


def add_nonlinear_transform():
    """Moves the lesion by 5 mm, and stretches its surroundings by a fifth along S."""
    ras = np.array(np.meshgrid(*[(-100, -40, 0, 40, 100)] * 3)).reshape(3, -1).T.astype(float)
    moved = np.add(ras, (5, 0, 0)) + np.outer(ras[:, 2].clip(-40, 40), (0, 0, 0.2))
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    for setter, positions in ((spline.SetSourceLandmarks, moved), (spline.SetTargetLandmarks, ras)):
        setter(points := vtk.vtkPoints())
        for position in positions:
            points.InsertNextPoint(position)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    node.SetAndObserveTransformFromParent(spline)
    return node


def get_world_ct(volume):
    async def run_job():
        return await callInWorker(tasks.get_world_volume, await volumes.getVolumeData(volume))

    return getJobQueue().runUntilComplete(run_job())


def get_segment_centre_lps_mm(case, label):
    """Where Slicer itself says that the segment is."""
    surface = vtk.vtkPolyData()
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    assert logic.GetSegmentClosedSurfaceRepresentation(
        case.segmentationNode, segmentations.getSegmentID(label), surface, True
    )
    return volumes.swapRasAndLps(surface.GetCenter())


@pytest.mark.parametrize(
    ("axes", "flips", "tilt_degrees", "matrix"),
    [((0, 1, 2), (), 0, None), ((2, 0, 1), (0, 2), 20, None), ((1, 0, 2), (1,), 15, create_rigid_matrix())],
)
def test_findings_match_api_for_any_orientation(liver_user, tmp_path, axes, flips, tilt_degrees, matrix):
    stored = reorient_volume(create_small_ct(tilt_degrees), axes, flips)
    volume = volumes.addVolumeNode(stored, "CT")
    if matrix is not None:
        volume.SetAndObserveTransformNodeID(add_linear_transform(matrix).GetID())
    matrix = np.eye(4) if matrix is None else matrix
    ct, centre = replace(stored, ijk_to_lps=matrix @ stored.ijk_to_lps), (matrix @ [*CENTRE_LPS_MM, 1])[:3]
    liver, tumours = create_masks(ct.grid, centre)
    (expected,) = measure_liver(ct, liver, {2: tumours[0]}).findings.lesions

    case = create_liver_case(liver_user, volume, liver, tumours)
    (actual,) = case.findings.lesions
    for name in ("volume_mm3", "long_axis_mm", "mean_hu", "capsule_distance_mm", "centre_lps_mm"):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name))
    assert get_segment_centre_lps_mm(case, 2) == pytest.approx(centre, abs=1)
    liver_user.save_and_reopen_scene(tmp_path / "case.mrb")
    assert liver_user.panel.case.findings.lesions == (actual,)
    assert liver_user.logic.buildEditLog(liver_user.panel.case) == ()


def test_segments_follow_linear_transform_and_hardening(liver_user):
    ct, matrix = create_small_ct(), np.diag([1.0, 1.0, 1.5, 1.0]) @ create_rigid_matrix()
    case = create_liver_case(liver_user, volumes.addVolumeNode(ct, "CT"), *create_masks(ct.grid))
    before = case.findings.lesions[0]
    for change in (
        lambda: case.volumeNode.SetAndObserveTransformNodeID(add_linear_transform(matrix).GetID()),
        case.volumeNode.HardenTransform,
    ):
        change()
        liver_user.wait_until_idle()
        after = case.findings.lesions[0]
        assert (after.volume_mm3, after.mean_hu) == pytest.approx((1.5 * before.volume_mm3, 40))
        assert get_segment_centre_lps_mm(case, 2) == pytest.approx((matrix @ [*CENTRE_LPS_MM, 1])[:3], abs=1)
        assert liver_user.logic.buildEditLog(case) == ()


def test_nonlinear_transform_is_measured_in_world_until_changed(liver_user):
    stored = create_small_ct()
    volume = volumes.addVolumeNode(stored, "CT")
    volume.SetAndObserveTransformNodeID(add_nonlinear_transform().GetID())
    ct, centre = get_world_ct(volume), [0.0] * 3
    volume.TransformPointToWorld(volumes.swapRasAndLps(CENTRE_LPS_MM), centre)
    liver = crop_to_bounding_box(create_ellipsoid_mask(ct.grid, volumes.swapRasAndLps(centre), (40, 40, 40)))
    tumour = liver.replace_voxels(liver.voxels_kji & (ct.crop_to_mask(liver).voxels_kji < 75))
    case = create_liver_case(liver_user, volume, liver, [tumour])
    assert case.findings.lesions[0].volume_mm3 == pytest.approx(1.2 * np.pi / 6 * 22 * 18 * 16, rel=0.05)
    assert get_segment_centre_lps_mm(case, 2) == pytest.approx(volumes.swapRasAndLps(centre), abs=1)

    volume.SetAndObserveTransformNodeID(None)
    liver_user.wait_until_idle()
    assert "transform has changed" in liver_user.ui.messageLabel.text
    assert not liver_user.read_table_rows()
    assert not liver_user.ui.exportButton.enabled


def test_segments_follow_later_nonlinear_transform(liver_user):
    ct = create_small_ct()
    case = create_liver_case(liver_user, volumes.addVolumeNode(ct, "CT"), *create_masks(ct.grid))
    before = case.findings.lesions[0]
    case.volumeNode.SetAndObserveTransformNodeID(add_nonlinear_transform().GetID())
    liver_user.wait_until_idle()
    after = case.findings.lesions[0]
    assert after.volume_mm3 == pytest.approx(1.2 * before.volume_mm3, rel=0.08)
    assert after.centre_lps_mm == pytest.approx(CENTRE_LPS_MM * (1, 1, 1.2) - (5, 0, 0), abs=1)


def test_oversampled_segmentation_has_same_volume(liver_user):
    ct = create_small_ct()
    case = create_liver_case(liver_user, volumes.addVolumeNode(ct, "CT"), *create_masks(ct.grid))
    before = case.findings.lesions[0]
    geometry = slicer.vtkSlicerSegmentationGeometryLogic()
    geometry.SetInputSegmentationNode(case.segmentationNode)
    geometry.SetSourceGeometryNode(case.volumeNode)
    geometry.SetOversamplingFactor(3)
    geometry.CalculateOutputGeometry()
    geometry.SetReferenceImageGeometryInSegmentationNode()
    geometry.ResampleLabelmapsInSegmentationNode()
    assert (
        case.segmentationNode.GetBinaryLabelmapInternalRepresentation(segmentations.getSegmentID(2)).GetSpacing()[2] < 1
    )
    liver_user.wait_until_idle()
    assert liver_user.read_table_rows()
    assert case.findings.lesions[0].volume_mm3 == pytest.approx(before.volume_mm3, rel=0.01)


def test_uneven_slices_keep_positions_and_image_numbers(liver_user, tmp_path):
    """Slicer stacks such a series evenly, under a grid transform that moves each slice back."""
    true_ct = create_small_ct()
    slice_indices = np.array([0, 3, 6, *range(9, 36)])
    files = write_dicom_series(tmp_path, true_ct)
    database = {pydicom.dcmread(files[k]).SOPInstanceUID: str(files[k]) for k in slice_indices}
    slicer.dicomDatabase._files.update(database)
    even_grid = true_ct.grid.create_subgrid(
        (0, 0, 0), (len(slice_indices), 64, 72), (35 / (len(slice_indices) - 1), 1, 1)
    )
    volume = volumes.addVolumeNode(Volume(true_ct.voxels_kji[slice_indices], even_grid.ijk_to_lps), "CT")
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(database))
    shifts_mm = np.zeros((len(slice_indices), 2, 2, 3))
    shifts_mm[..., 2] = (2.0 * slice_indices - even_grid.spacing_kji_mm[0] * np.arange(len(slice_indices)))[
        :, None, None
    ]
    field = vtk.vtkImageData(dimensions=(2, 2, len(slice_indices)), origin=(-50, -50, -35))
    field.SetSpacing(100, 100, even_grid.spacing_kji_mm[0])
    field.GetPointData().SetScalars(numpy_to_vtk(shifts_mm.reshape(-1, 3), deep=True))
    correction = slicer.vtkOrientedGridTransform()
    correction.SetDisplacementGridData(field)
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    parent.SetAndObserveTransformToParent(correction)
    volume.SetAndObserveTransformNodeID(parent.GetID())

    liver, tumours = create_masks(get_world_ct(volume).grid)
    (lesion,) = create_liver_case(liver_user, volume, liver, tumours).findings.lesions
    assert lesion.mean_hu == pytest.approx(40, abs=6)
    assert lesion.image_number == pytest.approx(
        true_ct.grid.map_lps_to_kji(lesion.axes.long.start_lps_mm)[0] + 1, abs=0.5
    )


def get_volume_and_mean_hu(case):
    (lesion,) = case.findings.lesions
    return lesion.volume_mm3, lesion.mean_hu


@pytest.mark.parametrize(("name", "value"), [("Spacing", (1.3, 1.3, 3)), ("Origin", (0, 0, 0))])
def test_edited_spacing_or_origin_hides_findings_until_restored(liver_user, name, value):
    ct = create_small_ct()
    case = create_liver_case(liver_user, volumes.addVolumeNode(ct, "CT"), *create_masks(ct.grid))
    before, original = liver_user.read_table_rows(), getattr(case.volumeNode, f"Get{name}")()
    getattr(case.volumeNode, f"Set{name}")(value)
    liver_user.wait_until_idle()
    assert liver_user.read_table_rows() == []
    assert not liver_user.ui.exportButton.enabled
    assert "was changed after it was outlined" in liver_user.ui.messageLabel.text
    getattr(case.volumeNode, f"Set{name}")(original)
    liver_user.wait_until_idle()
    assert liver_user.read_table_rows() == before


def test_segments_and_plane_survive_repeated_hardening(liver_user, scene):
    ct = create_small_ct()
    case = create_liver_case(liver_user, volumes.addVolumeNode(ct, "CT"), *create_masks(ct.grid))
    liver_user.logic.setResectionPlane(case, Cut((CENTRE_LPS_MM[0] + 15, 0, 0), (1, 0, 0)))
    liver_user.wait_until_idle()
    before = *get_volume_and_mean_hu(case), liver_user.logic.computeRemnant(case).volume_ml
    for _ in range(2):
        transform = add_linear_transform(create_rigid_matrix())
        for change in (
            partial(case.volumeNode.SetAndObserveTransformNodeID, transform.GetID()),
            case.volumeNode.HardenTransform,
            partial(scene.RemoveNode, transform),
        ):
            change()
            liver_user.wait_until_idle()
            assert (*get_volume_and_mean_hu(case), liver_user.logic.computeRemnant(case).volume_ml) == pytest.approx(
                before, rel=1e-3
            )
    assert liver_user.logic.buildEditLog(case) == ()


@pytest.mark.parametrize("with_segments", [True, False])
def test_immediately_hardened_transform_must_include_segments(liver_user, with_segments):
    ct = create_small_ct()
    case = create_liver_case(liver_user, volumes.addVolumeNode(ct, "CT"), *create_masks(ct.grid))
    before = get_volume_and_mean_hu(case)
    for node in (case.volumeNode, case.segmentationNode)[: 1 + with_segments]:
        node.SetAndObserveTransformNodeID(add_linear_transform(create_rigid_matrix()).GetID())
        node.HardenTransform()
    liver_user.wait_until_idle()
    assert bool(liver_user.read_table_rows()) == with_segments
    assert get_volume_and_mean_hu(case) == pytest.approx(before)


@pytest.mark.parametrize("warped_first", [True, False])
def test_hardening_nonlinear_transform_keeps_findings(liver_user, scene, warped_first):
    volume, transform = volumes.addVolumeNode(create_small_ct(), "CT"), add_nonlinear_transform()
    volume.SetAndObserveTransformNodeID(transform.GetID() if warped_first else None)
    case = create_liver_case(liver_user, volume, *create_masks(get_world_ct(volume).grid))
    volume.SetAndObserveTransformNodeID(transform.GetID())
    liver_user.wait_until_idle()
    before = case.findings.lesions[0]
    for change in (volume.HardenTransform, partial(scene.RemoveNode, transform)):
        change()
        liver_user.wait_until_idle()
        assert liver_user.read_table_rows()
        assert case.findings.lesions[0].centre_lps_mm == pytest.approx(before.centre_lps_mm, abs=1)
        assert case.findings.lesions[0].volume_mm3 == pytest.approx(before.volume_mm3, rel=0.08)


def test_other_sequence_item_is_not_measured(liver_user, scene):
    ct, sequence = create_small_ct(), scene.AddNewNodeByClass("vtkMRMLSequenceNode", "Phases")
    for item in range(2):
        phase = volumes.addVolumeNode(ct.replace_voxels(ct.voxels_kji + 50 * item), "Phase")
        sequence.SetDataNodeAtValue(phase, str(item))
        scene.RemoveNode(phase)
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    create_liver_case(liver_user, browser.GetProxyNode(sequence), *create_masks(ct.grid))
    before = liver_user.read_table_rows()
    browser.SetSelectedItemNumber(1)
    liver_user.wait_until_idle()
    assert liver_user.read_table_rows() == []
    assert not liver_user.ui.exportButton.enabled
    assert "sequence's item at 0" in liver_user.ui.messageLabel.text
    browser.SetSelectedItemNumber(0)
    liver_user.wait_until_idle()
    assert liver_user.read_table_rows() == before
