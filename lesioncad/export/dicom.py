"""A DICOM Segmentation, and a TID 1500 measurement report that refers to it, and the encapsulated PDF."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code as DicomCode
from pydicom.uid import generate_uid

from lesioncad import __version__
from lesioncad.errors import InputError
from lesioncad.export.bundle import (
    DICOM_PDF_FILE,
    DICOM_SEG_FILE,
    DICOM_SR_FILE,
    GENERATOR_NAME,
    DicomQuantity,
    ExportBundle,
    ExportSegment,
)
from lesioncad.export.dicom_codes import build_finding_site, convert_to_dicom_code, iterate_lesion_evaluations
from lesioncad.export.dicom_content import align_measurements, build_evaluations
from lesioncad.export.dicom_pdf import build_encapsulated_pdf
from lesioncad.export.dicom_source import DicomSource, read_dicom_source
from lesioncad.images.volume import Volume
from lesioncad.io.dicom.header import suppress_dicom_warnings
from lesioncad.report.signature import Signature

_SOFTWARE_NAME = "LesionCAD"
_DEVICE_UID = "2.25.233161067243344377201224866276821474721"
_SEG_SERIES_NUMBER, _SR_SERIES_NUMBER, _PDF_SERIES_NUMBER = 9001, 9002, 9003
_MAX_PERSON_NAME_LENGTH = 64
_DEFORMABLE = DicomCode("123111", "DCM", "Deformable Models")
_ALGORITHM_FAMILIES = {
    "auto": DicomCode("123110", "DCM", "Artificial Intelligence"),
    "mem": DicomCode("123107", "DCM", "Cluster Analysis"),
    "gvf-snake": _DEFORMABLE,
    "rbac": _DEFORMABLE,
}
_CT_PROCEDURE = DicomCode("25045-6", "LN", "CT unspecified body region")
_ANY_PROCEDURE = DicomCode("363679005", "SCT", "Imaging procedure")
_MEAN = DicomCode("373098007", "SCT", "Mean")
_DEVICE = sr.CodedConcept("121007", "DCM", "Device")


def write_dicom_objects(output_directory: Path, bundle: ExportBundle, label_map: Volume, pdf: bytes | None) -> None:
    """Write the SEG, the SR and `pdf`. A SEG needs at least one segment, so a case without any has none."""
    bundle = replace(bundle, segments=align_measurements(bundle.segments))
    with suppress_dicom_warnings():
        source = read_dicom_source(bundle.study, label_map)
        try:
            segmentation = _build_segmentation(bundle, source) if bundle.segments else None
            report = _build_measurement_report(bundle, source, segmentation)
        except (ValueError, AttributeError) as error:  # highdicom raises these for a non-conformant header.
            raise InputError(f"The source is not valid DICOM: {error} Export it again, or without DICOM.") from error
        if segmentation is not None:
            if "FrameOfReferenceUID" not in segmentation:  # The standard then requires this; highdicom omits it.
                segmentation.PatientOrientation = source.headers[0].get("PatientOrientation")
            _save_as_utf8(segmentation, output_directory / DICOM_SEG_FILE)
        _save_as_utf8(report, output_directory / DICOM_SR_FILE)
        if pdf:
            series_attributes = _build_series_attributes(_PDF_SERIES_NUMBER, _format_description("report", bundle))
            document = build_encapsulated_pdf(pdf, bundle, source.headers[0], series_attributes)
            _save_as_utf8(document, output_directory / DICOM_PDF_FILE)


def _save_as_utf8(dataset: Dataset, path: Path) -> None:
    """Save `dataset` in UTF-8. highdicom 0.27 has no `specific_character_set` argument, so it is set here."""
    list(dataset.iterall())  # Decodes the sequences copied from the source, which still hold its encoding.
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.save_as(path)


def _format_description(content_name: str, bundle: ExportBundle) -> str:
    return f"{_SOFTWARE_NAME} {content_name}{' (provisional)' if bundle.provisional else ''}"


def _mark_verified(report: Dataset, signature: Signature, source_header: Dataset) -> None:
    """Record the signature. highdicom's own arguments would record the time of export."""
    observer = Dataset()
    # These characters separate values and name groups.
    observer.VerifyingObserverName = re.sub(r"[\\=^]", " ", signature.reader or "")[:_MAX_PERSON_NAME_LENGTH]
    observer.VerifyingObserverIdentificationCodeSequence = []
    observer.VerifyingOrganization = source_header.get("InstitutionName") or "Not stated"
    observer.VerificationDateTime = f"{signature.signed_at:%Y%m%d%H%M%S%z}"
    report.VerificationFlag, report.VerifyingObserverSequence = "VERIFIED", [observer]


