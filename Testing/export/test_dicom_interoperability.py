"""The SEG and SR as dcmqi, which Slicer uses, reads them."""

import json
import subprocess
import sysconfig
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813

from lesioncad.export.chest import build_chest_bundle
from lesioncad.export.liver import build_liver_bundle
from lesioncad.export.thyroid import build_thyroid_bundle
from lesioncad.export.writer import write_bundle
from lesioncad.guidelines.nodule import Density, Lobe
from lesioncad.io.ct import read_ct
from lesioncad.io.ultrasound import read_ultrasound
from lesioncad.liver.review import Couinaud, LesionReview, LiverReview
from lesioncad.lung.review import ChestReview, NoduleReview, Setting
from lesioncad.phantoms.abdomen import create_abdomen_phantom
from lesioncad.report.signature import create_signature
from lesioncad.thyroid.findings import ThyroidResult
from Testing.export.test_dicom import assert_valid_dicom, create_dicom_scan_and_result, sort_lesions_first
from Testing.helpers import readings
from Testing.helpers.dicom_files import write_dicom_series, write_enhanced_dicom


def run_dcmqi(program, *arguments):
    subprocess.run([Path(sysconfig.get_path("scripts"), program), *arguments], check=True, capture_output=True)


def read_measurement_groups(directory):
    output = directory / "sr.json"
    run_dcmqi("tid1500reader", "--inputDICOM", directory / "measurements.dcm", "--outputMetadata", output)
    return json.loads(output.read_bytes()).get("Measurements", [])


def assert_seg_geometry(bundle, directory):
    output = directory / "dcmqi"
    output.mkdir()
    run_dcmqi("segimage2itkimage", "--inputDICOM", directory / "segmentation.dcm", "--outputDirectory", output)
    for number, segment in enumerate(bundle.segments, 1):
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.Execute(sitk.ReadImage(output / f"{number}.nrrd"))
        assert shapes.GetPhysicalSize(number) == pytest.approx(segment.table_row["volume_mm3"], rel=1e-4)
        assert shapes.GetCentroid(number) == pytest.approx(segment.table_row["centre_lps_mm"], abs=0.01)


@pytest.mark.parametrize("spacing_mm", [-2.5, 10])
def test_seg_has_measured_slice_spacing(spacing_mm, tmp_path):
    bundle = build_chest_bundle(*create_dicom_scan_and_result(tmp_path / "ct", SpacingBetweenSlices=spacing_mm))
    write_bundle(bundle, tmp_path, write_dicom=True)
    assert_seg_geometry(bundle, tmp_path)
    assert_valid_dicom(tmp_path)


def test_orientations_that_differ_by_rounding_are_exported(tmp_path):
    def perturb_orientation(dataset):
        dataset.ImageOrientationPatient[1] = f"{dataset.InstanceNumber % 2 * 1e-6:.6f}"

    bundle = build_chest_bundle(*create_dicom_scan_and_result(tmp_path / "ct", edit=perturb_orientation))
    write_bundle(bundle, tmp_path, write_dicom=True)
    assert_seg_geometry(bundle, tmp_path)


def test_per_frame_geometry_of_enhanced_source_is_normalised(tmp_path):
    def store_with_per_frame_orientation(ct):
        dataset = pydicom.dcmread(path := write_enhanced_dicom(tmp_path / "ct" / "all.dcm", ct))
        shared = dataset.SharedFunctionalGroupsSequence[0]
        shared.PixelMeasuresSequence[0].SpacingBetweenSlices = 10
        del shared.PlaneOrientationSequence
        for index, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence):
            groups.PlaneOrientationSequence = [pydicom.Dataset()]
            groups.PlaneOrientationSequence[0].ImageOrientationPatient = [1, index % 2 * 1e-6, 0, 0, 1, 0]
        dataset.save_as(path)
        return read_ct(path)

    bundle = build_chest_bundle(*readings.create_chest_scan_and_result(transform_ct=store_with_per_frame_orientation))
    write_bundle(bundle, tmp_path, write_dicom=True)
    assert_seg_geometry(bundle, tmp_path)


@pytest.mark.parametrize("has_liver_volume", [True, False])
def test_every_value_is_under_heading_of_first_group(has_liver_volume, tmp_path):
    abdomen = create_abdomen_phantom(spacing_kji_mm=(6, 4, 4))
    write_dicom_series(tmp_path / "ct", abdomen.ct)
    bundle = build_liver_bundle(
        *readings.create_liver_scan_and_result(read_ct(tmp_path / "ct"), abdomen.liver_mask, abdomen.masks)
    )
    liver, *lesions = bundle.segments
    if not has_liver_volume:
        measurements = {key: None if key.name == "VOLUME" else value for key, value in liver.measurements.items()}
        bundle = replace(bundle, segments=(replace(liver, measurements=measurements), *lesions))
    write_bundle(bundle, tmp_path, write_dicom=True)
    groups = read_measurement_groups(tmp_path)
    headings = [item["quantity"]["CodeValue"] for item in groups[0]["measurementItems"]]
    for number, (segment, group) in enumerate(zip(sort_lesions_first(bundle), groups, strict=True), 1):
        assert group["TrackingIdentifier"] == segment.name
        assert group["ReferencedSegment"] == number
        row = dict(zip(headings, (float(item["value"]) for item in group["measurementItems"]), strict=False))
        expected = {key.concept.value: value for key, value in segment.measurements.items() if value is not None}
        assert row == pytest.approx(expected)


