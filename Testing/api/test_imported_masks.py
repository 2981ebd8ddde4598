"""Measuring segmentations from other programs, through the API and the command line."""

import shutil
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813
from pydicom.sr.codedict import codes
from scipy import ndimage

import lesioncad
from lesioncad.cli.main import main
from lesioncad.errors import InputError
from lesioncad.export.result_json import read_result_json
from lesioncad.images.imported import ImportedSegment, find_named_lesions
from lesioncad.images.masks import compute_mask_dice, count_voxels, subtract_masks
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.orientation import mirror_volume
from lesioncad.images.overrides import apply_overrides
from lesioncad.images.study import PatientAxis, ScanOverrides
from lesioncad.images.volume import Volume, create_label_map
from lesioncad.io.segmentations import create_segments, read_segments
from lesioncad.liver.importing import import_liver
from lesioncad.liver.segmentation.cascade import locate_liver, segment_liver
from lesioncad.models.store import SHIPPED_MODELS
from lesioncad.phantoms.abdomen import create_abdomen_phantom
from lesioncad.progress import ignore_progress
from Testing.cli.scans import write_volume
from Testing.helpers.dicom_files import write_dicom_series
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume

NODULES_MM = {(-15, -8, 10): (17, 12, 12), (14, 6, -12): (7, 7, 7)}
GRID = create_scan_grid((24, 70, 80))


def create_nodule_labels(grid=GRID, values=(1, 2)):
    masks = (create_ellipsoid_mask(grid, *nodule) for nodule in NODULES_MM.items())
    return Volume(sum(value * mask.voxels_kji for value, mask in zip(values, masks, strict=True)), grid.ijk_to_lps)


LABELS = create_nodule_labels().replace_voxels(create_nodule_labels().voxels_kji.astype(np.uint8))
CHEST = LABELS.replace_voxels(np.where(LABELS.voxels_kji, 30, -850).astype(np.int16))
VOLUMES_MM3 = [np.count_nonzero(LABELS.voxels_kji == value) * GRID.voxel_volume_mm3 for value in (1, 2)]


def measure_volumes_mm3(mask, ct=CHEST, **options):
    return [nodule.volume_mm3 for nodule in lesioncad.analyse_chest(ct, mask=mask, **options).nodules]


@pytest.mark.parametrize(
    ("labels", "tolerance"),
    [
        pytest.param(reorient_volume(LABELS, (1, 0, 2), [0, 1]), 1e-6, id="another voxel order"),
        pytest.param(LABELS.crop_to_box(np.s_[2:22, 9:60, 3:]), 1e-6, id="cropped"),
        pytest.param(LABELS.replace_voxels(255.0 * (LABELS.voxels_kji > 0)), 1e-6, id="binary floats"),
        pytest.param(
            create_nodule_labels(create_scan_grid((90, 90, 99), (0.5, 0.5, 0.5), 10)), 0.1, id="finer, tilted"
        ),
    ],
)
def test_a_mask_on_any_grid_gives_the_same_nodules(labels, tolerance):
    assert measure_volumes_mm3(labels) == pytest.approx(VOLUMES_MM3, rel=tolerance)


def test_the_command_line_and_a_batch_report_the_import(tmp_path):
    write_dicom_series(tmp_path / "series", CHEST)
    shutil.make_archive(tmp_path / "ct", "zip", tmp_path / "series")
    write_volume(tmp_path / "mask.nii.gz", LABELS)
    (tmp_path / "cases.csv").write_text("id,task,input,mask,mask_label\na,nodule,ct.zip,mask.nii.gz,2\n")
    assert main(["batch", tmp_path / "cases.csv", "-o", tmp_path / "batch", "--dicom"]) == 0
    [lesion] = read_result_json(tmp_path / "batch/a")["lesions"]
    assert lesion["volume_mm3"] == pytest.approx(VOLUMES_MM3[1])
    assert "segmented in another program" in (tmp_path / "batch/a/report.html").read_text()
    for file_name in ("segmentation.seg.nrrd", "segmentation.dcm"):
        arguments = [tmp_path / "series", "--mask", tmp_path / "batch/a" / file_name, "-o", tmp_path / file_name]
        assert main(["nodule", *arguments]) == 0
        assert read_result_json(tmp_path / file_name)["lesions"][0]["centre_lps_mm"] == lesion["centre_lps_mm"]


