import shutil
import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest

from lesioncad.errors import InputError
from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.liver import build_liver_bundle
from lesioncad.export.thyroid import build_thyroid_bundle
from lesioncad.export.writer import DicomExportError, write_bundle
from lesioncad.images.volume import crop_to_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.io.ultrasound import read_ultrasound
from lesioncad.lung.review import ChestReview, NoduleReview
from Testing.helpers import readings
from Testing.helpers.dicom_files import write_dicom_series, write_enhanced_dicom
from Testing.helpers.geometry import reorient_volume


def create_dicom_scan_and_result(directory, tilt_degrees=0, edit=lambda dataset: None, **tags):
    def round_trip_ct(ct):
        for file in write_dicom_series(directory, ct, **tags):
            dataset = pydicom.dcmread(file)
            edit(dataset)
            dataset.save_as(file)
        return read_ct(directory)

    return readings.create_chest_scan_and_result(tilt_degrees, transform_ct=round_trip_ct)


def read_segmented_voxels(directory, sources):
    uids = [pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID for file in sources]
    segmentation = hd.seg.segread(directory / "segmentation.dcm")
    return segmentation.get_pixels_by_source_instance(uids, combine_segments=True, assert_missing_frames_are_empty=True)


def sort_lesions_first(bundle):
    return sorted(bundle.segments, key=lambda segment: segment.name == "Liver")


def assert_same_measurements(bundle, directory):
    groups = hd.sr.srread(directory / "measurements.dcm").content.get_volumetric_roi_measurement_groups()
    descriptions = hd.seg.segread(directory / "segmentation.dcm").SegmentSequence
    for segment, group in zip(sort_lesions_first(bundle), groups, strict=True):
        description = descriptions[group.referenced_segment.referenced_segment_numbers[0] - 1]
        assert group.tracking_identifier == description.SegmentLabel == segment.name
        assert {item.name.value: item.value for item in group.get_measurements()} == {
            quantity.concept.value: pytest.approx(value)
            for quantity, value in segment.measurements.items()
            if value is not None
        }


def assert_valid_dicom(directory):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy (dicom3tools) is not installed")
    for name, kind in (
        ("segmentation.dcm", "Segmentation"),
        ("measurements.dcm", "Comprehensive3DSR"),
        ("report.dcm", "EncapsulatedPDF"),
    ):
        if name == "segmentation.dcm" and not (directory / name).exists():
            continue
        lines = (
            subprocess.run(["dciodvfy", directory / name], capture_output=True, check=False).stderr.decode().split("\n")
        )
        assert kind in lines
        assert [line for line in lines if "Error" in line] == []


@pytest.mark.parametrize("tilt_degrees", [0, 20])
def test_seg_and_report_read_back_to_same_voxels_and_numbers(tilt_degrees, tmp_path):
    ct, result = create_dicom_scan_and_result(tmp_path / "ct", tilt_degrees, PatientName="Müller^山田")
    bundle = build_chest_bundle(ct, result)
    write_bundle(bundle, tmp_path, write_dicom=True)
    voxels = read_segmented_voxels(tmp_path, sorted((tmp_path / "ct").iterdir()))
    assert np.array_equal(voxels, read_ct(tmp_path / "segmentation.seg.nrrd").voxels_kji)
    assert pydicom.dcmread(tmp_path / "measurements.dcm").PatientName == "Müller^山田"
    assert_same_measurements(bundle, tmp_path)
    assert_valid_dicom(tmp_path)


