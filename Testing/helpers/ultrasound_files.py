"""Ultrasound DICOM files for tests."""

import av
import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import UltrasoundMultiFrameImageStorage, generate_uid


def create_region_item(box, pixel_mm, pixel_height_mm=None, **tags):
    item = Dataset()
    item.RegionSpatialFormat = item.RegionDataType = 1
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = 3
    item.RegionLocationMinX0, item.RegionLocationMinY0, item.RegionLocationMaxX1, item.RegionLocationMaxY1 = box
    item.PhysicalDeltaX, item.PhysicalDeltaY = pixel_mm / 10, (pixel_height_mm or pixel_mm) / 10
    item.update(tags)
    return item


def write_ultrasound_dicom(path, frames, regions=(), photometric="MONOCHROME2", bits=8, compression=None, **tags):
    """Write `frames`, indexed (frame, row, column) or (frame, row, column, channel), and return `path`."""
    dataset = Dataset()
    dataset.SOPClassUID, dataset.Modality = UltrasoundMultiFrameImageStorage, "US"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = generate_uid(), generate_uid()
    dataset.set_pixel_data(np.asarray(frames[0] if len(frames) == 1 else frames), photometric, bits)
    if regions:
        dataset.SequenceOfUltrasoundRegions = list(regions)
    dataset.update(tags)
    if compression:
        dataset.compress(compression)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_video_clip(path, frames):
    """Write grey `frames` as MPEG-4 video, in the container that the suffix of `path` names."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=10)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:]
        stream.codec_context.bit_rate = 10**7
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
    return path