def test_a_mask_follows_the_corrections_of_its_scan_and_a_saved_reading_repeats_them(tmp_path):
    ct_path, mask_path = (
        write_volume(tmp_path / name, Volume(volume.voxels_kji, np.eye(4)))
        for name, volume in (("ct.nrrd", CHEST), ("mask.nrrd", LABELS))
    )
    options = ["--spacing", 0.7, 0.7, 2, "--flip", "left-right", "--mask", mask_path, "-o", tmp_path / "out"]
    assert main(["nodule", ct_path, *options]) == 0
    reading = lesioncad.load_chest(tmp_path / "out", ct_path)
    assert [nodule.volume_mm3 for nodule in reading.nodules] == pytest.approx(VOLUMES_MM3)
    assert [nodule.mean_hu for nodule in reading.nodules] == [30, 30]
    assert "flipped the scan left-right" in (tmp_path / "out/report.html").read_text()


def test_the_names_in_a_layered_seg_nrrd_select_the_nodules(tmp_path):
    image = sitk.GetImageFromArray(np.stack([np.ones_like(LABELS.voxels_kji), LABELS.voxels_kji], -1), isVector=True)
    image.CopyInformation(sitk.ReadImage(write_volume(tmp_path / "labels.nrrd", LABELS)))
    for index, (name, layer, value) in enumerate([("lung", 0, 1), ("lung_nodules", 1, 1), ("lung_vessels", 1, 2)]):
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(text))
    sitk.WriteImage(image, path := tmp_path / "mask.seg.nrrd")
    assert measure_volumes_mm3(path) == pytest.approx(VOLUMES_MM3[:1])
    assert measure_volumes_mm3(path, mask_labels=["Lung_Vessels"]) == pytest.approx(VOLUMES_MM3[1:])


@pytest.mark.parametrize("segmentation_type", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_dicom_seg_without_its_empty_frames_is_read(tmp_path, segmentation_type):
    files = write_dicom_series(tmp_path / "series", CHEST)
    descriptions = [
        hd.seg.SegmentDescription(number, f"Nodule {number}", codes.SCT.Tissue, codes.SCT.Nodule, "MANUAL")
        for number in (1, 2)
    ]
    sources, uids = list(map(pydicom.dcmread, files)), (hd.UID(), 9, hd.UID(), 1)
    hd.seg.Segmentation(sources, LABELS.voxels_kji, segmentation_type, descriptions, *uids, *"abcd").save_as(
        path := tmp_path / "seg.dcm"
    )
    ct = lesioncad.read_ct(tmp_path / "series")
    segments = read_segments(path, ct)
    labels = create_label_map(ct.grid, [(segment.value, segment.mask) for segment in segments])
    np.testing.assert_array_equal(labels.voxels_kji, LABELS.voxels_kji)
    with pytest.raises(InputError, match="another patient"):
        read_segments(path, replace(ct, study=replace(ct.study, patient_id="P-002")))
    with pytest.raises(InputError, match="another FrameOfReferenceUID"):
        read_segments(path, replace(ct, study=replace(ct.study, frame_of_reference_uid="1.2.3")))


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (CHEST, {}, "no label map"),
        (LABELS.replace_voxels(LABELS.voxels_kji / 3), {}, "no label map"),
        (LABELS.replace_voxels(0 * LABELS.voxels_kji), {}, "is empty"),
        (Volume(LABELS.voxels_kji, np.eye(4)), {}, "another origin or spacing"),
        (Volume(LABELS.voxels_kji[1:], np.diag([9, 9, 1, 1])), {"mask_labels": [2]}, "outside the scan"),
        (LABELS, {"mask_labels": [3]}, r"no label 3. It has 1 \(1.3 mL\), 2"),
    ],
)
def test_a_mask_that_cannot_be_this_scans_nodules_is_refused(labels, options, cause):
    with pytest.raises(InputError, match=cause):
        lesioncad.analyse_chest(CHEST, mask=labels, **options)


