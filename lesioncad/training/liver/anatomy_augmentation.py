"""Augmentation for the networks that see the full HU range and are given the liver's mask."""

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.liver.anatomy.network_input import RANGE_HU
from lesioncad.liver.segmentation.cascade import CLIP_RANGE_HU
from lesioncad.training.augmentation.acquisition import blur_in_plane
from lesioncad.training.augmentation.sampling import (
    apply_rotation_and_scale,
    reshape_per_sample,
    sample_log_uniform,
    sample_per_image_values,
    sample_smooth_noise,
    sample_uniform,
)
from lesioncad.training.liver.tumour_synthesis import synthesise_masses

_CLIPPING_PROBABILITY = 0.2


def deform_offsets(offsets: Tensor, batch_size: int, max_deformation: float, knot_count: int) -> Tensor:
    """Return `offsets` with an elastic deformation of random strength for each sample."""
    strength = sample_uniform(0, max_deformation, batch_size, 1, 1, 1, 1)
    return offsets + strength * sample_smooth_noise(batch_size, 3, offsets.shape[2:], knot_count)


def sample_anatomical_offsets_mm(grid_mm: Tensor, batch_size: int, deformation_mm: float) -> Tensor:
    """Return `grid_mm` deformed, scaled and slightly rotated, but never mirrored."""
    scale_factors = sample_log_uniform(0.87, 1.15, batch_size, 3) * sample_log_uniform(0.87, 1.15, batch_size, 1)
    offsets_mm = deform_offsets(grid_mm, batch_size, deformation_mm, knot_count=5)
    return apply_rotation_and_scale(offsets_mm, sample_uniform(-0.25, 0.25, batch_size, 3), scale_factors)


def perturb_mask(fraction: Tensor) -> Tensor:
    """Return a binary mask whose boundary is displaced by up to about one voxel, as a predicted mask's is."""
    threshold = 0.5 + 0.15 * sample_smooth_noise(len(fraction), 1, fraction.shape[2:], 8)
    return (functional.avg_pool3d(fraction, 3, 1, 1) > threshold.clamp(0.1, 0.9)).float()


def add_tumours_to_first_sample(hu: Tensor, tissue_mask: Tensor, parenchyma_hu: Tensor, positions_mm: Tensor) -> Tensor:
    max_radius_mm, wall_hu = sample_log_uniform(6, 45, 1), torch.zeros_like(parenchyma_hu[:1])
    added_hu, _ = synthesise_masses(
        hu[:1], tissue_mask[:1], parenchyma_hu[:1], positions_mm[:1], max_radius_mm, wall_hu
    )
    return torch.cat([hu[:1] + added_hu, hu[1:]])


def randomise_enhancement(hu: Tensor, liver: Tensor, parenchyma_hu: Tensor) -> tuple[Tensor, Tensor]:
    """Scale the contrast and shift the level of soft tissue, and sometimes make the parenchyma fatty."""
    gain, shift_hu = (
        reshape_per_sample(sample_log_uniform(0.55, 1.5, len(hu)), hu),
        sample_per_image_values(hu, -35, 35),
    )
    fat_hu = sample_per_image_values(hu, -60, 0, 0.15)
    is_parenchyma = blur_in_plane(liver) * (1 - ((blur_in_plane(hu) - parenchyma_hu - 5) / 30).clamp(0, 1))
    hu = torch.lerp(hu, parenchyma_hu + shift_hu + (hu - parenchyma_hu) * gain, ((hu + 40) / 60).clamp(0, 1))
    shading_hu = sample_per_image_values(hu, 0, 7) * sample_smooth_noise(len(hu), 1, hu.shape[2:], 5)
    level_hu = parenchyma_hu + shift_hu + 0.9 * fat_hu + sample_per_image_values(hu, -4, 4)
    return hu + fat_hu * is_parenchyma + shading_hu, level_hu


def stack_network_input(hu: Tensor, parenchyma_hu: Tensor, other_channels: Tensor) -> Tensor:
    """Return HU, the parenchyma's HU and `other_channels`, with some samples clipped to a soft-tissue window."""
    images_hu = torch.cat([hu, parenchyma_hu.expand_as(hu)], 1)
    is_clipped = (sample_per_image_values(hu, 0, 1) < _CLIPPING_PROBABILITY) & (parenchyma_hu < CLIP_RANGE_HU[1] - 20)
    images_hu = torch.where(is_clipped, images_hu.clamp(*CLIP_RANGE_HU), images_hu.clamp(*RANGE_HU))
    return torch.cat([images_hu, other_channels], 1)
