"""An ultrasound image or cine in screen orientation. Its only third-party import is NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lesioncad.errors import InputError
from lesioncad.images.colour import find_coloured_pixels
from lesioncad.images.grid import BoolArray, FloatArray, Grid
from lesioncad.images.study import Study
from lesioncad.images.volume import Mask, create_label_map, crop_to_bounding_box

GreyFrame = NDArray[np.uint8]
FrameMask = BoolArray
"""A mask of a whole frame, indexed (row, column)."""
PixelBox = tuple[int, int, int, int]
"""Inclusive x0, y0, x1, y1, with x to the right and y down."""

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# Interpolation undershoots zero a little; fat is lower, even in a narrowly windowed CT.
_GREY_TOLERANCE = 8
_MIN_ECHO_VALUE = -30


@dataclass(frozen=True)
class CalibrationRegion:
    """A region of the screen whose pixel size the scanner recorded."""

    box: PixelBox
    pixel_width_mm: float
    pixel_height_mm: float


@dataclass(frozen=True)
class PixelLayout:
    """The pixel size and aspect ratio that a file declares."""

    regions: tuple[CalibrationRegion, ...] = ()
    pixel_aspect: float = 1.0
    """A pixel's height over its width, outside the regions."""
    distrust: str | None = None
    """The reason for rejecting the file's regions, if they were rejected."""


class DecodedFrame(NamedTuple):
    pixels: NDArray[Any]
    """As stored, indexed (row, column) or (row, column, channel)."""
    grey: GreyFrame

    @classmethod
    def from_pixels(cls, pixels: NDArray[Any]) -> "DecodedFrame":
        return cls(pixels, convert_to_grey(pixels))


@dataclass(frozen=True, eq=False)
class Ultrasound:
    """Grey frames with depth along y. Only `layout` calibrates them: the grid's spacing is never used as a size."""

    decode_frame: Callable[[int], DecodedFrame] = field(repr=False)
    grid: Grid
    """The input's voxel grid, on which a label map is written."""
    layout: PixelLayout = PixelLayout()
    study: Study = field(default_factory=Study, repr=False)

    @classmethod
    def from_pixels(
        cls,
        pixels_kji: NDArray[Any],
        ijk_to_lps: FloatArray | None = None,
        layout: PixelLayout | None = None,
        study: Study | None = None,
    ) -> "Ultrasound":
        """Create an image from an array indexed (frame, row, column) or (frame, row, column, channel).

        Without `layout`, the spacing in `ijk_to_lps` gives the pixel aspect ratio, but not the pixel size.
        """
        grid = Grid(pixels_kji.shape[:3], np.eye(4) if ijk_to_lps is None else ijk_to_lps)
        axes, signs = _find_screen_axes(grid)
        frames = pixels_kji.transpose(*axes, *range(3, pixels_kji.ndim))[:, :: signs[1], :: signs[2]]
        _, height, width = grid.spacing_kji_mm[list(axes)]
        layout = layout or PixelLayout(pixel_aspect=float(height / width))
        return cls(lambda index: DecodedFrame.from_pixels(frames[index]), grid, layout, study or Study())

    @cached_property
    def screen_grid(self) -> Grid:
        """The voxels of `grid`, indexed (frame, y, x)."""
        axes, signs = _find_screen_axes(self.grid)
        matrix = self.grid.ijk_to_lps.astype(float)
        matrix[:3, :3] = self.grid.steps_kji_lps_mm[list(axes)][::-1].T
        shape = tuple(self.grid.shape_kji[axis] for axis in axes)
        origin_kji = [0 if sign > 0 else size - 1 for sign, size in zip(signs, shape, strict=True)]
        return Grid(shape, matrix).create_subgrid(origin_kji, shape, signs)

    @property
    def frame_count(self) -> int:
        return self.screen_grid.shape_kji[0]

    def get_frame(self, frame_index: int = 0) -> GreyFrame:
        """Decode and return only the frame at the zero-based `frame_index`."""
        if not 0 <= frame_index < self.frame_count:
            raise InputError(f"There is no frame {frame_index}. Choose one from 0 to {self.frame_count - 1}.")
        return self.decode_frame(frame_index).grey

    def find_colour_overlay(self, frame_index: int) -> FrameMask:
        """Return the pixels of a frame that are in colour, as Doppler flow is. A tinted grey map has none."""
        return find_coloured_pixels(*self.decode_frame(frame_index))

    def create_mask(self, frame_index: int, frame_mask: FrameMask) -> Mask:
        """Return `frame_mask`, on the frame at `frame_index`, as a cropped mask in the coordinates of `grid`."""
        frame_grid = self.screen_grid.create_subgrid((frame_index, 0, 0), (1, *frame_mask.shape))
        return crop_to_bounding_box(Mask(frame_mask[None], frame_grid.ijk_to_lps))

    def extract_largest_slice(self, mask: Mask) -> tuple[int, FrameMask]:
        """Return the index of the frame on which `mask` is largest, and the mask on that frame."""
        mask = crop_to_bounding_box(mask)
        if not mask.voxels_kji.size:
            raise InputError("The segmentation is empty. Draw the nodule, or remove it.")
        frames, rows, columns = box = self.screen_grid.get_covering_box(mask.grid)
        label_map = create_label_map(self.screen_grid.crop_to_box(box), [(1, mask)]).voxels_kji
        largest_index = int(np.count_nonzero(label_map, axis=(1, 2)).argmax())
        frame_mask = np.zeros(self.screen_grid.shape_kji[1:], bool)
        frame_mask[rows, columns] = label_map[largest_index]
        return frames.start + largest_index, frame_mask


