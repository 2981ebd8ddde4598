"""AVI and MP4 clips, decoded by the optional PyAV."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.grid import Grid
from lesioncad.images.study import Study
from lesioncad.images.ultrasound import DecodedFrame, PixelLayout, Ultrasound

_AVI_SIGNATURE = re.compile(rb"RIFF....AVI ", re.S)
_MP4_SIGNATURE = re.compile(rb"....(ftyp(?!hei|mif|avif)|moov)", re.S)
_OTHER_VIDEO_SIGNATURE = re.compile(rb"\x1aE\xdf\xa3|0&\xb2u|\0\0\x01[\xb3\xba]")
"""Matroska, Windows Media and MPEG."""


def open_video_clip(file: Path, prefix: bytes) -> Ultrasound | None:
    """Open `file`, whose first bytes are `prefix`; return None unless it is a video."""
    if _OTHER_VIDEO_SIGNATURE.match(prefix):
        raise InputError(f"{file.name} is a video in an unsupported format. Export it as DICOM, AVI or MP4.")
    if not (container_format := "avi" if _AVI_SIGNATURE.match(prefix) else _MP4_SIGNATURE.match(prefix) and "mp4"):
        return None
    if not find_spec("av"):
        raise InputError(
            f"{file.name} is a video clip, and the decoder is not installed. Install the package av "
            "(LesionCAD's extra 'video'), or save one frame as a picture."
        )
    import av

    with file.open("rb") as stream, av.open(stream, "r", container_format) as container:
        video = container.streams.video[0]
        # A header's frame count can be absent.
        frame_count = sum(packet.size > 0 and not packet.is_discard for packet in container.demux(video))
        grid = Grid((frame_count, video.codec_context.height, video.codec_context.width), np.eye(4))
        layout = PixelLayout(pixel_aspect=1 / float(video.sample_aspect_ratio or 1))

    def iterate_frames() -> Iterator[tuple[int, av.VideoFrame]]:
        with file.open("rb") as stream, av.open(stream, "r", container_format) as container:
            yield from enumerate(container.decode(video=0))

    frames, last_index = iterate_frames(), -1

    def decode_frame(frame_index: int) -> DecodedFrame:
        """Decode forwards from the last requested frame or the first, because seeking is not exact in every codec."""
        nonlocal frames, last_index
        if frame_index <= last_index:
            frames = iterate_frames()
        last_index = frame_index
        frame = next(frame for index, frame in frames if index == frame_index)
        return DecodedFrame.from_pixels(frame.to_ndarray(format="rgb24"))

    return Ultrasound(decode_frame, grid, layout, Study(source_name=file.name))
