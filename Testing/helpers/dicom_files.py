"""Writing a Volume as CT DICOM, the way scanners and archives do."""

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

INTERCEPT_HU = -1024


def write_dicom_series(directory, volume, file_name_pattern="{:03}.dcm", transfer_syntax=None, **tags):
    """Write one file per slice, numbered from 1 along k. `tags` are DICOM keywords, set on every file."""
    tags = _create_identity_tags() | tags
    files = []
    for k in range(len(volume.voxels_kji)):
        dataset = _create_image_dataset(volume.voxels_kji[k], uid.CTImageStorage)
        dataset.update(
            {"InstanceNumber": k + 1}
            | _create_position_tags(volume, k)
            | _create_orientation_tags(volume)
            | _create_pixel_measure_tags(volume)
        )
        dataset.update({"RescaleSlope": 1, "RescaleIntercept": INTERCEPT_HU} | tags)
        files.append(_save_dataset(dataset, directory / file_name_pattern.format(k + 1), transfer_syntax))
    return files


def write_enhanced_dicom(file, volume, intercepts=None, transfer_syntax=None, **tags):
    """Write one enhanced multi-frame file, whose frames may each have their own rescale intercept."""
    intercepts = intercepts or [INTERCEPT_HU] * len(volume.voxels_kji)
    shifted = volume.voxels_kji + INTERCEPT_HU - np.reshape(intercepts, (-1, 1, 1))
    dataset = _create_image_dataset(shifted, uid.EnhancedCTImageStorage)
    dataset.update({"InstanceNumber": 1, "NumberOfFrames": len(intercepts)} | _create_identity_tags() | tags)
    dataset.SharedFunctionalGroupsSequence = _create_sequence(
        PlaneOrientationSequence=_create_sequence(**_create_orientation_tags(volume)),
        PixelMeasuresSequence=_create_sequence(**_create_pixel_measure_tags(volume)),
    )
    dataset.PerFrameFunctionalGroupsSequence = [
        _create_sequence(
            PlanePositionSequence=_create_sequence(**_create_position_tags(volume, k)),
            PixelValueTransformationSequence=_create_sequence(
                RescaleSlope=1, RescaleIntercept=intercept, RescaleType="HU"
            ),
        )[0]
        for k, intercept in enumerate(intercepts)
    ]
    return _save_dataset(dataset, file, transfer_syntax)


def _create_identity_tags():
    return {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "Phantom^Test",
        "PatientID": "P-001",
        "PatientBirthDate": "",
        "PatientSex": "O",
        "StudyDate": "20240131",
        "StudyTime": "101500",
        "StudyID": "1",
        "AccessionNumber": "A-001",
        "ReferringPhysicianName": "",
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(),
        "PositionReferenceIndicator": "",
        "SeriesNumber": 2,
        "SeriesDescription": "Axial",
        "Modality": "CT",
        "Manufacturer": "",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
    }


def _create_image_dataset(hu, sop_class):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, uid.generate_uid()
    dataset.set_pixel_data((np.rint(hu) - INTERCEPT_HU).astype(np.int16), "MONOCHROME2", 16)
    return dataset


def _format_decimals(numbers):
    return [f"{number:.9g}" for number in np.ravel(numbers)]


def _create_position_tags(volume, k):
    return {"ImagePositionPatient": _format_decimals(volume.grid.map_kji_to_lps([k, 0, 0]))}


def _create_orientation_tags(volume):
    directions = volume.grid.steps_kji_lps_mm / volume.grid.spacing_kji_mm[:, None]
    return {"ImageOrientationPatient": _format_decimals(directions[[2, 1]])}


def _create_pixel_measure_tags(volume):
    thickness, *spacing = _format_decimals(volume.grid.spacing_kji_mm)
    return {"PixelSpacing": spacing, "SliceThickness": thickness}


def _create_sequence(**tags):
    item = Dataset()
    item.update(tags)
    return [item]


def _save_dataset(dataset, file, syntax):
    if syntax and syntax.is_compressed:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    file.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(file, enforce_file_format=True)
    return file
