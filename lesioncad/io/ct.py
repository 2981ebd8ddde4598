"""Reading a CT or a label map from any supported file or directory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.overrides import apply_overrides
from lesioncad.images.study import NiftiGeometry, PatientAxis, ScanOverrides
from lesioncad.images.volume import Volume
from lesioncad.io.archive import ExtractedArchive, is_zip_archive
from lesioncad.io.volume_files import is_volume_file, read_volume_file

_SPACING_RANGE_MM = (0.01, 50.0)


def read_ct(
    path: str | PathLike[str],
    series: str | int | None = None,
    *,
    nifti_geometry: NiftiGeometry | str | None = None,
    phase: Sequence[int] | None = None,
    spacing_mm: Sequence[float] | None = None,
    flip: Iterable[PatientAxis | str] | str = (),
    situs_inversus: bool = False,
    skip_scan_checks: bool = False,
) -> Volume:
    """Read DICOM, NRRD, NIfTI or MetaImage, or a ZIP archive of one. The analyses check it, with `validate_scan`.

    `series` selects one of a directory's DICOM series by number, UID or description. The path of one slice
    selects its series. The other parameters settle a failed check: `nifti_geometry` is the part of a contradictory
    header to trust, `phase` the number and the count of interleaved phases, `spacing_mm` the true voxel size in the
    file's axis order, and `flip` the patient axes along which the header is mirrored.
    """
    try:
        phase_number, phase_count = phase or (1, 1)
        overrides = ScanOverrides(
            nifti_geometry=NiftiGeometry(nifti_geometry) if nifti_geometry else None,
            phase=(phase_number, phase_count) if phase else None,
            spacing_mm=None if spacing_mm is None else tuple(map(float, spacing_mm)),
            flip=tuple(dict.fromkeys(map(PatientAxis, [flip] if isinstance(flip, str) else flip))),
            situs_inversus=situs_inversus,
            skip_scan_checks=skip_scan_checks,
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"An argument of read_ct is invalid: {error}.") from None
    with open_input_path(path) as source:
        volume = _read_source(source, None if series is None else str(series), overrides.nifti_geometry)
    volume = apply_overrides(volume, overrides)
    validate_geometry(volume, source.name)
    return volume


@contextmanager
def open_input_path(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield the absolute path. Raise InputError if it is missing, empty, unreadable or too large for memory."""
    source = Path(path).absolute()
    try:
        if not source.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if source.is_file() and source.stat().st_size == 0:
            raise InputError(f"{source.name} is empty. Copy or export it again.")
        yield source
    except OSError as error:
        raise InputError(f"{error.filename or source} cannot be read: {error.strerror}. Check the path.") from error
    except MemoryError:
        raise InputError(f"{source.name} does not fit in memory. Crop it, or close other programs.") from None


def _read_source(source: Path, series: str | None, nifti_geometry: NiftiGeometry | None) -> Volume:
    if is_zip_archive(source):
        return _read_archive(source, series, nifti_geometry)
    if is_volume_file(source):
        return read_volume_file(source, nifti_geometry)
    # Importing pydicom takes longer than reading a small NRRD.
    from lesioncad.io.dicom.volume import read_dicom_volume

    return read_dicom_volume(source, series)


def _read_archive(source: Path, series: str | None, nifti_geometry: NiftiGeometry | None) -> Volume:
    """Read an archive's DICOM series or, if it contains no DICOM, its only volume file."""
    from lesioncad.io.dicom.header import is_dicom_file

    archive = ExtractedArchive(source)
    files = sorted(filter(Path.is_file, archive.directory.rglob("*")))
    volume_files = [] if any(map(is_dicom_file, files)) else list(filter(is_volume_file, files))
    if len(volume_files) > 1:
        raise InputError(
            f"{source.name} contains {len(volume_files)} volume files. Extract it, and give the CT's file."
        )
    volume = _read_source(volume_files[0] if volume_files else archive.directory, series, nifti_geometry)
    # A DICOM export reads the files again.
    return replace(volume, study=replace(volume.study, dicom_files=archive.retain_files(volume.study.dicom_files)))


def validate_geometry(volume: Volume, source_name: str) -> None:
    """Raise InputError if the spacing is outside `_SPACING_RANGE_MM`, or the matrix is degenerate or not finite."""
    spacing_mm = volume.grid.spacing_kji_mm
    is_plausible = np.all((spacing_mm >= _SPACING_RANGE_MM[0]) & (spacing_mm <= _SPACING_RANGE_MM[1]))
    if not (
        is_plausible and np.isfinite(volume.ijk_to_lps).all() and volume.grid.voxel_volume_mm3 > 0.1 * spacing_mm.prod()
    ):
        sizes = " x ".join(f"{size:.3g}" for size in spacing_mm[::-1])
        raise InputError(
            f"{source_name} has an impossible geometry (voxels of {sizes} mm). "
            f"Export it again, with positions in millimetres."
        )