@pytest.mark.parametrize(
    ("character_set", "name"), [("ISO_IR 100", "Müller^Zoë"), (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎")]
)
def test_text_in_source_character_set_is_preserved(character_set, name, tmp_path):
    code = pydicom.Dataset()
    code.update({"CodeValue": "1", "CodingSchemeDesignator": "99TEST", "CodeMeaning": name})
    tags = {"SpecificCharacterSet": character_set, "PatientName": name, "ProcedureCodeSequence": [code]}
    write_bundle(build_chest_bundle(*create_dicom_scan_and_result(tmp_path / "ct", **tags)), tmp_path, write_dicom=True)
    for file_name in ("segmentation.dcm", "measurements.dcm", "report.dcm"):
        dataset = pydicom.dcmread(tmp_path / file_name)
        assert dataset.PatientName == dataset.ProcedureCodeSequence[0].CodeMeaning == name


def test_reoriented_volume_maps_to_source_pixels(tmp_path):
    ct, result = create_dicom_scan_and_result(tmp_path / "ct")
    write_bundle(build_chest_bundle(reorient_volume(ct, (1, 2, 0), (0, 2)), result), tmp_path, write_dicom=True)
    assert np.array_equal(
        read_segmented_voxels(tmp_path, sorted((tmp_path / "ct").iterdir())) > 0, ct.voxels_kji > -400
    )


def test_segments_keep_their_names_when_label_is_missing(tmp_path):
    ct, result = create_dicom_scan_and_result(tmp_path / "ct")
    bundle = build_chest_bundle(ct, result, ChestReview(nodules={1: NoduleReview(accepted=False)}))
    write_bundle(bundle, tmp_path, write_dicom=True)
    labels = read_ct(tmp_path / "segmentation.seg.nrrd").voxels_kji
    assert np.array_equal(read_segmented_voxels(tmp_path, ct.study.dicom_files), np.array([0, 0, 1, 2])[labels])
    assert_same_measurements(bundle, tmp_path)


def test_enhanced_multi_frame_source_is_referred_to_by_frame(tmp_path):
    ct, result = readings.create_chest_scan_and_result(
        transform_ct=lambda ct: read_ct(write_enhanced_dicom(tmp_path / "ct" / "all.dcm", ct))
    )
    write_bundle(build_chest_bundle(ct, result), tmp_path, write_dicom=True)
    voxels = hd.seg.segread(tmp_path / "segmentation.dcm").get_pixels_by_source_frame(
        pydicom.dcmread(tmp_path / "ct" / "all.dcm").SOPInstanceUID,
        range(1, 25),
        combine_segments=True,
        assert_missing_frames_are_empty=True,
    )
    assert np.array_equal(voxels > 0, ct.voxels_kji > -400)
    assert_valid_dicom(tmp_path)


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_series_stripped_by_de_identification_is_exported(tmp_path):
    def remove_attributes(dataset):
        for keyword in ("PatientName", "PatientID", "PatientBirthDate", "StudyID", "SliceThickness"):
            delattr(dataset, keyword)

    write_bundle(
        build_chest_bundle(
            *create_dicom_scan_and_result(tmp_path / "ct", edit=remove_attributes, PatientSex="U", StudyDate="00000000")
        ),
        tmp_path,
        write_dicom=True,
    )
    assert_valid_dicom(tmp_path)


def test_stale_seg_is_removed_with_its_result(tmp_path):
    bundle = build_chest_bundle(*create_dicom_scan_and_result(tmp_path / "ct"))
    write_bundle(bundle, tmp_path / "out", write_dicom=True)
    write_bundle(bundle, tmp_path / "out", include_identifiers=False)
    assert not list((tmp_path / "out").glob("*.dcm"))


def test_non_dicom_source_raises_after_writing_other_files(bundle, tmp_path):
    with pytest.raises(InputError, match="source is not DICOM"):
        write_bundle(bundle, tmp_path, write_dicom=True)
    assert len(list(tmp_path.glob("[!.]*"))) == 5
    assert (tmp_path / "result.json").exists()


def test_failed_dicom_export_leaves_neither_partial_nor_stale_objects(tmp_path, monkeypatch):
    def raise_type_error(*_, **__):
        raise TypeError("unexpected argument")

    bundle, output = build_chest_bundle(*create_dicom_scan_and_result(tmp_path / "ct")), tmp_path / "out"
    write_bundle(bundle, output, write_dicom=True)
    monkeypatch.setattr(hd.sr.Comprehensive3DSR, "save_as", raise_type_error)
    with pytest.raises(DicomExportError, match="TypeError: unexpected argument") as raised:
        write_bundle(bundle, output, write_dicom=True)
    assert raised.value.report_path.exists()
    assert not list(output.glob("*.dcm"))
    assert len(list(output.glob("previous-1/*.dcm"))) == 3


def test_dicom_export_without_identifiers_is_rejected(chest, tmp_path):
    with pytest.raises(InputError, match="cannot leave out its identification"):
        write_bundle(build_chest_bundle(*chest), tmp_path, write_dicom=True, include_identifiers=False)


def test_volume_moved_off_source_pixels_is_rejected(tmp_path):
    ct, result = create_dicom_scan_and_result(tmp_path / "ct")
    moved_ct = replace(ct, ijk_to_lps=ct.ijk_to_lps + np.eye(4, k=3) * 0.7)
    with pytest.raises(InputError, match="resampled, cropped or moved"):
        write_bundle(build_chest_bundle(moved_ct, result), tmp_path, write_dicom=True)


def test_deleted_source_files_are_reported(tmp_path):
    ct, result = create_dicom_scan_and_result(tmp_path / "ct")
    shutil.rmtree(tmp_path / "ct")
    with pytest.raises(InputError, match="moved or replaced"):
        write_bundle(build_chest_bundle(ct, result), tmp_path, write_dicom=True)


def test_real_liver_series_gives_valid_objects(real_data, tmp_path):
    ct, ground_truth = read_ct(real_data / "liver/ircad17"), read_ct(real_data / "liver/ircad17-truth.nrrd")
    organ, tumour = (
        crop_to_bounding_box(ground_truth.replace_voxels(ground_truth.voxels_kji >= label)) for label in (1, 2)
    )
    bundle = build_liver_bundle(*readings.create_liver_scan_and_result(ct, organ, [tumour]))
    write_bundle(bundle, tmp_path, write_dicom=True)
    assert np.array_equal(
        read_segmented_voxels(tmp_path, ct.study.dicom_files), np.array([0, 2, 1])[ground_truth.voxels_kji]
    )
    assert_same_measurements(bundle, tmp_path)
    assert_valid_dicom(tmp_path)


@pytest.mark.parametrize("name", ["OBXXXX1A.dcm", "US1_J2KR.dcm"], ids=["calibrated", "uncalibrated"])
def test_real_ultrasound_image_gives_valid_objects(name, real_data, tmp_path):
    ultrasound = read_ultrasound(real_data / "thyroid/dicom" / name)
    pixels = np.zeros(ultrasound.get_frame().shape, bool)
    pixels[270:320, 440:520] = True
    bundle = build_thyroid_bundle(*readings.characterise_thyroid_mask(ultrasound, pixels))
    write_bundle(bundle, tmp_path, write_dicom=True)
    assert np.array_equal(pydicom.dcmread(tmp_path / "segmentation.dcm").pixel_array, pixels)
    assert_same_measurements(bundle, tmp_path)
    assert_valid_dicom(tmp_path)


def test_cine_is_rejected(real_data, tmp_path):
    ultrasound = read_ultrasound(real_data / "thyroid/dicom/examples_ybr_color.dcm")
    pixels = np.pad(np.ones((40, 40), bool), ((100, 100), (140, 140)))
    with pytest.raises(InputError, match="this is a cine"):
        write_bundle(
            build_thyroid_bundle(*readings.characterise_thyroid_mask(ultrasound, pixels)), tmp_path, write_dicom=True
        )
