"""The patient, study and series identification of a scan."""

from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from typing import Self

IDENTIFYING_AGE_YEARS = 90
"""From this age on, an exact age identifies a patient."""


class PatientAxis(StrEnum):
    """In the order of the LPS coordinates."""

    LEFT_RIGHT = "left-right"
    FRONT_BACK = "front-back"
    HEAD_FOOT = "head-foot"


class NiftiGeometry(StrEnum):
    """The part of a NIfTI header to trust. PIXDIM is its voxel size with the sform's directions."""

    SFORM = "sform"
    QFORM = "qform"
    PIXDIM = "pixdim"


@dataclass(frozen=True, kw_only=True)
class ScanOverrides:
    """The user's answers to the scan checks: see `read_ct`."""

    nifti_geometry: NiftiGeometry | None = None
    phase: tuple[int, int] | None = None
    spacing_mm: tuple[float, ...] | None = None
    flip: tuple[PatientAxis, ...] = ()
    situs_inversus: bool = False
    skip_scan_checks: bool = False

    @property
    def changes_geometry(self) -> bool:
        return bool(self.phase or self.spacing_mm or self.flip)


@dataclass(frozen=True)
class SourceImage:
    """One DICOM slice or frame of the source series."""

    number: int | None
    position_lps_mm: tuple[float, float, float]


@dataclass(frozen=True)
class Study:
    """Identification of a scan. Attributes that the source lacks are None."""

    source_name: str | None = None
    patient_name: str | None = None
    patient_id: str | None = None
    study_date: date | None = None
    accession_number: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    series_number: int | None = None
    series_description: str | None = None
    slice_thickness_mm: float | None = None
    images: tuple[SourceImage, ...] = ()
    dicom_files: tuple[str, ...] = ()
    modality: str | None = None
    patient_birth_date: date | None = None
    patient_sex: str | None = None
    """DICOM's code: M, F or O."""
    patient_age_years: float | None = None
    """In completed years. None from 90 on, where an age identifies a patient."""
    projection: str | None = None
    """The name of the projection, such as "maximum intensity projection", if the header declares one."""
    input_notes: tuple[str, ...] = ()
    """Report sentences on how the scan was read. They contain no identifiers."""
    overrides: ScanOverrides = ScanOverrides()
    convolution_kernel: str | None = None
    frame_of_reference_uid: str | None = None

    @property
    def may_be_ct(self) -> bool:
        """Whether the modality allows CT. Converters often write OT ("other") for a CT."""
        return self.modality in (None, "CT", "OT")

    def add_notes(self, *notes: str) -> Self:
        return replace(self, input_notes=tuple(dict.fromkeys((*self.input_notes, *notes))))
