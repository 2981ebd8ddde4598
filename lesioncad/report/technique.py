"""The technique line of a report."""

from collections.abc import Iterator, Sequence

from lesioncad.images.imported import IMPORT_PREFIX
from lesioncad.images.study import ScanOverrides, Study
from lesioncad.report.formatting import format_quantity, join_nonempty


def format_ct_technique(exam_name: str, study: Study, slice_thickness_mm: float, reader_changes: Sequence[str]) -> str:
    """State only what the scan shows. Dose and contrast phase are not inferred."""
    series = study.series_number is not None and f"series {study.series_number}"
    thickness = (format_quantity(slice_thickness_mm, digits=2) or "").rstrip("0").rstrip(".")
    exam = f"{join_nonempty(exam_name, series, f'{thickness} mm slices')}. Computer-assisted measurements."
    return " ".join(
        [exam, *study.input_notes, *_describe_overrides(study.overrides), *list_import_notes(reader_changes)]
    )


def list_import_notes(reader_changes: Sequence[str]) -> list[str]:
    return [sentence for sentence in reader_changes if sentence.startswith(IMPORT_PREFIX)]


def _describe_overrides(overrides: ScanOverrides) -> Iterator[str]:
    if overrides.nifti_geometry:
        yield f"The geometry is the NIfTI header's {overrides.nifti_geometry}, as the reader chose."
    if overrides.phase:
        yield f"Phase {overrides.phase[0]} of {overrides.phase[1]} interleaved phases."
    if overrides.spacing_mm:
        yield f"The reader set the voxel size to {' x '.join(f'{size:g}' for size in overrides.spacing_mm)} mm."
    if overrides.flip:
        yield f"The reader flipped the scan {' and '.join(overrides.flip)}."
    if overrides.situs_inversus:
        yield "Situs inversus, as the reader declared."
    if overrides.skip_scan_checks:
        yield "The checks of the scan's orientation, spacing and type were switched off."
