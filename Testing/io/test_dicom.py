import base64
import gc
import io
import shutil
import zipfile
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813
from PIL import Image
from pydicom import uid

from lesioncad.errors import InputError, SeriesSelectionError
from lesioncad.images.hounsfield import validate_hounsfield_units
from lesioncad.images.scan_checks import validate_scan
from lesioncad.images.volume import Volume
from lesioncad.io import archive
from lesioncad.io.ct import read_ct
from lesioncad.io.dicom.header import read_study_from_files
from Testing.helpers.dicom_files import write_dicom_series, write_enhanced_dicom
from Testing.helpers.geometry import create_scan_grid, reorient_volume


def create_noise_volume(tilt_degrees=0.0, seed=0, slices=6):
    grid = create_scan_grid((slices, 20, 24), (2.5, 0.6, 0.8), tilt_degrees)
    return Volume(np.random.default_rng(seed).integers(-1000, 400, grid.shape_kji, np.int16), grid.ijk_to_lps)


SCAN = create_noise_volume()
LONG_SCAN = create_noise_volume(slices=16)
ONE_SERIES = {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2"}
# The signed 8 x 8 image 200 * row + column - 300, encoded losslessly by OpenJPH.
HTJ2K_FRAME = base64.b64decode(
    "/0//UQApQAAAAAAIAAAACAAAAAAAAAAAAAAACAAAAAgAAAAAAAAAAAABjwEB/1AACAACAAAACv9SAAwAAgABAAUEBEAB/1wAEyCIkJCQkJCQkJCQ"
    "kJCQiIiI/2QAFwABT3BlbkpQSCBWZXIgMC4zMy4wLv+QAAoAAAAAAFEAAf+TwAAlPgGHdAAAAMAAEsAAEoD4AEd0ACACh3QAwAASQAATgPwScwCC"
    "C/4Ag1QAwAAlgABVAPCgC+QAjh0dHcAxgey2AP/Z"
)


def select_slices(volume, start, stop, step=1):
    voxels = volume.voxels_kji[start:stop:step]
    return Volume(voxels, volume.grid.create_subgrid((start, 0, 0), voxels.shape, (step, 1, 1)).ijk_to_lps)


def write_acquisitions(directory, volumes, is_tagged=True):
    """Write one series whose images are numbered through all `volumes`."""
    files = []
    for index, volume in enumerate(volumes):
        tags = {"AcquisitionNumber": index + 1} if is_tagged else {}
        files += write_dicom_series(directory, volume, f"{index}-{{}}", **ONE_SERIES, **tags)
    for number, file in enumerate(files, 1):
        update_tags(file, InstanceNumber=number)


def assert_volumes_equal(actual, expected):
    np.testing.assert_array_equal(
        actual.to_canonical_orientation().voxels_kji, expected.to_canonical_orientation().voxels_kji
    )
    np.testing.assert_allclose(
        actual.to_canonical_orientation().ijk_to_lps, expected.to_canonical_orientation().ijk_to_lps, atol=1e-5
    )


def update_tags(file, **tags):
    dataset = pydicom.dcmread(file)
    dataset.update(tags)
    dataset.save_as(file)


def convert_to_lossless_jpeg(file):
    """Encode `file` with GDCM: pydicom cannot write lossless JPEG, the commonest syntax of archives."""
    dataset = pydicom.dcmread(file)
    sitk.WriteImage(sitk.GetImageFromArray(dataset.pixel_array), file, True, imageIO="GDCMImageIO", compressor="JPEG")
    encoded = pydicom.dcmread(file)
    assert encoded.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    dataset.file_meta.TransferSyntaxUID, dataset["PixelData"] = uid.JPEGLosslessSV1, encoded["PixelData"]
    dataset.save_as(file)
    return file


@pytest.mark.parametrize(
    "scan",
    [
        SCAN,
        reorient_volume(SCAN, (0, 1, 2), [0]),
        reorient_volume(SCAN, (0, 1, 2), [0, 2]),
        reorient_volume(SCAN, (0, 1, 2), [1, 2]),
        reorient_volume(SCAN, (1, 0, 2)),
        create_noise_volume(tilt_degrees=18),
    ],
    ids=["plain", "reverse order", "feet first", "prone", "coronal", "tilted gantry"],
)
def test_every_voxel_keeps_its_patient_position(tmp_path, scan):
    write_dicom_series(tmp_path, scan)
    ct = read_ct(tmp_path)
    assert_volumes_equal(ct, scan)
    assert ct.voxels_kji.dtype == np.int16


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless]
)
def test_transfer_syntaxes_give_the_same_voxels(tmp_path, syntax):
    write_dicom_series(tmp_path, SCAN, transfer_syntax=syntax)
    assert_volumes_equal(read_ct(tmp_path), SCAN)