def _find_screen_axes(grid: Grid) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the array axes of frame, y and x, and their signs.

    Frames in the axial plane are oriented as viewers display them, whatever their voxel order. Any other
    orientation comes from a tracked probe, whose rows and columns are the screen's.
    """
    axes, signs = grid.find_nearest_anatomical_axes()
    is_axis_aligned = np.allclose(np.abs(grid.steps_kji_lps_mm).max(axis=1), grid.spacing_kji_mm)
    if is_axis_aligned and min(grid.shape_kji[axis] for axis in axes[1:]) > 1:
        return axes, (1, *signs[1:])
    return tuple(sorted(range(3), key=lambda axis: grid.shape_kji[axis] > 1)), (1, 1, 1)


def convert_to_grey(pixels: NDArray[Any]) -> GreyFrame:
    """Return the 8-bit luma of a grey or RGB frame of any bit depth. Alpha is composited over black."""
    if pixels.dtype == np.uint8 and pixels.ndim == 2:
        return np.ascontiguousarray(pixels)
    values = np.atleast_3d(pixels).astype(np.float32)
    if not np.isfinite(values).all():
        raise InputError("The image contains NaN or infinite values. Export it again from the original.")
    if values.min() < _MIN_ECHO_VALUE:
        raise InputError(
            f"The image has values down to {values.min():.0f}, as a CT has and ultrasound does not. "
            "Choose an ultrasound image."
        )
    if _has_ybr_samples(pixels):
        return np.ascontiguousarray(pixels[..., 0])
    channel_count = values.shape[2]
    grey = values[..., :3] @ _LUMA_WEIGHTS if channel_count >= 3 else values[..., 0]
    if channel_count in (2, 4) and values[..., -1].any():
        grey = grey * values[..., -1] / values[..., -1].max()
    max_value = float(values[..., : 3 if channel_count >= 3 else 1].max())
    # 8 or 12 bits are often stored in 16, so the white level is inferred from the values.
    white = 1.0 if pixels.dtype.kind in "fb" and max_value <= 1 else 2 ** max(8, int(max_value).bit_length()) - 1
    return np.asarray(np.rint(grey * (255 / white)).clip(0, 255), np.uint8)


def _has_ybr_samples(pixels: NDArray[Any]) -> bool:
    """Return whether a frame that is declared RGB contains luma and chroma instead.

    Most of an ultrasound image is grey: three equal channels in RGB, and chroma channels of 128 in YBR.
    """
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] < 3:
        return False
    sample = pixels[::4, ::4, :3].astype(int)
    ybr_grey_fraction = np.mean(np.abs(sample[..., 1:] - 128).max(axis=2) <= _GREY_TOLERANCE)
    return bool(ybr_grey_fraction > max(1 / 3, np.mean(np.ptp(sample, axis=2) <= _GREY_TOLERANCE)))