def test_signed_screen_has_coded_lesions_and_encapsulated_pdf(tmp_path):
    nodule_reviews = {1: NoduleReview(lobe=Lobe.RIGHT_UPPER), 2: NoduleReview(density=Density.GROUND_GLASS)}
    review = ChestReview(Setting.SCREENING, nodules=nodule_reviews, confirmed=True)
    bundle = build_chest_bundle(*create_dicom_scan_and_result(tmp_path / "ct"), review)
    first, *others = bundle.segments
    growing = replace(first, table_row=first.table_row | {"change": "growing"})
    signature = create_signature("Dr Ö", is_provisional=False)
    write_bundle(replace(bundle, segments=(growing, *others), signature=signature), tmp_path, write_dicom=True)
    groups = read_measurement_groups(tmp_path)
    assert groups[0]["FindingSite"]["CodeValue"] == "45653009"
    assert groups[0]["Laterality"]["CodeMeaning"] == "Right"
    assert [
        [item["conceptValue"]["CodeMeaning"] for item in group["qualitativeEvaluations"]] for group in groups[:2]
    ] == [
        ["solid pulmonary nodule", "Lung-RADS 4A", "Increase in size"],
        ["non-solid pulmonary nodule", "Lung-RADS 2"],
    ]
    report, document = (pydicom.dcmread(tmp_path / name) for name in ("measurements.dcm", "report.dcm"))
    assert report.VerifyingObserverSequence[0].VerifyingObserverName == "Dr Ö"
    assert report.VerificationFlag == document.VerificationFlag == "VERIFIED"
    assert (document.StudyInstanceUID, document.PatientID) == (report.StudyInstanceUID, report.PatientID)
    assert (
        document.EncapsulatedDocument[: document.EncapsulatedDocumentLength] == (tmp_path / "report.pdf").read_bytes()
    )
    assert_valid_dicom(tmp_path)


def test_liver_sr_codes_couinaud_segment_and_target_response(tmp_path):
    abdomen = create_abdomen_phantom(spacing_kji_mm=(6, 4, 4))
    write_dicom_series(tmp_path / "ct", abdomen.ct)
    scan_and_result = readings.create_liver_scan_and_result(read_ct(tmp_path / "ct"), abdomen.liver_mask, abdomen.masks)
    review = LiverReview({2: LesionReview(couinaud=Couinaud.S4A)}, targets=(2,), baseline_sum_mm=200, nadir_sum_mm=200)
    write_bundle(build_liver_bundle(*scan_and_result, review), tmp_path, write_dicom=True)
    assert read_measurement_groups(tmp_path)[0]["FindingSite"]["CodeValue"] == "277958008"
    response, _ = pydicom.dcmread(tmp_path / "measurements.dcm").ContentSequence[-1].ContentSequence
    assert response.ConceptCodeSequence[0].CodeMeaning == "Target Lesion Partial Response"


@pytest.mark.parametrize("confirmed", [True, False])
def test_negative_screen_sr_codes_lung_rads_1(confirmed, tmp_path):
    ct, result = create_dicom_scan_and_result(tmp_path / "ct")
    rejected = {nodule.label: NoduleReview(accepted=False) for nodule in result.nodules}
    result = replace(result, notes=replace(result.notes, default_threshold=0.5))
    bundle = build_chest_bundle(ct, result, ChestReview(Setting.SCREENING, nodules=rejected, confirmed=confirmed))
    assert "Lung-RADS 1" in write_bundle(bundle, tmp_path, write_dicom=True).read_text("utf-8")
    assert not (tmp_path / "segmentation.dcm").exists()
    report = pydicom.dcmread(tmp_path / "measurements.dcm")
    category, impression = report.ContentSequence[-1].ContentSequence
    assert category.ConceptCodeSequence[0].CodeValue == "RID50136"
    assert "Lung-RADS 1" in impression.TextValue
    assert report.PreliminaryFlag == ("FINAL" if confirmed else "PRELIMINARY")
    for text in (impression.TextValue, report.SeriesDescription):
        assert ("provisional" in text.lower()) != confirmed
    assert read_measurement_groups(tmp_path) == []
    assert_valid_dicom(tmp_path)


def test_ultrasound_image_without_nodules_has_sr(real_data, tmp_path):
    ultrasound = read_ultrasound(real_data / "thyroid/dicom/OBXXXX1A.dcm")
    bundle = build_thyroid_bundle(ultrasound, ThyroidResult((), (), ultrasound.study))
    write_bundle(bundle, tmp_path, write_dicom=True)
    (impression,) = pydicom.dcmread(tmp_path / "measurements.dcm").ContentSequence[-1].ContentSequence
    assert bundle.impression.splitlines()[0] in impression.TextValue