def test_jpeg_2000_is_read(tmp_path):
    for file in write_dicom_series(tmp_path, SCAN):
        dataset, encoded = pydicom.dcmread(file), io.BytesIO()
        Image.fromarray(dataset.pixel_array.astype(np.uint16)).save(encoded, "JPEG2000", no_jp2=True)
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
        dataset.update({"PixelRepresentation": 0, "PixelData": pydicom.encaps.encapsulate([encoded.getvalue()])})
        dataset.save_as(file)
    assert_volumes_equal(read_ct(tmp_path), SCAN)


def test_lossless_jpeg_is_read(tmp_path):
    for file in write_dicom_series(tmp_path / "größe", SCAN):
        convert_to_lossless_jpeg(file)
    assert_volumes_equal(read_ct(tmp_path), SCAN)


@pytest.mark.parametrize("syntax", [None, uid.JPEGLSLossless])
@pytest.mark.parametrize("intercepts", [None, [-1000, -1024, -2000] * 2])
def test_enhanced_frames_keep_their_own_position_and_rescale(tmp_path, syntax, intercepts):
    scan = reorient_volume(create_noise_volume(tilt_degrees=10), (0, 1, 2), [0])
    ct = read_ct(write_enhanced_dicom(tmp_path / "enhanced", scan, intercepts, syntax))
    assert_volumes_equal(ct, scan)
    assert [image.number for image in ct.study.images] == [6, 5, 4, 3, 2, 1]


def test_files_without_a_preamble_are_read(tmp_path):
    for file in write_dicom_series(tmp_path, SCAN):
        dataset = pydicom.Dataset(pydicom.dcmread(file))
        dataset.save_as(file, implicit_vr=True, little_endian=True)
    assert_volumes_equal(read_ct(tmp_path), SCAN)


def test_a_disc_with_scout_dose_report_and_viewer_is_read(tmp_path):
    directory = tmp_path / "Müller 肝臓" / "DICOM" / "ST1"
    first = write_dicom_series(directory, SCAN, "IM{}")[0]
    write_dicom_series(
        directory, create_noise_volume(slices=2), "SCOUT{}", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]
    )
    write_dicom_series(directory, create_noise_volume(slices=2), "DOSE{}", ImagePositionPatient=None)
    write_dicom_series(directory, create_noise_volume(slices=2), "PET{}", Modality="PT")
    shutil.copy(first, directory / "IM1 - Copy")
    for name, content in {"DICOMDIR": bytes(128) + b"DICM", "LOCKFILE": b"", "viewer.exe": b"MZ" * 99}.items():
        (tmp_path / name).write_bytes(content)
    assert_volumes_equal(read_ct(tmp_path), SCAN)
    assert_volumes_equal(read_ct(tmp_path / "DICOMDIR"), SCAN)


def test_a_fractional_slope_gives_floats(tmp_path):
    write_dicom_series(tmp_path, SCAN, RescaleSlope=0.5)
    np.testing.assert_array_equal(read_ct(tmp_path).voxels_kji, (SCAN.voxels_kji + 1024) / 2 - 1024)


