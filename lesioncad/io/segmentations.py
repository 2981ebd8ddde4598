"""Reading a segmentation that another program made on a scan."""

import re
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.grid import Grid
from lesioncad.images.imported import ImportedSegment, SegmentRole, split_label_values
from lesioncad.images.overrides import apply_overrides
from lesioncad.images.volume import Volume
from lesioncad.io.ct import open_input_path, validate_geometry
from lesioncad.io.volume_files import is_volume_file, read_volume_layers

_MAX_LAYER_COUNT = 64


def read_segments(path: str | PathLike[str], ct: Volume) -> list[ImportedSegment]:
    """Read the non-empty segments of a label map, a DICOM SEG, or a directory with a label map for each structure."""
    with open_input_path(path) as source:
        if source.is_dir():
            return _read_directory(source, ct)
        if is_volume_file(source):
            return _read_label_map_file(source, ct)
        from lesioncad.io.dicom.segmentation import read_dicom_segments  # Importing pydicom is slow.

        if ct.study.overrides.changes_geometry:
            raise InputError("A DICOM SEG cannot be placed on a scan whose geometry was corrected. Give a label map.")
        return read_dicom_segments(source, ct)


def create_segments(label_map: Volume, ct: Volume, source_name: str) -> list[ImportedSegment]:
    """Return an unnamed segment for each value of `label_map`."""
    masks = split_label_values(_align_with_scan(label_map, ct, source_name), source_name)
    return [ImportedSegment(value, "", mask) for value, mask in masks.items()]


def _read_directory(directory: Path, ct: Volume) -> list[ImportedSegment]:
    """Read the files that are named as the liver or as lesions, as TotalSegmentator writes them."""
    names = {file: file.name.partition(".")[0] for file in sorted(directory.iterdir()) if is_volume_file(file)}
    roles = {file: SegmentRole.from_name(name) for file, name in names.items()}
    if not (files := [file for file, role in roles.items() if role.is_lesion or role.organ == "liver"]):
        raise InputError(f"{directory.name} has no label map that is named as the liver or a lesion. Give one file.")
    named_segments = [(names[file], segment) for file in files for segment in _read_label_map_file(file, ct)]
    return [ImportedSegment(number, name, segment.mask) for number, (name, segment) in enumerate(named_segments, 1)]


def _read_label_map_file(file: Path, ct: Volume) -> list[ImportedSegment]:
    layers, metadata = read_volume_layers(file, ct.study.overrides.nifti_geometry, _MAX_LAYER_COUNT)
    validate_geometry(layers[0], file.name)
    names = _parse_segment_names(metadata)
    segments = [
        replace(segment, name=names.get((layer_index, segment.value), ""))
        for layer_index, layer in enumerate(layers)
        for segment in create_segments(layer, ct, file.name)
    ]
    if len(layers) > 1 and not names:
        raise InputError(f"{file.name} has {len(layers)} unnamed values per voxel. Save it as one 3D label map.")
    has_unique_values = len({segment.value for segment in segments}) == len(segments)
    return segments if has_unique_values else [replace(each, value=number) for number, each in enumerate(segments, 1)]


def _parse_segment_names(metadata: dict[str, str]) -> dict[tuple[int, int], str]:
    """Return the names by layer and label value. Before Slicer 4.11, each segment had its own layer."""
    indices = (match[1] for key in metadata if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    return {
        (int(metadata.get(f"Segment{index}_Layer", index)), int(metadata.get(f"Segment{index}_LabelValue", 1))): (
            metadata[f"Segment{index}_Name"]
        )
        for index in indices
    }


def _align_with_scan(label_map: Volume, ct: Volume, source_name: str) -> Volume:
    """Give `label_map` the corrections of the scan's header. Raise InputError if its own header has gone wrong."""
    if _has_same_grid(label_map, ct):
        return label_map
    is_corrected = ct.study.overrides.changes_geometry
    may_be_flipped = ct.study.overrides.flip and _covers_same_region(label_map.grid, ct.grid)
    label_map = apply_overrides(label_map, ct.study.overrides)
    if may_be_flipped and not _has_same_grid(label_map, ct):
        raise InputError(
            f"{source_name} has another grid than the scan, so it is unknown whether it was made before or after the "
            "flip. Resample it to the grid of the scan that it was made on."
        )
    needs_same_region = is_corrected or sorted(label_map.grid.shape_kji) == sorted(ct.grid.shape_kji)
    if needs_same_region and not _covers_same_region(label_map.grid, ct.grid):
        raise InputError(
            f"{source_name} should cover the same region as the scan, but has another origin or spacing. "
            "Give the segmentation that was made on this scan, saved with the scan's geometry."
        )
    return label_map


def _has_same_grid(label_map: Volume, ct: Volume) -> bool:
    return label_map.grid.shape_kji == ct.grid.shape_kji and np.allclose(label_map.ijk_to_lps, ct.ijk_to_lps, atol=1e-3)


def _covers_same_region(first_grid: Grid, second_grid: Grid) -> bool:
    """Return whether the grids' corners coincide to within a voxel, in any voxel order."""
    first_corners, second_corners = (
        np.sort(grid.map_kji_to_lps(list(product(*((-0.5, size - 0.5) for size in grid.shape_kji)))), axis=0)
        for grid in (first_grid, second_grid)
    )
    return bool(np.abs(first_corners - second_corners).max() <= second_grid.spacing_kji_mm.max())
