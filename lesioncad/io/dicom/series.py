"""Selecting one CT series from a DICOM directory or file."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pydicom.uid import CTImageStorage

from lesioncad.errors import InputError, SeriesSelectionError
from lesioncad.images.limits import MAX_FILES
from lesioncad.io.dicom.header import (
    DicomSlice,
    create_corrupt_file_error,
    parse_slices,
    parse_study_header,
    read_dicom_dataset,
)
from lesioncad.io.dicom.stacks import SliceStack, group_into_stacks

_SLICE_SOP_CLASSES = (None, "", CTImageStorage)
"""The SOP classes that a slice's file can declare if it is truncated within its header."""


@dataclass
class _FileIndex:
    """The CT slices, corrupt files and other modalities among the files added so far."""

    slices: list[DicomSlice] = field(default_factory=list)
    corrupt_files: list[Path] = field(default_factory=list)
    other_modalities: set[str] = field(default_factory=set)

    def add_file(self, file: Path) -> None:
        try:
            header = read_dicom_dataset(file)
            if header is None:
                if file.stat().st_size < 132:
                    self.corrupt_files.append(file)
            elif (modality := str(header.get("Modality") or "CT")) not in ("CT", "OT"):
                self.other_modalities.add(modality)
            elif slices := parse_slices(file, header):
                self.slices += slices
            elif (
                "BitsAllocated" not in header and header.file_meta.get("MediaStorageSOPClassUID") in _SLICE_SOP_CLASSES
            ):
                self.corrupt_files.append(file)
        except Exception:  # A corrupt header can raise nearly anything inside pydicom.
            self.corrupt_files.append(file)


def find_slice_stack(source: Path, series_selector: str | None) -> SliceStack:
    """Return the stack that `series_selector` matches, or the only one that is not auxiliary."""
    file_index = _index_files(source)
    stacks = _name_stacks(group_into_stacks(file_index.slices))
    if not stacks:
        raise _create_no_series_error(file_index, source)
    selected_stacks = [
        stack for name, stack in stacks.items() if _is_stack_selected(name, stack, source, series_selector)
    ]
    if len(selected_stacks) > 1:
        selected_stacks = [stack for stack in selected_stacks if not stack.is_auxiliary] or selected_stacks
    if len(selected_stacks) != 1:
        problem = (
            f"contains {len(stacks)} CT series"
            if selected_stacks
            else f"has no CT series {series_selector or 'for this file'}"
        )
        listing = "".join(f"\n  {name}: {_describe_stack(stack)}" for name, stack in stacks.items())
        raise SeriesSelectionError(f"{source.name} {problem}. Choose one of these series:{listing}")
    # A corrupt first or last slice leaves no gap in the positions, so it is detected by its file name.
    patterns = {_get_file_name_pattern(dicom_slice.file) for dicom_slice in selected_stacks[0].slices}
    if corrupt_files := [file for file in file_index.corrupt_files if _get_file_name_pattern(file) in patterns]:
        raise create_corrupt_file_error(corrupt_files[0])
    return selected_stacks[0]


def _is_directory_source(source: Path) -> bool:
    return source.is_dir() or source.name.upper() == "DICOMDIR"


def _index_files(source: Path) -> _FileIndex:
    """Index every file below a directory or DICOMDIR, or a single-slice file and its siblings."""
    file_index = _FileIndex()
    if _is_directory_source(source):
        files = _list_files(source if source.is_dir() else source.parent, "**/*")
    else:
        file_index.add_file(source)
        is_one_slice = len(file_index.slices) == 1
        files = [file for file in _list_files(source.parent, "*") if file != source] if is_one_slice else []
    for file in files:
        file_index.add_file(file)
    return file_index


def _list_files(directory: Path, pattern: str) -> list[Path]:
    files = []
    for file in directory.glob(pattern):
        if file.is_file() and not file.name.startswith(".") and file.name.upper() != "DICOMDIR":
            files.append(file)
        if len(files) > MAX_FILES:
            raise InputError(
                f"{directory.name} contains more than {MAX_FILES:,} files. Give the directory of one study."
            )
    return sorted(files)


def _get_file_name_pattern(file: Path) -> tuple[Path, str]:
    """Return the directory, and the file name with its numbers masked."""
    return file.parent, re.sub(r"\d+", "0", file.name)


def _name_stacks(stacks: list[SliceStack]) -> dict[str, SliceStack]:
    """Return the stacks by series number, with a suffix (3-1, 3-2) where several have the same number."""
    numbers = [parse_study_header(stack.slices[0].header).series_number or 0 for stack in stacks]
    counts, occurrences, stacks_by_name = Counter(numbers), Counter[int](), {}
    for number, stack in sorted(zip(numbers, stacks, strict=True), key=lambda pair: pair[0]):
        occurrences[number] += 1
        stacks_by_name[f"{number}-{occurrences[number]}" if counts[number] > 1 else str(number)] = stack
    return stacks_by_name


def _is_stack_selected(name: str, stack: SliceStack, source: Path, series_selector: str | None) -> bool:
    if series_selector is not None:
        study = parse_study_header(stack.slices[0].header)
        return series_selector in (name, study.series_uid, study.series_description)
    return _is_directory_source(source) or any(dicom_slice.file == source for dicom_slice in stack.slices)


def _describe_stack(stack: SliceStack) -> str:
    study, thickness_mm = parse_study_header(stack.slices[0].header), stack.slices[0].thickness_mm
    slices_text = f"{len(stack.slices)} slices" + (f" of {thickness_mm:.3g} mm" if thickness_mm else "")
    description = repr(study.series_description) if study.series_description else "no description"
    return f"{description}, {slices_text}, {study.study_date or 'no date'}, UID {study.series_uid}"


def _create_no_series_error(file_index: _FileIndex, source: Path) -> InputError:
    if file_index.slices:
        return InputError(
            f"{source.name} contains single CT slices, and no volume. Give the directory of a whole series."
        )
    if file_index.other_modalities:
        return InputError(
            f"{source.name} contains {', '.join(sorted(file_index.other_modalities))} and no CT. Choose a CT series."
        )
    if source in file_index.corrupt_files:
        return create_corrupt_file_error(source)
    return InputError(
        f"{source.name} contains no CT slices with a position and a pixel size. "
        "Give a DICOM series, or a NRRD, NIfTI or MetaImage file."
    )