@pytest.fixture(scope="module")
def abdomen():
    return create_abdomen_phantom(spacing_kji_mm=(4, 2, 2))


def import_named_masks(abdomen, named_masks, lesion_labels=(), liver_labels=()):
    segments = [ImportedSegment(value, name, mask) for value, (name, mask) in enumerate(named_masks, 1)]
    return import_liver(abdomen.ct, segments, lesion_labels, liver_labels, SHIPPED_MODELS, ignore_progress)


def test_lits_labels_give_the_liver_and_each_tumour(abdomen):
    labels = create_label_map(abdomen.ct.grid, [(1, abdomen.liver_mask), *((2, mask) for mask in abdomen.masks)])
    reading = lesioncad.analyse_liver(abdomen.ct, mask=labels)
    assert reading.liver.volume_ml == pytest.approx(np.count_nonzero(labels.voxels_kji) * 0.016)
    assert [lesion.volume_mm3 for lesion in reading.lesions] == pytest.approx([*map(compute_volume_mm3, abdomen.masks)])
    assert reading.edit_log == ("Imported segmentation: the liver and its lesions were segmented in another program.",)


def test_lesions_alone_get_an_automatic_liver(abdomen):
    result, edit_log = import_named_masks(abdomen, [("Segment_1", abdomen.masks[1])])
    assert list(map(count_voxels, result.lesion_masks)) == [count_voxels(abdomen.masks[1])]
    assert compute_mask_dice(result.liver_mask, abdomen.liver_mask) > 0.85
    assert "the liver by LesionCAD" in edit_log[0]


def test_a_liver_alone_is_searched_for_lesions(abdomen):
    spleen = create_ellipsoid_mask(abdomen.ct.grid, (98, 38, -32), (50, 70, 80))
    result, _ = import_named_masks(abdomen, [("kidney_cyst_left", spleen), ("liver", abdomen.liver_mask)])
    assert compute_mask_dice(result.liver_mask, abdomen.liver_mask) > 0.99
    assert compute_mask_dice(result.lesion_masks[0], abdomen.masks[0]) > 0.7


def test_unnamed_organs_need_a_selection(abdomen):
    spleen = create_ellipsoid_mask(abdomen.ct.grid, (98, 38, -32), (50, 70, 80))
    masks = [("", abdomen.liver_mask), ("", spleen), ("", abdomen.masks[0])]
    for count in (2, 3):
        with pytest.raises(InputError, match=r"unclear which labels.*--mask-liver-label"):
            import_named_masks(abdomen, masks[:count])
    assert len(import_named_masks(abdomen, masks, [3], [1])[0].lesion_masks) == 1


def test_a_liver_label_alone_is_refused_if_other_labels_lie_in_the_liver(abdomen):
    labels = create_label_map(abdomen.ct.grid, [(1, abdomen.liver_mask), (2, abdomen.masks[0])])
    with pytest.raises(InputError, match=r"include liver lesions: 2 .*--mask-label"):
        lesioncad.analyse_liver(abdomen.ct, mask=labels, mask_liver_labels=[1])


