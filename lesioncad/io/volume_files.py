"""Reading NRRD, NIfTI and MetaImage volumes."""

import gzip
import math
import os
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray
from lesioncad.images.limits import validate_voxel_count
from lesioncad.images.study import NiftiGeometry, Study
from lesioncad.images.volume import Volume
from lesioncad.io.nifti import NiftiFile

_NRRD, _NIFTI, _META = "NrrdImageIO", "NiftiImageIO", "MetaImageIO"
_IMAGE_IO_BY_SUFFIX = {".nrrd": _NRRD, ".nhdr": _NRRD, ".nii": _NIFTI, ".nii.gz": _NIFTI, ".mha": _META, ".mhd": _META}
_HEADER_BYTES = 2**16
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_MAX_DEFLATE_RATIO = 1032
"""No zlib stream decompresses to more than this many times its size."""


def is_volume_file(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(tuple(_IMAGE_IO_BY_SUFFIX))


def read_volume_file(path: Path, nifti_geometry: NiftiGeometry | None = None) -> Volume:
    """Read a 3D scalar volume. Raise InputError if the file is corrupt, or its geometry is missing or contradictory."""
    return read_volume_layers(path, nifti_geometry, max_layer_count=1)[0][0]


def read_volume_layers(
    path: Path, nifti_geometry: NiftiGeometry | None, max_layer_count: int
) -> tuple[list[Volume], dict[str, str]]:
    """Return a volume for each of a voxel's values, and the key-value pairs of a NRRD or MetaImage header."""
    image_io = next(name for suffix, name in _IMAGE_IO_BY_SUFFIX.items() if path.name.lower().endswith(suffix))
    try:
        if image_io == _NIFTI:
            nifti = NiftiFile(path)
            _validate_dimensions(nifti.size, path, max_layer_count)
            matrix, metadata = nifti.compute_ijk_to_lps(nifti_geometry), dict[str, str]()
            layers = nifti.read_voxels().reshape(-1, *nifti.size[2::-1])
        else:
            layers, matrix, metadata = _read_with_itk(path, image_io, max_layer_count)
    except InputError:
        raise
    except (RuntimeError, TypeError, ValueError, KeyError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise _create_corrupt_file_error(path) from error
    return [Volume(voxels, matrix, Study(source_name=path.name)) for voxels in layers], metadata


def _read_with_itk(path: Path, image_io: str, max_layer_count: int) -> tuple[NDArray[Any], FloatArray, dict[str, str]]:
    from lesioncad.io.itk import sitk  # Slow to import, and NIfTI and DICOM do not need it.

    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, component_count = reader.GetSize(), reader.GetNumberOfComponents()
    _validate_dimensions((*size, component_count) if len(size) > 2 else size, path, max_layer_count)
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    _validate_spacing_units(path, header)
    voxels = sitk.GetArrayFromImage(reader.Execute())
    if image_io == _META and re.search(rb"(?im)^\s*CompressedData\s*=\s*True", header):
        _validate_compressed_stream(path, header, voxels.nbytes)
    matrix = np.eye(4)
    matrix[:3, :3] = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:3, :3]
    matrix[:3, 3] = reader.GetOrigin()[:3]
    layers = np.moveaxis(voxels.reshape(-1, component_count), 1, 0).reshape(-1, *size[2::-1])
    return layers, matrix, {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def _create_corrupt_file_error(path: Path) -> InputError:
    return InputError(f"{path.name} is truncated, corrupt or has the wrong extension. Copy or export it again.")


def _validate_dimensions(size: tuple[int, ...], path: Path, max_layer_count: int) -> None:
    """Raise InputError unless `size` is 3D with at most `max_layer_count` layers, and the file can contain it."""
    if (count := math.prod(size[3:])) > max_layer_count:
        raise InputError(f"{path.name} is 4D or in colour, with {count} values per voxel. Save one phase as 3D.")
    if len(size) < 3:
        raise InputError(f"{path.name} is a 2D image. Give the whole CT volume.")
    validate_voxel_count(size, path.name)
    has_attached_data = path.suffix.lower() not in (".nhdr", ".mhd")
    if has_attached_data and math.prod(size) > _MAX_DEFLATE_RATIO * path.stat().st_size:
        raise _create_corrupt_file_error(path)


def _validate_spacing_units(path: Path, header: bytes) -> None:
    """Raise InputError unless `header` gives a spacing in mm: ITK assumes 1 mm, and ignores NRRD's units."""
    if not re.search(rb"(?im)^\s*(space directions|spacings|ElementSpacing|ElementSize)\s*[:=]", header):
        raise InputError(f"{path.name} does not give its voxel size. Export it again, with its spacing.")
    units = re.search(rb"(?m)^(?:space )?units:(.*)", header)
    if units and set(re.findall(rb"[^\s\"]+", units[1].lower())) - {b"mm", b"millimeter", b"millimeters"}:
        raise InputError(f"{path.name} is not in millimetres. Export it again, in millimetres.")


def _validate_compressed_stream(path: Path, header: bytes, voxel_bytes: int) -> None:
    """Raise InputError if a compressed MetaImage is corrupt or truncated: ITK would return uninitialised memory."""
    if not (data_file := re.search(rb"ElementDataFile\s*=\s*(.*?)\s*?\n", header)):
        raise _create_corrupt_file_error(path)
    is_attached, decompressor, decompressed_bytes = (
        data_file[1].upper() == b"LOCAL",
        zlib.decompressobj(_ZLIB_OR_GZIP),
        0,
    )
    with (path if is_attached else path.parent / os.fsdecode(data_file[1])).open("rb") as file:
        file.seek(data_file.end() if is_attached else 0)
        while decompressed_bytes <= voxel_bytes and (chunk := file.read(_HEADER_BYTES)):
            decompressed_bytes += len(decompressor.decompress(chunk))
    if decompressed_bytes != voxel_bytes or not decompressor.eof:
        raise _create_corrupt_file_error(path)
