"""Parsing DICOM headers: the geometry of each slice, and the identification of the study."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import ImplicitVRLittleEndian

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, Point, as_point
from lesioncad.images.study import IDENTIFYING_AGE_YEARS, SourceImage, Study

_LEADING_TAG_GROUPS = (b"\x02\x00", b"\x08\x00")
_PROJECTION_PATTERNS = {
    "maximum intensity projection": r"(THIN|SLAB)?MIPS?|MAX[_ ]?IP|MAXIMUM",
    "minimum intensity projection": r"MIN[_ ]?IP|MINIMUM",
}
_MAX_THIN_SLICE_MM = 3
_MAX_COSINE_ERROR = 0.02


@dataclass(frozen=True, eq=False)
class DicomSlice:
    """A single-frame file, or one frame of an enhanced multi-frame file."""

    file: Path
    header: Dataset
    frame_index: int
    image_number: int | None
    position_lps_mm: Point
    plane_geometry: tuple[float, ...]
    """Rows, columns, their spacings in mm, and the six direction cosines. Equal throughout a stack."""
    thickness_mm: float | None
    rescale_slope: float
    rescale_intercept: float
    rescale_type: str
    phase: str
    """Distinguishes the slices of one series that have the same position."""

    @property
    def shape_ji(self) -> tuple[int, int]:
        return int(self.plane_geometry[0]), int(self.plane_geometry[1])

    @property
    def normal_lps(self) -> FloatArray:
        return np.cross(self.plane_geometry[4:7], self.plane_geometry[7:])


def create_corrupt_file_error(file: Path) -> InputError:
    return InputError(f"The DICOM file {file.name} is empty, truncated or corrupt. Copy or export the series again.")


@contextmanager
def suppress_dicom_warnings() -> Iterator[None]:
    """Ignore warnings: pydicom's quote header values, which must stay out of logs."""
    with warnings.catch_warnings(action="ignore"):
        yield


def is_dicom_file(file: Path) -> bool:
    with file.open("rb") as stream:
        prefix = stream.read(132)
    return prefix[128:] == b"DICM" or prefix[:2] in _LEADING_TAG_GROUPS


def read_dicom_dataset(file: Path, with_pixels: bool = False) -> Dataset | None:
    """Read a DICOM file, with or without its preamble; return None for any other file."""
    if not is_dicom_file(file):
        return None
    with file.open("rb") as stream:
        dataset = pydicom.dcmread(stream, stop_before_pixels=not with_pixels, force=True)
        dataset.end_offset = stream.tell()  # Without pixels, the offset of their element.
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def parse_slices(file: Path, header: Dataset) -> list[DicomSlice]:
    """Return the frames that have a patient position. Scouts, reports and screen captures have none."""
    if not header.get("Rows") or header.get("SamplesPerPixel", 1) != 1 or "LOCALIZER" in str(header.get("ImageType")):
        return []
    if "PerFrameFunctionalGroupsSequence" not in header:
        if int(header.get("NumberOfFrames") or 1) > 1:
            return []
        slices = [_parse_slice(file, header, [header], 0, header.get("InstanceNumber"))]
    else:
        shared_macros = _get_functional_group_macros(header.get("SharedFunctionalGroupsSequence") or [])
        slices = [
            _parse_slice(
                file,
                header,
                [*_get_functional_group_macros([groups]), *shared_macros, header],
                frame_index,
                frame_index + 1,
            )
            for frame_index, groups in enumerate(header.PerFrameFunctionalGroupsSequence)
        ]
    return [dicom_slice for dicom_slice in slices if dicom_slice]


def parse_study_header(header: Dataset, source_name: str | None = None) -> Study:
    """Return the patient, study and series identification in `header`."""

    def get_text(keyword: str) -> str | None:
        return str(header.get(keyword) or "").strip() or None

    with suppress_dicom_warnings():
        series_number = get_text("SeriesNumber")
        return Study(
            source_name=source_name,
            patient_name=get_text("PatientName"),
            patient_id=get_text("PatientID"),
            study_date=_parse_date(get_text("StudyDate")),
            accession_number=get_text("AccessionNumber"),
            study_uid=get_text("StudyInstanceUID"),
            series_uid=get_text("SeriesInstanceUID"),
            series_number=int(series_number) if series_number and series_number.isdecimal() else None,
            series_description=get_text("SeriesDescription"),
            modality=get_text("Modality"),
            patient_birth_date=_parse_date(get_text("PatientBirthDate")),
            patient_sex=get_text("PatientSex"),
            patient_age_years=_parse_age_years(*map(get_text, ("PatientAge", "PatientBirthDate", "StudyDate"))),
            convolution_kernel=get_text("ConvolutionKernel"),
            frame_of_reference_uid=get_text("FrameOfReferenceUID"),
        )


