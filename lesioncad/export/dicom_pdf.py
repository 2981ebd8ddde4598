"""The PDF report as a DICOM Encapsulated PDF."""

from typing import Any

import highdicom as hd
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from lesioncad.export.bundle import ExportBundle

_IMAGING_REPORT = sr.CodedConcept("18748-4", "LN", "Diagnostic Imaging Report")


def build_encapsulated_pdf(
    pdf: bytes, bundle: ExportBundle, source_header: Dataset, series_attributes: dict[str, Any]
) -> Dataset:
    """Return `pdf` as an object in the patient and study of `source_header`."""
    dataset = hd.SOPClass(
        study_instance_uid=source_header.StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        transfer_syntax_uid=ExplicitVRLittleEndian,
        modality="DOC",
        **series_attributes,
    )
    dataset.copy_patient_and_study_information(source_header)
    dataset.ConversionType = "WSD"  # Workstation.
    dataset.AcquisitionDateTime = None
    dataset.BurnedInAnnotation = "YES"
    dataset.DocumentTitle = bundle.report.title
    dataset.ConceptNameCodeSequence = [_IMAGING_REPORT]
    dataset.VerificationFlag = "VERIFIED" if bundle.signature else "UNVERIFIED"
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    dataset.EncapsulatedDocumentLength = len(pdf)
    return dataset
