"""Augmentations that imitate other ultrasound scanners. Images are (batch, 1, y, x) in [0, 1]."""

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.augmentation.acquisition import blur_in_plane
from lesioncad.training.augmentation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_per_image_values,
    sample_smooth_noise,
)
from lesioncad.training.loop import DEVICE


def _apply_box_filter(images: Tensor, size_yx: tuple[int, int]) -> Tensor:
    return functional.avg_pool2d(images, size_yx, 1, (size_yx[0] // 2, size_yx[1] // 2), count_include_pad=False)


def _reduce_speckle(images: Tensor, size_yx: tuple[int, int], noise_level: Tensor | float) -> Tensor:
    """A self-guided filter, which flattens variation below `noise_level` and keeps edges."""
    mean = _apply_box_filter(images, size_yx)
    variance = (_apply_box_filter(images * images, size_yx) - mean * mean).clamp(min=0)
    slope = variance / (variance + noise_level**2)
    return _apply_box_filter(slope, size_yx) * images + _apply_box_filter(mean * (1 - slope), size_yx)


def randomise_speckle(images: Tensor) -> Tensor:
    """Speckle reduction, edge enhancement, blur and added speckle."""
    batch_size = len(images)
    noise_level = sample_log_uniform(0.02, 0.12, batch_size, 1, 1, 1)
    mild = _reduce_speckle(images, (3, 5), noise_level)
    smooth = torch.lerp(
        mild, _reduce_speckle(mild, (5, 7), noise_level / 2), sample_per_image_values(images, 0, 1, 0.6)
    )
    images = torch.lerp(images, smooth, sample_per_image_values(images, 0.5, 1.3, 0.55).clamp(max=1))
    images = images + sample_per_image_values(images, -0.5, 1.5, 0.35) * (images - _apply_box_filter(images, (7, 7)))
    images = images + sample_per_image_values(images, -1, 1.5, 0.5) * (images - blur_in_plane(images))
    white = torch.randn_like(images)
    grain = torch.lerp(
        white, 4 * _apply_box_filter(blur_in_plane(white), (1, 5)), sample_per_image_values(images, 0, 1.5).clamp(max=1)
    )
    return (images * (1 + sample_per_image_values(images, 0, 0.45, 0.35) ** 2 * grain)).clamp(0, 1)


def randomise_grey_map(images: Tensor) -> Tensor:
    """Gain, depth compensation, dynamic range, a monotonic grey map and 8-bit quantisation."""
    batch_size = len(images)
    gain = (
        sample_log_uniform(0.65, 1.7, batch_size, 1, 1, 1)
        * (0.15 * sample_smooth_noise(batch_size, 1, images.shape[2:], 3)).exp()
    )
    black_level = sample_per_image_values(images, -0.1, 0.14, 0.5)
    images = ((images * gain - black_level) / (1 - black_level)).clamp(0, 1) ** sample_log_uniform(
        0.6, 1.6, batch_size, 1, 1, 1
    )
    for frequency in (2, 3):
        images = images + sample_per_image_values(images, -0.7, 0.7, 0.4) * (torch.pi * frequency * images).sin() / (
            torch.pi * frequency
        )
    return (255 * images.clamp(0, 1)).round() / 255


def create_unit_coordinates(shape_yx: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Broadcastable y and x in [-1, 1]."""
    y, x = (torch.linspace(-1, 1, size, device=DEVICE) for size in shape_yx)
    return y[:, None], x[None]


def _sample_sector(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The field of a convex or phased-array probe, with each pixel's normalised depth and angle."""
    y, x = create_unit_coordinates(images.shape[2:])
    x = torch.where(sample_bernoulli(0.2, len(images), 1, 1, 1), 2 * (x % 1) - 1, x)  # A split screen.
    apex_offset, half_angle = sample_per_image_values(images, 0, 1.1, 0.7), sample_per_image_values(images, 0.5, 0.85)
    below_apex = y + 1 + apex_offset + sample_per_image_values(images, -0.1, 0.1)
    first_radius, last_radius = apex_offset * 1.15, apex_offset + sample_per_image_values(images, 1.8, 3.0)
    lateral = (
        (x + sample_per_image_values(images, -0.12, 0.12))
        * last_radius
        * half_angle.sin()
        * sample_per_image_values(images, 0.55, 1.15)
    )
    depth = 2 * (torch.hypot(lateral, below_apex) - first_radius) / (last_radius - first_radius) - 1
    angle = torch.atan2(lateral, below_apex) / half_angle
    return (depth.abs() < 1) & (angle.abs() < 1), depth, angle


def warp_to_sector(images: Tensor) -> Tensor:
    inside, depth, angle = _sample_sector(images)
    return inside * functional.grid_sample(images, torch.stack([angle, depth], -1)[:, 0], align_corners=False)


def sample_trapezoid_masks(images: Tensor, probability: float) -> Tensor:
    """The field of a linear probe in its wide mode; the whole image for the other samples."""
    y, x = create_unit_coordinates(images.shape[2:])
    return x.abs() <= 1 - sample_per_image_values(images, 0.03, 0.16, probability) * (1 - y)