def find_projection_name(header: Dataset) -> str | None:
    """Return the kind of intensity projection that `header` declares, or None.

    The description of an original thin series is ignored, since it may name the projections made from it.
    """
    keywords = ["ImageType", "VolumeBasedCalculationTechnique", "DerivationDescription"]
    if "ORIGINAL" not in str(header.get("ImageType")) or float(header.get("SliceThickness") or 0) > _MAX_THIN_SLICE_MM:
        keywords.append("SeriesDescription")
    text = " ".join(str(header.get(keyword)) for keyword in keywords).upper()
    return next(
        (name for name, pattern in _PROJECTION_PATTERNS.items() if re.search(f"(?<![A-Z])({pattern})(?![A-Z])", text)),
        None,
    )


def build_study_from_slices(slices: Sequence[DicomSlice], source_name: str | None) -> Study:
    """Return the first slice's identification, with the thickness, image numbers and files of all `slices`."""
    # Some writers give every slice the same number, which would point the reader at the wrong image.
    has_unique_numbers = len({dicom_slice.image_number for dicom_slice in slices}) == len(slices)
    return replace(
        parse_study_header(slices[0].header, source_name),
        projection=find_projection_name(slices[0].header),
        slice_thickness_mm=max(
            (dicom_slice.thickness_mm for dicom_slice in slices if dicom_slice.thickness_mm), default=None
        ),
        images=tuple(
            SourceImage(dicom_slice.image_number if has_unique_numbers else None, dicom_slice.position_lps_mm)
            for dicom_slice in slices
        ),
        dicom_files=tuple(dict.fromkeys(str(dicom_slice.file.absolute()) for dicom_slice in slices)),
    )


def read_study_from_files(files: Iterable[str | PathLike[str]], source_name: str | None = None) -> Study:
    """Return the study of a series that another reader, such as Slicer's, loaded. Missing files are skipped."""
    with suppress_dicom_warnings():
        headers = {file: header for file in map(Path, files) if file.is_file() and (header := read_dicom_dataset(file))}
        if slices := [dicom_slice for file, header in headers.items() for dicom_slice in parse_slices(file, header)]:
            return build_study_from_slices(slices, source_name)
    study = parse_study_header(next(iter(headers.values()), Dataset()), source_name)
    return replace(study, dicom_files=tuple(str(file.absolute()) for file in headers))


def _get_functional_group_macros(groups: Iterable[Dataset]) -> list[Dataset]:
    return [macro.value[0] for group in groups for macro in group if macro.VR == "SQ" and macro.value]


def _parse_slice(
    file: Path, header: Dataset, sources: list[Dataset], frame_index: int, image_number: Any
) -> DicomSlice | None:
    """Return one frame, or None if it lacks geometry. Each attribute comes from the first of `sources` that has it."""

    def get_value(keyword: str) -> Any:
        return next((value for source in sources if (value := source.get(keyword)) not in (None, "")), None)

    position, cosines, spacing = map(get_value, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
    if position is None or cosines is None or spacing is None:
        return None
    if len(cosines) != 6 or len(spacing) != 2:
        raise ValueError(
            f"ImageOrientationPatient has {len(cosines)} values and PixelSpacing {len(spacing)}. Expected 6 and 2."
        )
    return DicomSlice(
        file=file,
        header=header,
        frame_index=frame_index,
        image_number=int(image_number) if isinstance(image_number, int) else None,
        position_lps_mm=as_point(list(position)),
        plane_geometry=(*map(float, (header.Rows, header.Columns, *spacing)), *_orthonormalise(*map(float, cosines))),
        thickness_mm=float(get_value("SliceThickness") or 0) or None,
        rescale_slope=float(get_value("RescaleSlope") or 1),
        rescale_intercept=float(get_value("RescaleIntercept") or 0),
        rescale_type=str(get_value("RescaleType") or "HU"),
        phase=str(
            get_value("TemporalPositionIndex")
            or get_value("TemporalPositionIdentifier")
            or get_value("AcquisitionNumber")
        ),
    )


def _parse_age_years(age_text: str | None, birth_text: str | None, study_text: str | None) -> float | None:
    """Return the age from PatientAge, or else from the two dates. Anonymisers write 0 years, or a birth in 1900."""
    birth_date, study_date = _parse_date(birth_text), _parse_date(study_text)
    if age_text and age_text[:-1].isdecimal() and age_text.endswith("Y"):
        years = int(age_text[:-1])
    elif birth_date and study_date:
        is_before_birthday = (study_date.month, study_date.day) < (birth_date.month, birth_date.day)
        years = study_date.year - birth_date.year - is_before_birthday
    else:
        return None
    return float(years) if 0 < years < IDENTIFYING_AGE_YEARS else None


@lru_cache(maxsize=16)
def _orthonormalise(*cosines: float) -> tuple[float, ...]:
    """Return the nearest orthonormal pair of directions, if `cosines` differs from it only by rounding."""
    directions = np.reshape(cosines, (2, 3))
    if not 1e-6 < np.abs(directions @ directions.T - np.eye(2)).max() < 2 * _MAX_COSINE_ERROR:
        return cosines
    left, _, right = np.linalg.svd(directions, full_matrices=False)
    return tuple((left @ right).round(10).ravel().tolist())


def _parse_date(text: str | None) -> date | None:
    try:
        return date.fromisoformat((text or "").replace(".", ""))
    except ValueError:
        return None
