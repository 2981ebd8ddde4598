"""Reading all images of an ultrasound exam from a directory or a ZIP archive."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path

from lesioncad.errors import InputError
from lesioncad.images.patient_identity import validate_same_exam
from lesioncad.images.ultrasound import DecodedFrame, Ultrasound
from lesioncad.io.archive import ExtractedArchive, is_zip_archive
from lesioncad.io.ultrasound import read_ultrasound, translate_read_errors

MAX_EXAM_FILES = 2000
_IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".avi",
    ".mp4",
    ".mov",
    ".wmv",
    ".mpg",
    ".nrrd",
    ".nii",
    ".nii.gz",
    ".mha",
)


def read_ultrasound_exam(path: str | PathLike[str]) -> list[Ultrasound]:
    """Return the images and clips in a directory or ZIP archive, DICOM first and then by name; or one file's image.

    Files of other kinds are skipped. A corrupt image is an error, since the exam would be incomplete without it.
    """
    source = Path(path)
    if source.is_dir():
        return _read_directory(source, source.name)
    with translate_read_errors(source):
        is_archive = is_zip_archive(source)
    if not is_archive:
        return [read_ultrasound(source)]
    archive = ExtractedArchive(source)
    return [
        replace(image, decode_frame=partial(_decode_archived_frame, archive, image))
        for image in _read_directory(archive.directory, source.name)
    ]


def _decode_archived_frame(_archive: ExtractedArchive, image: Ultrasound, frame_index: int) -> DecodedFrame:
    """The reference to the archive keeps its files on disk, since frames are decoded on demand."""
    return image.decode_frame(frame_index)


def _read_directory(directory: Path, name: str) -> list[Ultrasound]:
    files = sorted(islice(_iterate_input_files(directory), MAX_EXAM_FILES + 1))
    if len(files) > MAX_EXAM_FILES:
        raise InputError(f"{name} holds over {MAX_EXAM_FILES} files. Give the directory of one exam.")
    images = []
    for file in filter(_is_ultrasound_file, files):
        image = read_ultrasound(file)
        images.append(replace(image, study=replace(image.study, source_name=file.relative_to(directory).as_posix())))
    if not images:
        raise InputError(f"{name} contains no ultrasound image. Give the images of one exam.")
    try:
        validate_same_exam([image.study for image in images])
    except InputError:
        raise InputError(f"{name} holds images of several patients or studies. Give one exam at a time.") from None
    return sorted(images, key=lambda image: not image.study.dicom_files)


def _iterate_input_files(directory: Path) -> Iterator[Path]:
    """Skip hidden files, macOS's archive metadata and segmentations: the results may lie among the images."""
    for parent, directory_names, file_names in os.walk(directory):
        directory_names[:] = [name for name in directory_names if not name.startswith((".", "__MACOSX"))]
        yield from (Path(parent, name) for name in file_names if name[0] != "." and not name.endswith(".seg.nrrd"))


def _is_ultrasound_file(file: Path) -> bool:
    if file.name.lower().endswith(_IMAGE_SUFFIXES):
        return True
    from lesioncad.io.dicom.header import read_dicom_dataset  # Slow to import.
    from lesioncad.io.dicom.ultrasound import is_ultrasound

    with translate_read_errors(file):
        if (header := read_dicom_dataset(file)) is None or not header.get("Modality"):
            return file.suffix.lower() == ".dcm" or (header is not None and is_ultrasound(header))
        return header.Modality == "US" or is_ultrasound(header)