@pytest.mark.parametrize(("stored", "hu"), [(-1024, -2048), (-2000, -3024), (-32768, -32768), (32767, -1024)])
def test_padding_is_never_read_as_tissue(tmp_path, stored, hu):
    voxels = SCAN.voxels_kji.astype(int)
    voxels[:, :5] = stored - 1024
    for file in write_dicom_series(tmp_path, SCAN.replace_voxels(voxels)):
        dataset = pydicom.dcmread(file)
        dataset.add_new("PixelPaddingValue", "SS", stored)
        dataset.save_as(file)
    ct = read_ct(tmp_path)
    validate_hounsfield_units(ct)
    assert set(ct.voxels_kji[:, :5].flat) == {hu}


def test_positions_rounded_to_a_tenth_still_give_the_true_spacing(tmp_path):
    for k, file in enumerate(write_dicom_series(tmp_path, create_noise_volume(slices=9))):
        update_tags(file, ImagePositionPatient=[0, 0, round(k * 0.625, 1)])
    assert read_ct(tmp_path).grid.spacing_kji_mm[0] == pytest.approx(0.625)


def test_the_study_is_the_same_from_a_directory_and_from_its_files(tmp_path):
    files = write_dicom_series(tmp_path, SCAN, PatientName="Müller^Jörg")
    study = read_ct(tmp_path).study
    assert study.patient_name == "Müller^Jörg"
    assert study.study_date == date(2024, 1, 31)
    assert study.slice_thickness_mm == 2.5
    assert read_study_from_files([*files, tmp_path / "gone"]) == replace(study, source_name=None)


def test_image_numbers_that_repeat_are_unknown(tmp_path):
    write_dicom_series(tmp_path, SCAN, InstanceNumber=0)
    assert {image.number for image in read_ct(tmp_path).study.images} == {None}


def test_several_series_are_listed_and_one_can_be_chosen(tmp_path):
    lung = create_noise_volume(seed=1, slices=4)
    write_dicom_series(tmp_path, SCAN, "a{}")
    files = write_dicom_series(
        tmp_path, lung, "b{}", SeriesNumber=7, SeriesDescription="Lung", SeriesInstanceUID="1.2.3"
    )
    with pytest.raises(SeriesSelectionError, match=r"(?s)2 CT series.*2: 'Axial', 6 slices.*7: 'Lung', 4 slices"):
        read_ct(tmp_path)
    for series_selector in (7, "Lung", "1.2.3"):
        assert_volumes_equal(read_ct(tmp_path, series_selector), lung)
    assert_volumes_equal(read_ct(files[2]), lung)
    with pytest.raises(SeriesSelectionError, match="no CT series 9"):
        read_ct(tmp_path, 9)


