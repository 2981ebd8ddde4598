"""Ultrasound saved as NRRD, NIfTI or MetaImage, which unlike a CT may be 2D, in colour or a sequence."""

import gzip
import math
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.limits import validate_voxel_count
from lesioncad.images.study import Study
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.io.itk import sitk

_MAX_CHANNELS = 4


def open_ultrasound_volume(path: Path) -> Ultrasound:
    """Read all frames of the file. Its spacing gives the pixel aspect ratio, but no calibration."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    validate_voxel_count((*size, components), path.name)
    if reader.HasMetaDataKey("vox_offset"):
        _validate_nifti_length(reader, path)
    # Slicer saves a sequence of frames as the components of one frame.
    frame_axis_sizes, channel_count = (
        (size[2:], components) if components <= _MAX_CHANNELS else ((*size[2:], components), 1)
    )
    if sum(count > 1 for count in frame_axis_sizes) > 1:
        raise InputError(f"{path.name} is a sequence of volumes. Save one volume, or one frame.")
    image = reader.Execute()
    values = sitk.GetArrayFromImage(image).reshape(-1, size[1], size[0], components)
    pixels = values if channel_count > 1 else np.moveaxis(values, 3, 0).reshape(-1, size[1], size[0])
    axes, matrix = min(len(size), 3), np.eye(4)
    matrix[:axes, :axes] = (np.reshape(image.GetDirection(), (len(size), -1)) * image.GetSpacing())[:axes, :axes]
    matrix[:axes, 3] = image.GetOrigin()[:axes]
    return Ultrasound.from_pixels(pixels, matrix, study=Study(source_name=path.name))


def _validate_nifti_length(reader: sitk.ImageFileReader, path: Path) -> None:
    """Raise EOFError if the file is truncated: ITK would read the missing end as zeros."""
    value_count = math.prod(
        int(reader.GetMetaData(f"dim[{axis + 1}]")) for axis in range(int(reader.GetMetaData("dim[0]")))
    )
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(
            int(float(reader.GetMetaData("vox_offset"))) + value_count * int(reader.GetMetaData("bitpix")) // 8 - 1
        )
        if not file.read(1):
            raise EOFError
