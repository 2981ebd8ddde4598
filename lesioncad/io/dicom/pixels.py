"""Decoding the pixels of CT slices into Hounsfield units."""

import math
import os
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset

from lesioncad.errors import InputError
from lesioncad.io.dicom.decoding import decode_frames
from lesioncad.io.dicom.header import DicomSlice, create_corrupt_file_error, read_dicom_dataset

_JPEG_LS_FRAME_MARKER = b"\xff\xf7\x00\x0b"
_PIXEL_DATA_PREFIXES = {
    uid.ImplicitVRLittleEndian: b"\xe0\x7f\x10\x00",
    uid.ExplicitVRLittleEndian: b"\xe0\x7f\x10\x00OW\0\0",
}
_MAX_TISSUE_HU = 3071
_AIR_HU = -1024
_INT16 = np.iinfo(np.int16)


def read_slice_voxels(slices: Sequence[DicomSlice]) -> NDArray[Any]:
    """Return the rescaled values, indexed (slice, row, column): int16 if every rescale is integral, or float32."""
    is_integer_rescale = all(
        dicom_slice.rescale_slope.is_integer() and dicom_slice.rescale_intercept.is_integer() for dicom_slice in slices
    )
    voxels = np.empty((len(slices), *slices[0].shape_ji), np.int16 if is_integer_rescale else np.float32)
    indices_by_file: dict[Path, list[int]] = defaultdict(list)
    for k, dicom_slice in enumerate(slices):
        indices_by_file[dicom_slice.file].append(k)

    def decode_into_voxels(file: Path) -> None:
        indices = indices_by_file[file]
        try:
            for k, stored in zip(indices, _decode_file([slices[k] for k in indices]), strict=True):
                _rescale_slice(stored, slices[k], voxels[k])
        except (MemoryError, InputError):
            raise
        except Exception as error:  # Each decoder has its own exception types.
            raise create_corrupt_file_error(file) from error

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as executor:
        list(executor.map(decode_into_voxels, indices_by_file))
    return voxels


def _decode_file(slices: list[DicomSlice]) -> Iterator[NDArray[Any]]:
    if (stored := _read_uncompressed_slice(slices[0])) is not None:
        return iter([stored])
    dataset = read_dicom_dataset(slices[0].file, with_pixels=True)
    if dataset is None or "PixelData" not in dataset:
        raise EOFError
    if dataset.file_meta.TransferSyntaxUID in uid.JPEGLSTransferSyntaxes:
        _validate_jpeg_ls_size(dataset)
    return decode_frames(dataset, [dicom_slice.frame_index for dicom_slice in slices], slices[0].file.name)


def _read_uncompressed_slice(source: DicomSlice) -> NDArray[Any] | None:
    """Return the values of a plain 16-bit file without parsing its header again, or None for any other file."""
    header, byte_count = source.header, 2 * math.prod(source.shape_ji)
    prefix = _PIXEL_DATA_PREFIXES.get(header.file_meta.TransferSyntaxUID)
    if prefix is None or header.get("BitsAllocated") != 16 or "NumberOfFrames" in header:
        return None
    with source.file.open("rb") as stream:
        stream.seek(header.end_offset)
        if stream.read(len(prefix) + 4) != prefix + struct.pack("<I", byte_count):
            return None
        values = np.frombuffer(stream.read(byte_count), "<i2" if header.PixelRepresentation else "<u2")
    if unused_bit_count := 16 - int(header.BitsStored):
        values = values << unused_bit_count >> unused_bit_count
    return values.reshape(source.shape_ji)


def _validate_jpeg_ls_size(dataset: Dataset) -> None:
    """Raise ValueError if the JPEG-LS size differs from the header's: the image would be reshaped silently."""
    marker_offset = dataset.PixelData.index(_JPEG_LS_FRAME_MARKER)
    if struct.unpack_from(">HH", dataset.PixelData, marker_offset + 5) != (dataset.Rows, dataset.Columns):
        raise ValueError(f"The JPEG-LS image does not have the header's size, {dataset.Rows} x {dataset.Columns}.")


def _rescale_slice(stored: NDArray[Any], source: DicomSlice, output_plane: NDArray[Any]) -> None:
    """Write the HU clipped to 16 bits, which only padding and metal exceed. Padding as dense as metal becomes air."""
    slope, intercept = source.rescale_slope, source.rescale_intercept
    bounds = intercept, int(stored.min()) + intercept, int(stored.max()) + intercept
    if slope == 1 and output_plane.dtype == np.int16 and _INT16.min <= min(bounds) and max(bounds) <= _INT16.max:
        np.add(stored, np.int16(intercept), out=output_plane, dtype=np.int16, casting="unsafe")
    else:
        hu = stored * np.float32(slope) + np.float32(intercept)
        np.clip(hu, _INT16.min, _INT16.max, out=output_plane, casting="unsafe")
    padding = source.header.get("PixelPaddingValue")
    if isinstance(padding, int) and padding * slope + intercept > _MAX_TISSUE_HU:
        output_plane[stored == padding] = _AIR_HU