def test_phases_in_one_series_are_listed_separately(tmp_path):
    venous, series = create_noise_volume(seed=1), {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2"}
    write_dicom_series(tmp_path, SCAN, "a{}", AcquisitionNumber=2, **series)
    write_dicom_series(tmp_path, venous, "b{}", AcquisitionNumber=10, **series)
    with pytest.raises(InputError, match=r"(?s)2-1:.*2-2:"):
        read_ct(tmp_path)
    assert_volumes_equal(read_ct(tmp_path, "2-2"), venous)


def test_adjoining_acquisitions_are_one_volume(tmp_path):
    for k, file in enumerate(write_dicom_series(tmp_path, SCAN)):
        update_tags(file, AcquisitionNumber=k // 3)
    assert_volumes_equal(read_ct(tmp_path), SCAN)


def test_different_images_at_one_position_are_rejected(tmp_path):
    for seed, name in enumerate(("a{}", "b{}")):
        write_dicom_series(
            tmp_path, create_noise_volume(seed=seed), name, SeriesInstanceUID="1.2.3", StudyInstanceUID="1.2"
        )
    with pytest.raises(InputError, match="4D"):
        read_ct(tmp_path)


def test_missing_slices_are_counted(tmp_path):
    for file in write_dicom_series(tmp_path, create_noise_volume(slices=8))[2:4]:
        file.unlink()
    with pytest.raises(InputError, match=r"missing 2 of its slices: a gap of 7\.5 mm instead of 2\.5"):
        read_ct(tmp_path)


@pytest.mark.parametrize(("shift_mm", "cause"), [((0, 0, 0.8), "unevenly spaced"), ((4, 0, 0), "off a regular stack")])
def test_a_displaced_slice_is_rejected(tmp_path, shift_mm, cause):
    moved = (SCAN.grid.map_kji_to_lps([3, 0, 0]) + shift_mm).round(3).tolist()
    update_tags(write_dicom_series(tmp_path, SCAN)[3], ImagePositionPatient=moved)
    with pytest.raises(InputError, match=cause):
        read_ct(tmp_path)


@pytest.mark.parametrize("syntax", [None, uid.JPEGLSLossless, uid.JPEGLosslessSV1])
@pytest.mark.parametrize("truncated_length", [0, 100, 140, 400, 800, -1200, -300])
def test_a_truncated_last_slice_is_rejected(tmp_path, syntax, truncated_length):
    last = write_dicom_series(
        tmp_path, create_noise_volume(slices=3), transfer_syntax=None if syntax == uid.JPEGLosslessSV1 else syntax
    )[-1]
    if syntax == uid.JPEGLosslessSV1:
        convert_to_lossless_jpeg(last)
    last.write_bytes(last.read_bytes()[:truncated_length])
    with pytest.raises(InputError, match=r"003\.dcm is empty, truncated or corrupt"):
        read_ct(tmp_path)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "MR"}, "MR and no CT"),
        ({"Rows": 60000, "Columns": 60000}, "limit is 1,073,741,824"),
        ({"Rows": 12000, "Columns": 12000}, "truncated"),
        ({"PixelSpacing": None}, "a position and a pixel size"),
        ({"PixelSpacing": [0, 0]}, "impossible geometry"),
        ({"RescaleType": "MGML"}, "not in HU"),
    ],
)
def test_a_series_that_cannot_be_measured_is_rejected(tmp_path, tags, cause):
    write_dicom_series(tmp_path, SCAN, **tags)
    with pytest.raises(InputError, match=cause):
        read_ct(tmp_path)


def test_a_jpeg_ls_image_of_another_size_than_its_header_is_rejected(tmp_path):
    for file in write_dicom_series(tmp_path, SCAN, transfer_syntax=uid.JPEGLSLossless):
        update_tags(file, Rows=24, Columns=20)
    with pytest.raises(InputError, match="corrupt"):
        read_ct(tmp_path)


def test_a_single_slice_is_rejected(tmp_path):
    with pytest.raises(InputError, match="single CT slices"):
        read_ct(write_dicom_series(tmp_path, create_noise_volume(slices=1))[0])


def test_a_real_series_matches_itk(real_data):
    directory = real_data / "liver" / "ircad17"
    ct = read_ct(directory)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    np.testing.assert_array_equal(ct.voxels_kji, sitk.GetArrayViewFromImage(image))
    np.testing.assert_allclose(ct.ijk_to_lps @ [9, 8, 7, 1], [*image.TransformIndexToPhysicalPoint((9, 8, 7)), 1])


def test_rounded_direction_cosines_give_one_orthonormal_stack(tmp_path):
    for k, file in enumerate(write_dicom_series(tmp_path, SCAN)):
        update_tags(file, ImageOrientationPatient=[0.995, 0, 0, 0, 0.998, 0.002 * (k == 2)])
    assert_volumes_equal(read_ct(tmp_path), SCAN)


@pytest.mark.parametrize(("start", "stop"), [(3, 4), (0, 6)])
def test_identical_duplicate_slices_are_dropped(tmp_path, start, stop):
    write_dicom_series(tmp_path, SCAN, **ONE_SERIES)
    write_dicom_series(tmp_path, select_slices(SCAN, start, stop), "copy{}", uid.RLELossless, **ONE_SERIES)
    ct = read_ct(tmp_path)
    assert_volumes_equal(ct, SCAN)
    assert len(ct.study.dicom_files) == 6


