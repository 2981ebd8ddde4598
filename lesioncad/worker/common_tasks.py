"""The worker tasks and task arguments that the Slicer modules share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lesioncad.errors import InputError
from lesioncad.follow_up.alignment import Alignment
from lesioncad.images.patient_identity import deidentify_study
from lesioncad.liver.findings import LiverFindings
from lesioncad.lung.findings import ChestFindings
from lesioncad.progress import Progress
from lesioncad.report.formatting import join_nonempty
from lesioncad.report.free_text import FreeText
from lesioncad.report.signature import Signature
from lesioncad.worker.protocol import PartialExportError
from lesioncad.worker.volume_data import VolumeData

if TYPE_CHECKING:
    from lesioncad.export.bundle import ExportBundle


@dataclass(frozen=True)
class ExportOptions:
    output_directory: Path
    include_identifiers: bool
    write_dicom: bool
    edit_log: tuple[str, ...]
    """One report sentence for each manual edit of the segmentation."""
    free_text: FreeText
    signature: Signature | None

    def export_bundle(self, bundle: "ExportBundle") -> Path:
        """Write `bundle` and return the report's path."""
        from lesioncad.export.writer import DicomExportError, write_bundle

        try:
            return write_bundle(
                replace(bundle, free_text=self.free_text, signature=None if bundle.provisional else self.signature),
                self.output_directory,
                include_identifiers=self.include_identifiers,
                write_dicom=self.write_dicom,
            )
        except DicomExportError as error:
            raise PartialExportError(str(error), error.report_path) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.output_directory.parent}: {error.strerror}. Choose another directory."
            ) from None


def read_case_name(progress: Progress, dicom_files: tuple[str, ...], volume_name: str) -> str:
    """Return the patient's ID, or else name, and the study date. Without a DICOM identity, return `volume_name`."""
    from lesioncad.io.dicom.header import read_dicom_dataset

    for header in filter(None, map(read_dicom_dataset, filter(Path.is_file, map(Path, dicom_files)))):
        if patient := header.get("PatientID") or header.get("PatientName"):
            return join_nonempty(patient, header.get("StudyDate"), separator="-")
    return volume_name


def align_scans(
    progress: Progress, prior_scan: VolumeData, current_scan: VolumeData
) -> tuple[Alignment, tuple[int, int]]:
    """Register two scans. Return the alignment, and the digests of the prior and the current scan."""
    from lesioncad.follow_up.registration import register_scans

    return register_scans(prior_scan.ct, current_scan.ct, progress), (prior_scan.digest, current_scan.digest)


def deidentify_findings[Findings: (ChestFindings, LiverFindings)](findings: Findings) -> Findings:
    """Return `findings` without patient identifiers. Every task that returns CT findings must call this.

    Slicer stores findings in the scene, where a hidden copy of the identifiers would survive de-identification.
    """
    return replace(findings, study=deidentify_study(findings.study))