def _build_series_attributes(number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": generate_uid(prefix=None),
        "sop_instance_uid": generate_uid(prefix=None),
        "series_number": number,
        "series_description": description,
        "instance_number": 1,
        "manufacturer": _SOFTWARE_NAME,
        "manufacturer_model_name": _SOFTWARE_NAME,
        "software_versions": __version__,
        "device_serial_number": "1",
    }


def _build_segmentation(bundle: ExportBundle, source: DicomSource) -> hd.seg.Segmentation:
    """Build the SEG. DICOM numbers segments from 1 without gaps, so only a segment's name gives its label."""
    labels = [segment.label for segment in bundle.segments]
    number_by_label = np.zeros(max(labels) + 1, source.labels.dtype)
    number_by_label[labels] = range(1, len(labels) + 1)
    if labels != number_by_label[labels].tolist():
        for plane in source.labels:
            plane[...] = number_by_label[plane]
    algorithm = hd.AlgorithmIdentificationSequence(
        f"{_SOFTWARE_NAME} {bundle.method}", _ALGORITHM_FAMILIES[bundle.method], __version__
    )
    return hd.seg.Segmentation(
        source.headers,
        source.labels,
        hd.seg.SegmentationTypeValues.BINARY,
        [_build_segment_description(number, segment, algorithm) for number, segment in enumerate(bundle.segments, 1)],
        content_label="LESIONCAD",
        content_description=f"{'Provisional' if bundle.provisional else 'Reviewed'}; research use only",
        **_build_series_attributes(_SEG_SERIES_NUMBER, f"{_SOFTWARE_NAME} segmentation"),
    )


def _build_segment_description(
    number: int, segment: ExportSegment, algorithm: hd.AlgorithmIdentificationSequence
) -> hd.seg.SegmentDescription:
    structure = segment.structure
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name,
        segmented_property_category=convert_to_dicom_code(structure.category),
        segmented_property_type=convert_to_dicom_code(structure.property_type),
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.SEMIAUTOMATIC,
        algorithm_identification=algorithm,
        tracking_id=segment.name,
        tracking_uid=generate_uid(prefix=None),
        anatomic_regions=[convert_to_dicom_code(structure.region)] if structure.region else None,
        display_color=hd.color.CIELabColor.from_rgb(
            *(round(255 * channel) for channel in structure.get_colour(segment.label))
        ),
    )


def _build_measurement_report(
    bundle: ExportBundle, source: DicomSource, segmentation: hd.seg.Segmentation | None
) -> sr.Comprehensive3DSR:
    device = sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, name=GENERATOR_NAME)
    if segmentation is None:
        groups, evidence = [], source.headers
    else:
        groups = [
            _build_measurement_group(number, segment, source, segmentation)
            for number, segment in enumerate(bundle.segments, 1)
        ]
        evidence = [*source.headers, segmentation]
    # highdicom requires a measurement group, although TID 1500 allows a report of qualitative evaluations alone.
    placeholder = sr.MeasurementsAndQualitativeEvaluations(sr.TrackingIdentifier(identifier=_SOFTWARE_NAME))
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(_DEVICE, device)),
        procedure_reported=_CT_PROCEDURE if bundle.study.modality == "CT" else _ANY_PROCEDURE,
        imaging_measurements=groups[:1] or [placeholder],
    )
    content[0].ContentSequence.append(build_evaluations(bundle))
    report = sr.Comprehensive3DSR(
        evidence=evidence,
        content=content,
        is_complete=True,
        is_final=not bundle.provisional,
        **_build_series_attributes(_SR_SERIES_NUMBER, _format_description("measurements", bundle)),
    )
    if bundle.signature:
        _mark_verified(report, bundle.signature, source.headers[0])
    if groups:
        # highdicom copies and searches all of its content, which takes seconds for many lesions.
        report.ContentSequence[-2].ContentSequence.extend([group[0] for group in groups[1:]])
    else:
        del report.ContentSequence[-2]
    return report


def _build_measurement_group(
    number: int, segment: ExportSegment, source: DicomSource, segmentation: hd.seg.Segmentation
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    structure, description = segment.structure, segmentation.SegmentSequence[number - 1]
    series = sr.SourceSeriesForSegmentation(source.headers[0].SeriesInstanceUID)
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(description.TrackingUID, description.TrackingID),
        referenced_segment=sr.ReferencedSegment(
            segmentation.SOPClassUID, segmentation.SOPInstanceUID, number, source_series=series
        ),
        finding_type=convert_to_dicom_code(structure.property_type),
        finding_sites=[build_finding_site(segment)],
        qualitative_evaluations=[sr.QualitativeEvaluation(*codes) for codes in iterate_lesion_evaluations(segment)],
        measurements=[
            sr.Measurement(
                convert_to_dicom_code(quantity.concept),
                float(value),
                convert_to_dicom_code(quantity.unit),
                derivation=_MEAN if quantity is DicomQuantity.MEAN_HU else None,
            )
            for quantity, value in segment.measurements.items()
            if value is not None
        ],
    )