@pytest.mark.parametrize("is_tagged", [True, False])
def test_overlapping_acquisitions_are_joined(tmp_path, is_tagged):
    second = select_slices(LONG_SCAN, 7, 16)
    second = second.replace_voxels(second.voxels_kji + (np.arange(9) < 3)[:, None, None])
    write_acquisitions(tmp_path, [select_slices(LONG_SCAN, 0, 10), second], is_tagged)
    ct = read_ct(tmp_path)
    assert_volumes_equal(ct, LONG_SCAN)
    assert "Overlapping acquisitions were joined" in ct.study.input_notes[0]


@pytest.mark.parametrize("is_tagged", [True, False])
def test_overlapping_acquisitions_with_different_enhancement_are_listed_separately(tmp_path, is_tagged):
    venous = select_slices(LONG_SCAN, 7, 16)
    venous = venous.replace_voxels(venous.voxels_kji + 40)
    write_acquisitions(tmp_path, [select_slices(LONG_SCAN, 0, 10), venous], is_tagged)
    with pytest.raises(SeriesSelectionError, match=r"(?s)2-1:.*2-2:"):
        read_ct(tmp_path)
    assert_volumes_equal(read_ct(tmp_path, "2-2"), venous)


def test_phases_at_alternating_positions_are_listed_separately(tmp_path):
    phases = [select_slices(LONG_SCAN, start, 16, 2) for start in (0, 1)]
    write_acquisitions(tmp_path, phases)
    with pytest.raises(SeriesSelectionError, match=r"(?s)2-1:.*2-2:"):
        read_ct(tmp_path)
    assert_volumes_equal(read_ct(tmp_path, "2-2"), phases[1])


@pytest.mark.parametrize("thick_stop", [4, 10])
def test_two_slice_spacings_are_resampled_to_the_finer(tmp_path, thick_stop):
    ramp = LONG_SCAN.replace_voxels(LONG_SCAN.voxels_kji[:1] + 10 * np.arange(16)[:, None, None])
    write_acquisitions(tmp_path, [select_slices(ramp, 0, thick_stop, 2), select_slices(ramp, thick_stop, 16)], False)
    ct = read_ct(tmp_path)
    assert_volumes_equal(ct, ramp)
    assert ct.study.input_notes == (
        "The slice spacing varies from 2.5 to 5 mm, so the series was resampled to 2.5 mm.",
    )
    assert ct.study.slice_thickness_mm == 5


def test_a_missing_slice_is_not_resampled_although_the_others_overlap(tmp_path):
    write_dicom_series(tmp_path, LONG_SCAN, SliceThickness=5)[7].unlink()
    with pytest.raises(InputError, match="missing 1 of its slices"):
        read_ct(tmp_path)


@pytest.mark.parametrize("rescale_type", ["Houndsfield Unit", "normalized", "CT number", "US"])
def test_a_free_text_rescale_type_is_accepted(tmp_path, rescale_type):
    write_dicom_series(tmp_path, SCAN, RescaleType=rescale_type)
    assert_volumes_equal(read_ct(tmp_path), SCAN)


@pytest.mark.parametrize("syntax", [None, uid.JPEGLSLossless, uid.JPEGLosslessSV1])
def test_monochrome1_does_not_invert_the_values(tmp_path, syntax):
    is_lossless_jpeg = syntax == uid.JPEGLosslessSV1
    for file in write_dicom_series(tmp_path, SCAN, transfer_syntax=None if is_lossless_jpeg else syntax):
        update_tags(
            convert_to_lossless_jpeg(file) if is_lossless_jpeg else file, PhotometricInterpretation="MONOCHROME1"
        )
    assert_volumes_equal(read_ct(tmp_path), SCAN)


def write_encapsulated_series(directory, syntax):
    for file in write_dicom_series(directory, SCAN.crop_to_box(np.s_[:2, :8, :8])):
        dataset = pydicom.dcmread(file)
        dataset.file_meta.TransferSyntaxUID, dataset.PixelData = syntax, pydicom.encaps.encapsulate([HTJ2K_FRAME])
        dataset.save_as(file)


