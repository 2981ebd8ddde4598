"""Reading an ultrasound image or cine from any supported file."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lesioncad.errors import InputError
from lesioncad.images.grid import Grid
from lesioncad.images.limits import MAX_FILES, validate_voxel_count
from lesioncad.images.study import Study
from lesioncad.images.ultrasound import DecodedFrame, Ultrasound
from lesioncad.io.video import open_video_clip

MAX_FRAME_PIXELS = 2**25
"""An 8K screen."""
_RASTER_FORMATS = ("JPEG", "PNG", "BMP", "TIFF")
_ARRAY_MODES = ("L", "RGB", "I", "F", "I;16", "I;16B", "I;16L")
_ORIENTATION_TAG, _TRANSPOSED_ORIENTATIONS = 0x0112, (5, 6, 7, 8)
_MAX_LISTED_FILES = 8


def read_ultrasound(path: str | PathLike[str]) -> Ultrasound:
    """Read DICOM, JPEG, PNG, BMP, TIFF, AVI, MP4, NRRD, NIfTI, MetaImage, or a directory with one DICOM image or cine.

    Frames are decoded on demand. Only DICOM regions calibrate the image: a dpi or a voxel spacing never does.
    """
    source = Path(path)
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    with translate_read_errors(source):
        file = _find_single_dicom_file(source) if source.is_dir() else source
        if file.stat().st_size == 0:
            raise InputError(f"{file.name} is empty. Copy or export it again.")
        ultrasound = _open_by_content(file)
    _validate_shape(ultrasound.screen_grid.shape_kji, file.name)

    @lru_cache(maxsize=2)
    def decode_frame(frame_index: int) -> DecodedFrame:
        with translate_read_errors(file):
            frame = ultrasound.decode_frame(frame_index)
        if frame.grey.shape != ultrasound.screen_grid.shape_kji[1:]:
            raise InputError(f"The frames of {file.name} differ in size. Save frame {frame_index} on its own.")
        return frame

    return replace(ultrasound, decode_frame=decode_frame)


@contextmanager
def translate_read_errors(file: Path) -> Iterator[None]:
    """Convert any decoder's exception to an InputError that names `file`."""
    try:
        # Decoders' warnings quote header values, which must stay out of logs.
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}. Check its permissions.") from error
    except Image.DecompressionBombError:
        raise _create_frame_size_error(file.name) from None
    except Exception as error:  # Each decoder has its own exception types.
        raise InputError(f"{file.name} is truncated or corrupt. Copy or export it again.") from error


def _validate_shape(shape_kji: tuple[int, ...], name: str) -> None:
    validate_voxel_count(shape_kji, name)
    if math.prod(shape_kji[1:]) > MAX_FRAME_PIXELS:
        raise _create_frame_size_error(name)


def _create_frame_size_error(name: str) -> InputError:
    return InputError(f"{name} declares frames of more than {MAX_FRAME_PIXELS:,} pixels. Crop it, or export it again.")


def _open_by_content(file: Path) -> Ultrasound:
    """Open `file` according to its content, since file extensions are unreliable.

    The imports are deferred because each takes longer than the whole analysis of a JPEG.
    """
    with file.open("rb") as stream:
        prefix = stream.read(132)
    has_dicom_prefix = prefix[128:] == b"DICM"  # Its preamble may be a TIFF header.
    if not has_dicom_prefix and (image := open_video_clip(file, prefix) or _open_raster_image(file)):
        return image
    from lesioncad.io.ultrasound_volume import open_ultrasound_volume
    from lesioncad.io.volume_files import is_volume_file

    if is_volume_file(file):
        return open_ultrasound_volume(file)
    from lesioncad.io.dicom.header import read_dicom_dataset
    from lesioncad.io.dicom.ultrasound import open_ultrasound_dicom

    if header := read_dicom_dataset(file):
        return open_ultrasound_dicom(file, header)
    raise InputError(
        f"{file.name} is corrupt, or is not DICOM, JPEG, PNG, BMP, TIFF, AVI, MP4, NRRD, NIfTI or MetaImage. "
        "Export the image in one of these."
    )


def _open_raster_image(file: Path) -> Ultrasound | None:
    """Open a JPEG, PNG, BMP or TIFF file; return None for any other format."""
    try:
        image = Image.open(file, formats=_RASTER_FORMATS)
    except UnidentifiedImageError:
        return None
    with image:
        width, height = image.size
        _validate_shape((1, height, width), file.name)
        # Additional images in a JPEG are previews. Pillow applies a TIFF's orientation itself.
        is_tiff = image.format == "TIFF"
        frame_count = getattr(image, "n_frames", 1) if is_tiff else 1
        if not is_tiff and image.getexif().get(_ORIENTATION_TAG) in _TRANSPOSED_ORIENTATIONS:
            width, height = height, width

    def decode_frame(frame_index: int) -> DecodedFrame:
        # Given a path, Pillow maps an uncompressed TIFF into memory and scrambles it if it is also rotated.
        with file.open("rb") as stream, Image.open(stream, formats=_RASTER_FORMATS) as opened:
            opened.seek(frame_index)
            _validate_shape((1, opened.height, opened.width), file.name)
            oriented = ImageOps.exif_transpose(opened)
        return DecodedFrame.from_pixels(
            np.asarray(oriented if oriented.mode in _ARRAY_MODES else oriented.convert("RGBA"))
        )

    return Ultrasound(decode_frame, Grid((frame_count, height, width), np.eye(4)), study=Study(source_name=file.name))


def _find_single_dicom_file(directory: Path) -> Path:
    """Return the only ultrasound DICOM file in `directory`, or raise InputError.

    Files are never stacked, because each has its own depth and calibration.
    """
    from lesioncad.io.dicom.header import read_dicom_dataset
    from lesioncad.io.dicom.ultrasound import is_ultrasound

    files = (file for file in islice(directory.rglob("*"), MAX_FILES) if file.is_file())
    image_files = (file for file in files if (header := read_dicom_dataset(file)) and is_ultrasound(header))
    listed_files = sorted(islice(image_files, _MAX_LISTED_FILES + 1))
    if not listed_files:
        raise InputError(f"{directory.name} contains no ultrasound DICOM image. Give the file of one ultrasound image.")
    if len(listed_files) > 1:
        names = ", ".join(str(file.relative_to(directory)) for file in listed_files[:_MAX_LISTED_FILES])
        ellipsis = ", ..." if len(listed_files) > _MAX_LISTED_FILES else ""
        raise InputError(
            f"{directory.name} contains several ultrasound images: {names}{ellipsis}. Give the file of one."
        )
    return listed_files[0]