def test_a_mirrored_liver_is_refused_unless_situs_inversus_is_declared(abdomen):
    ct = mirror_volume(abdomen.ct.replace_voxels(abdomen.ct.voxels_kji.clip(-40, 160)), "left-right")
    with pytest.raises(InputError, match="--flip left-right"):
        locate_liver(ct, SHIPPED_MODELS)
    ct = replace(ct, study=replace(ct.study, overrides=ScanOverrides(situs_inversus=True)))
    assert compute_mask_dice(segment_liver(ct)[0], mirror_volume(abdomen.liver_mask, "left-right")) > 0.85


def test_a_40_mm_slab_of_liver_is_segmented(abdomen):
    k = round(abdomen.ct.grid.map_lps_to_kji((0, 0, -30))[0])
    box = np.s_[k - 5 : k + 5, :, :]
    expected = create_label_map(abdomen.ct.grid, [(1, abdomen.liver_mask)]).crop_to_box(box)
    liver_mask, _ = segment_liver(abdomen.ct.crop_to_box(box))
    assert compute_mask_dice(liver_mask, expected.replace_voxels(expected.voxels_kji > 0)) > 0.85


def test_a_liver_that_excludes_its_tumours_keeps_them(abdomen):
    tumours = create_label_map(abdomen.ct.grid, [(1, mask) for mask in abdomen.masks])
    holes = tumours.replace_voxels(ndimage.binary_dilation(tumours.voxels_kji))
    result, _ = import_named_masks(abdomen, [("liver", subtract_masks(abdomen.liver_mask, [holes]))])
    assert compute_mask_dice(result.lesion_masks[0], abdomen.masks[0]) > 0.7


@pytest.mark.parametrize(
    ("name", "organ", "is_selected"),
    [
        ("HCC arterial", "liver", True),
        ("Liver metastasis (colon)", "liver", True),
        ("Endobronchial tumour", "lung", True),
        ("Lung metastasis, renal", "lung", True),
        ("Cystic duct", "liver", False),
        ("Cystic artery", "liver", False),
        ("Portal vein tumour thrombus", "liver", False),
        ("kidney_cyst_left", "liver", False),
    ],
)
def test_a_name_selects_the_lesions_of_its_organ(name, organ, is_selected):
    assert bool(find_named_lesions([ImportedSegment(1, name, LABELS)], organ)) is is_selected


def test_an_unnamed_lesion_beside_a_named_one_needs_a_selection(abdomen):
    masks = [("Segment_1", abdomen.liver_mask), ("Tumour", abdomen.masks[0]), ("Segment_3", abdomen.masks[1])]
    with pytest.raises(InputError, match=r"unclear whether 3 'Segment_3'.*--mask-label"):
        import_named_masks(abdomen, masks)
    assert len(import_named_masks(abdomen, masks, [2, 3], [1])[0].lesion_masks) == 2


def test_a_mirrored_nodule_mask_is_refused_unless_the_checks_are_skipped():
    mirrored_labels = LABELS.replace_voxels(LABELS.voxels_kji[:, :, ::-1])
    with pytest.raises(InputError, match=r"mirrored.*--skip-scan-checks"):
        measure_volumes_mm3(mirrored_labels)
    ct = replace(CHEST, study=replace(CHEST.study, overrides=ScanOverrides(skip_scan_checks=True)))
    assert measure_volumes_mm3(mirrored_labels, ct) == pytest.approx(VOLUMES_MM3)


def test_a_mirrored_liver_mask_is_refused(abdomen):
    masks = [("liver", abdomen.liver_mask), ("tumour", abdomen.masks[0])]
    with pytest.raises(InputError, match="mirrored"):
        import_named_masks(abdomen, [(name, mirror_volume(mask, "left-right")) for name, mask in masks])


def test_a_reordered_mask_of_a_flipped_scan_is_refused():
    overrides = ScanOverrides(flip=(PatientAxis.LEFT_RIGHT,))
    labels = reorient_volume(apply_overrides(LABELS, overrides), (1, 0, 2), [0])
    with pytest.raises(InputError, match="before or after the flip"):
        create_segments(labels, apply_overrides(CHEST, overrides), "The mask")
