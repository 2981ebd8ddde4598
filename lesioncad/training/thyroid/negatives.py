"""Images that are not thyroid ultrasound: synthetic pictures, and ultrasound simulated from any image."""

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.augmentation.acquisition import blur_in_plane
from lesioncad.training.augmentation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_per_image_values,
    sample_smooth_noise,
    sample_uniform,
)
from lesioncad.training.loop import DEVICE
from lesioncad.training.thyroid.appearance import create_unit_coordinates, warp_to_sector

_SHAPE_COUNT = 60


def _sample_fractal_noise(batch_size: int, shape_yx: tuple[int, ...]) -> Tensor:
    exponent = sample_uniform(0.0, 1.0, batch_size, 1, 1, 1)
    octaves = [
        sample_smooth_noise(batch_size, 1, shape_yx, knots) * knots**-exponent for knots in (3, 6, 12, 24, 48, 96, 192)
    ]
    noise = torch.stack(octaves).sum(0)
    return noise / noise.std((2, 3), keepdim=True)


def _sample_pictures(batch_size: int, shape_yx: tuple[int, ...]) -> Tensor:
    """Occluding shaded and textured shapes (the dead leaves model), which share photographs' statistics."""
    y, x = create_unit_coordinates(shape_yx)
    texture = _sample_fractal_noise(batch_size, shape_yx)
    images = sample_uniform(0, 1, batch_size, 1, 1, 1) + sample_per_image_values(texture, 0, 0.25) * texture
    density, distortion = (
        sample_per_image_values(images, 0.02, 1) ** 2,
        sample_per_image_values(images, 0, 0.15, 0.6) * _sample_fractal_noise(batch_size, shape_yx),
    )
    for index in range(_SHAPE_COUNT):
        angle, radius = (
            sample_per_image_values(images, 0, torch.pi, 0.7),
            sample_log_uniform(0.04, 0.9 - 0.01 * index, batch_size, 1, 1, 1),
        )
        dy, dx = y - sample_per_image_values(images, -1, 1), x - sample_per_image_values(images, -1, 1)
        u, v = (
            dx * angle.cos() + dy * angle.sin(),
            (dy * angle.cos() - dx * angle.sin()) * sample_per_image_values(images, 0, 2.5, 0.6).exp(),
        )
        distance = torch.where(
            sample_bernoulli(0.6, batch_size, 1, 1, 1), torch.hypot(u, v), torch.maximum(u.abs(), v.abs())
        )
        stripes = sample_per_image_values(images, 0, 0.2, 0.15) * (u * sample_per_image_values(images, 20, 150)).sin()
        fill = sample_per_image_values(images, 0, 1) + sample_per_image_values(images, -0.5, 0.5) * u + stripes
        fill = fill + sample_per_image_values(images, 0, 0.2, 0.5) * texture.roll(7 * index, -1)
        images = torch.where(
            (distance + distortion < radius) & (sample_per_image_values(images, 0, 1) < density), fill, images
        )
    return blur_in_plane(images).clamp(0, 1)


def _simulate_sector_ultrasound(anatomy: Tensor) -> Tensor:
    """Speckle, interface echoes and attenuation over an echogenicity map, in a sector."""
    batch_size, _, height, width = anatomy.shape
    interfaces = (anatomy - anatomy.roll(2, 2)).abs() * sample_per_image_values(anatomy, 0, 4)
    echogenicity = (
        torch.where(sample_bernoulli(0.4, batch_size, 1, 1, 1), 1 - anatomy, anatomy)
        ** sample_per_image_values(anatomy, 1, 3)
        + interfaces
    )
    grain_px = float(sample_log_uniform(1.2, 3))
    scatterers = torch.randn(batch_size, 2, int(height / grain_px), int(width / grain_px / 2.5), device=DEVICE)
    envelope = functional.interpolate(scatterers, (height, width), mode="bicubic").norm(dim=1, keepdim=True)
    attenuation = (-sample_per_image_values(anatomy, 0, 0.9) * (create_unit_coordinates((height, width))[0] + 1)).exp()
    compression = sample_log_uniform(2, 30, batch_size, 1, 1, 1)
    echoes = (compression * blur_in_plane(echogenicity) * envelope * attenuation).log1p() / (3 * compression).log1p()
    return warp_to_sector(echoes.clamp(0, 1))


def sample_negatives(ct_slices: Tensor | None, shape_yx: tuple[int, int], batch_size: int) -> Tensor:
    """Return `batch_size` each of CT crops, pictures and simulated ultrasound. Without CT, pictures replace it."""
    pictures = _sample_pictures(batch_size, shape_yx)
    crops = pictures if ct_slices is None else _sample_crops(ct_slices, shape_yx, batch_size)
    anatomy = torch.where(sample_bernoulli(0.6, batch_size, 1, 1, 1), crops, pictures)
    return torch.cat([crops, pictures, _simulate_sector_ultrasound(anatomy)])


def _sample_crops(images: Tensor, shape_yx: tuple[int, int], batch_size: int) -> Tensor:
    y, x = create_unit_coordinates(shape_yx)
    scale = sample_log_uniform(0.35, 1.1, batch_size, 1, 1, 1)
    offset = (1 - scale) * sample_uniform(-0.7, 0.7, batch_size, 1, 1, 2)
    grid = torch.stack(torch.broadcast_tensors(x, y), -1) * scale + offset  # type: ignore[no-untyped-call]
    return functional.grid_sample(
        images[torch.randint(len(images), (batch_size,), device=DEVICE)], grid, align_corners=False
    )