def test_htj2k_is_read(tmp_path):
    write_encapsulated_series(tmp_path, uid.HTJ2KLossless)
    np.testing.assert_array_equal(read_ct(tmp_path).voxels_kji[1], np.add.outer(range(0, 1600, 200), range(8)) - 1324)


def test_an_unsupported_transfer_syntax_is_named(tmp_path):
    write_encapsulated_series(tmp_path, uid.JPEG2000MC)
    with pytest.raises(InputError, match=r"unsupported transfer syntax .JPEG 2000 Part 2"):
        read_ct(tmp_path)


@pytest.mark.parametrize(
    "tags",
    [
        {"SOPClassUID": uid.SecondaryCaptureImageStorage},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
        {"SeriesDescription": "Summary"},
        {"ImagePositionPatient": [0, 0, 0]},
        {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"]},
    ],
)
def test_summary_pages_and_projections_do_not_count_as_a_series(tmp_path, tags):
    write_dicom_series(tmp_path, SCAN)
    write_dicom_series(tmp_path, create_noise_volume(seed=1, slices=3), "page{}", SeriesNumber=9000, **tags)
    assert_volumes_equal(read_ct(tmp_path), SCAN)


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED", "MIP"]},
        {"SeriesDescription": "Lung_MinIP 8mm", "SliceThickness": 8},
    ],
)
def test_a_declared_projection_is_refused(tmp_path, tags):
    write_dicom_series(tmp_path, SCAN, **tags)
    with pytest.raises(InputError, match="intensity projection"):
        validate_scan(read_ct(tmp_path))


def test_a_thin_original_series_may_mention_its_projections(tmp_path):
    write_dicom_series(tmp_path, SCAN, SeriesDescription="Thins for MIP")
    assert read_ct(tmp_path).study.projection is None


def test_slices_that_each_have_their_own_uids_are_one_series(tmp_path):
    for file in write_dicom_series(tmp_path, SCAN):
        update_tags(file, SeriesInstanceUID=uid.generate_uid(), StudyInstanceUID=uid.generate_uid())
    ct = read_ct(tmp_path)
    assert_volumes_equal(ct, SCAN)
    assert "SeriesInstanceUID" in ct.study.input_notes[0]


@pytest.fixture
def zipped_series(tmp_path):
    with zipfile.ZipFile(tmp_path / "study.zip", "w", zipfile.ZIP_DEFLATED) as output:
        for index, file in enumerate(write_dicom_series(tmp_path / "source", SCAN)):
            output.write(file, f"{'../' * index}DICOM/{file.name}")
            output.writestr(f"__MACOSX/._{file.name}", b"")
    return tmp_path / "study.zip"


def test_an_archive_is_extracted_into_one_directory_for_the_lifetime_of_its_volume(zipped_series):
    ct = read_ct(zipped_series)
    assert_volumes_equal(ct, SCAN)
    assert ct.study.source_name == "study.zip"
    [directory] = {Path(file).parent for file in ct.study.dicom_files}
    assert len(list(directory.iterdir())) == 6
    del ct
    gc.collect()
    assert not directory.parents[1].exists()


def test_a_truncated_or_oversized_archive_is_rejected(zipped_series, monkeypatch):
    monkeypatch.setattr(archive, "MAX_EXTRACTED_BYTES", 1000)
    with pytest.raises(InputError, match="contains more than"):
        read_ct(zipped_series)
    zipped_series.write_bytes(zipped_series.read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated or corrupt"):
        read_ct(zipped_series)


@pytest.mark.parametrize(("pixel_representation", "expected_stored"), [(0, 0xFFE), (1, -2)])
def test_unused_high_bits_are_ignored(tmp_path, pixel_representation, expected_stored):
    for file in write_dicom_series(tmp_path, SCAN.replace_voxels(np.full(SCAN.grid.shape_kji, 0x5FFE - 1024))):
        update_tags(file, BitsStored=12, HighBit=11, PixelRepresentation=pixel_representation)
    assert set(read_ct(tmp_path).voxels_kji.flat) == {expected_stored - 1024}
