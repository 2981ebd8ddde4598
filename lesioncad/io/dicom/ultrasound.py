"""Reading ultrasound DICOM: the calibration in its header, and one frame at a time."""

from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.pixels.processing import apply_color_lut, convert_color_space
from pydicom.pixels.utils import pixel_array

from lesioncad.errors import InputError
from lesioncad.images.grid import Grid
from lesioncad.images.ultrasound import CalibrationRegion, DecodedFrame, PixelLayout, Ultrasound
from lesioncad.io.dicom.decoding import GDCM_SYNTAXES, HTJ2K_SYNTAXES, decode_frames, validate_transfer_syntax
from lesioncad.io.dicom.header import parse_study_header, read_dicom_dataset, suppress_dicom_warnings

ULTRASOUND_MODALITIES = ("US", "OT", "SC", "XC")
"""Ultrasound, and the modalities that frame grabbers write."""
_SPATIAL_2D, _CENTIMETRES = 1, 3
_BOX_KEYWORDS = ("RegionLocationMinX0", "RegionLocationMinY0", "RegionLocationMaxX1", "RegionLocationMaxY1")
_RESIZED_REASON = (
    "The image was resized or cropped after the scanner recorded its pixel size, so that size is not used."
)


def read_pixel_layout(path: str | PathLike[str], shape_yx: tuple[int, int] | None = None) -> PixelLayout:
    """Return the calibration in a file's header, or an empty layout if the file is missing or is not DICOM.

    `shape_yx` is the frame size after another reader loaded the file. If it differs from the header's, the
    image has been cropped, and the regions are rejected.
    """
    with suppress_dicom_warnings():
        header = read_dicom_dataset(Path(path)) if Path(path).is_file() else None
        if header is None or not header.get("Rows"):
            return PixelLayout()
        layout = _parse_pixel_layout(header)
        if layout.regions and shape_yx and tuple(shape_yx) != (header.Rows, header.Columns):
            return PixelLayout(pixel_aspect=layout.pixel_aspect, distrust=_RESIZED_REASON)
        return layout


def is_ultrasound(header: Dataset) -> bool:
    return bool(header.get("Rows")) and (header.get("Modality") or "US") in ULTRASOUND_MODALITIES


def open_ultrasound_dicom(path: Path, header: Dataset) -> Ultrasound:
    """Return the file as an `Ultrasound` that decodes its frames on demand."""
    if not is_ultrasound(header):
        if (modality := header.get("Modality") or "US") in ULTRASOUND_MODALITIES:
            raise InputError(f"{path.name} contains no image, or is truncated. Copy or export it again.")
        raise InputError(f"{path.name} is {modality}, not ultrasound. Choose an ultrasound image.")
    syntax = header.file_meta.TransferSyntaxUID
    if syntax in uid.MPEGTransferSyntaxes:
        raise InputError(f"{path.name} is stored as MPEG video. Export it uncompressed or as JPEG, or save one frame.")
    shape = int(header.get("NumberOfFrames") or 1), int(header.Rows), int(header.Columns)
    validate_transfer_syntax(header, path.name)

    @cache
    def read_all_frames() -> list[NDArray[Any]]:
        return list(decode_frames(read_dicom_dataset(path, with_pixels=True) or header, range(shape[0]), path.name))

    def decode_frame(frame_index: int) -> DecodedFrame:
        # Given a path, pydicom reads only that frame's bytes.
        can_seek = header.get("preamble") and not syntax.is_deflated and syntax not in GDCM_SYNTAXES + HTJ2K_SYNTAXES
        stored = pixel_array(path, index=frame_index, raw=True) if can_seek else read_all_frames()[frame_index]
        return DecodedFrame.from_pixels(_convert_to_display_values(stored, header))

    study = replace(parse_study_header(header, path.name), dicom_files=(str(path.absolute()),))
    return Ultrasound(decode_frame, Grid(shape, np.eye(4)), _parse_pixel_layout(header), study)


def _convert_to_display_values(stored: NDArray[Any], header: Dataset) -> NDArray[Any]:
    """Return one frame as RGB or grey."""
    is_converted_by_gdcm = header.file_meta.TransferSyntaxUID in GDCM_SYNTAXES
    if header.PhotometricInterpretation in ("YBR_FULL", "YBR_FULL_422") and not is_converted_by_gdcm:
        # Three equal channels throughout are grey RGB samples that are declared YBR.
        is_rgb = np.mean(np.ptp(stored[::4, ::4], axis=2) == 0) > 0.5
        return stored if is_rgb else convert_color_space(stored, "YBR_FULL", "RGB")
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(stored, header)[..., :3]
    if header.PhotometricInterpretation == "MONOCHROME1":
        return np.asarray(2 ** int(header.BitsStored) - 1 - stored.astype(np.int32))
    return stored


def _parse_pixel_layout(header: Dataset) -> PixelLayout:
    items = [
        item
        for item in header.get("SequenceOfUltrasoundRegions") or []
        if all(isinstance(item.get(keyword), int) for keyword in _BOX_KEYWORDS)
    ]
    regions = tuple(region for item in items if (region := _parse_region(item)))
    height, width = (
        _parse_positive_pair(header, "PixelAspectRatio") or _parse_positive_pair(header, "PixelSpacing") or (1, 1)
    )
    # Some scanners count the far edge from one. One that overruns further shows that all regions are stale.
    if any(item.RegionLocationMaxX1 > header.Columns or item.RegionLocationMaxY1 > header.Rows for item in items):
        return PixelLayout(pixel_aspect=height / width, distrust=_RESIZED_REASON)
    if regions:
        height, width = regions[0].pixel_height_mm, regions[0].pixel_width_mm
    return PixelLayout(regions, height / width)


def _parse_region(item: Dataset) -> CalibrationRegion | None:
    """Return the region if it is 2D and in cm on both axes, unlike a Doppler spectrum, M-mode trace or grey bar."""
    units = item.get("PhysicalUnitsXDirection"), item.get("PhysicalUnitsYDirection")
    if item.get("RegionSpatialFormat") != _SPATIAL_2D or units != (_CENTIMETRES, _CENTIMETRES):
        return None
    width_mm, height_mm = (abs(item.get(f"PhysicalDelta{axis}") or 0) * 10 for axis in "XY")
    x0, y0, x1, y1 = (int(item[keyword].value) for keyword in _BOX_KEYWORDS)
    return CalibrationRegion((x0, y0, x1, y1), width_mm, height_mm) if 0 < width_mm * height_mm < np.inf else None


def _parse_positive_pair(header: Dataset, keyword: str) -> tuple[float, float] | None:
    if keyword not in header or header[keyword].VM != 2:
        return None
    first, second = (float(value or 0) for value in header[keyword].value)
    return (first, second) if first > 0 and second > 0 else None
