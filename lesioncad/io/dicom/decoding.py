"""Decoding the stored values of DICOM frames, with only the codecs that Slicer bundles."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels.utils import iter_pixels

from lesioncad.errors import InputError

GDCM_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
HTJ2K_SYNTAXES = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_PYDICOM_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    uid.RLELossless,
    uid.JPEGBaseline8Bit,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
)
_IMAGE_PIXEL_GROUP = 0x0028
# Concurrent reads can corrupt GDCM's heap.
_GDCM_LOCK = threading.Lock()


def validate_transfer_syntax(header: Dataset, file_name: str) -> None:
    syntax = header.file_meta.TransferSyntaxUID
    if syntax not in (*_PYDICOM_SYNTAXES, *GDCM_SYNTAXES, *HTJ2K_SYNTAXES):
        raise InputError(
            f"{file_name} has an unsupported transfer syntax ({syntax.name}). Export it uncompressed, or as JPEG-LS."
        )


def decode_frames(dataset: Dataset, frame_indices: Sequence[int], file_name: str) -> Iterator[NDArray[Any]]:
    """Yield stored values: neither rescaled, inverted nor converted to RGB. Modifies `dataset`'s transfer syntax."""
    validate_transfer_syntax(dataset, file_name)
    if dataset.file_meta.TransferSyntaxUID in GDCM_SYNTAXES:
        return map(_decode_with_gdcm(dataset).__getitem__, frame_indices)
    if dataset.file_meta.TransferSyntaxUID in HTJ2K_SYNTAXES:
        # Pillow's OpenJPEG decodes HTJ2K, but pydicom offers it only the classic JPEG 2000 syntaxes.
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000
    return iter_pixels(dataset, indices=frame_indices, raw=True)


def _decode_with_gdcm(dataset: Dataset) -> NDArray[Any]:
    """Return all frames. GDCM reads a temporary copy of the pixels alone, so that it neither rescales nor inverts."""
    # Imported on call: most files need no GDCM, and the import takes longer than an ultrasound's analysis.
    from lesioncad.io.itk import sitk

    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    image.SOPClassUID, image.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, "2.25.1"
    image.update(dataset.group_dataset(_IMAGE_PIXEL_GROUP)[:"PixelSpacing"])
    image["PixelData"] = dataset["PixelData"]
    for keyword in ("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"):
        image[keyword] = dataset[keyword]
    if dataset.get("SamplesPerPixel", 1) == 1:
        image.pop("PhotometricInterpretation", None)
        image.PhotometricInterpretation = "MONOCHROME2"
    with tempfile.TemporaryDirectory() as directory:
        image.save_as(file := Path(directory, "pixels.dcm"), enforce_file_format=True)
        with _GDCM_LOCK:
            decoded = sitk.ReadImage(str(file), imageIO="GDCMImageIO")
    frames: NDArray[Any] = sitk.GetArrayFromImage(decoded)
    return frames
