"""Augmentations that simulate other acquisition settings: reconstruction kernel, dose and slice thickness."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from lesioncad.images.resampling import compute_resampling_weights
from lesioncad.training.augmentation.sampling import (
    reshape_per_sample,
    sample_bernoulli,
    sample_uniform,
    to_device_tensor,
)

_THICKNESS_COUNT = 64
_MAX_THICKNESS_VOXELS = 5.0


def blur_in_plane(images: Tensor) -> Tensor:
    """Apply a 3 x 3 binomial filter to each slice."""
    for axis in (-2, -1):
        size = images.shape[axis]
        padded = torch.cat([images.narrow(axis, 0, 1), images, images.narrow(axis, -1, 1)], axis)
        images = (padded.narrow(axis, 0, size) + padded.narrow(axis, 2, size)) / 4 + images / 2
    return images


def randomise_sharpness(images: Tensor, max_sharpening: float) -> Tensor:
    """Blur or sharpen each sample with probability 0.5."""
    amount = sample_uniform(-1, max_sharpening, len(images)) * sample_bernoulli(0.5, len(images))
    return images + reshape_per_sample(amount, images) * (images - blur_in_plane(images))


def sample_acquisition_noise(images: Tensor, max_sigma: float) -> Tensor:
    """Return noise of random amplitude and correlation length for half of the samples, and zeros for the rest."""
    batch_size = len(images)
    white_noise = torch.randn_like(images)
    noise = torch.lerp(
        white_noise, blur_in_plane(white_noise) * 2.6, reshape_per_sample(sample_uniform(0, 1, batch_size), images)
    )
    return noise * reshape_per_sample(
        sample_uniform(0, 1, batch_size) ** 2 * max_sigma * sample_bernoulli(0.5, batch_size), images
    )


def randomise_slice_thickness(volumes: Tensor, max_thickness_voxels: float, probability: float) -> Tensor:
    """With `probability`, simulate a random slice thickness of up to `max_thickness_voxels` for each sample."""
    batch_size = len(volumes)
    return simulate_slice_thickness(
        volumes, max_thickness_voxels ** (sample_uniform(0, 1, batch_size) * sample_bernoulli(probability, batch_size))
    )


def simulate_slice_thickness(volumes: Tensor, thickness_voxels: Tensor) -> Tensor:
    """Average each sample into slices of its `thickness_voxels` and interpolate it back, as inference does."""
    thickness_indices = (
        ((thickness_voxels.log() / math.log(_MAX_THICKNESS_VOXELS)).clamp(0, 1) * (_THICKNESS_COUNT - 1)).round().long()
    )
    return (_build_thickness_matrices(volumes.shape[2])[thickness_indices, None] @ volumes.flatten(3)).view_as(volumes)


@cache
def _build_thickness_matrices(depth: int) -> Tensor:
    """Return one (depth, depth) resampling matrix for each thickness, each with a different slice offset."""
    matrices = []
    for index, thickness in enumerate(np.geomspace(1, _MAX_THICKNESS_VOXELS, _THICKNESS_COUNT).tolist()):
        first_centre, slice_count = -(index * 0.618 % 1) * thickness, int(depth / thickness) + 2
        upsampling = compute_resampling_weights(-first_centre / thickness, 1 / thickness, depth, slice_count)
        matrices.append(upsampling @ compute_resampling_weights(first_centre, thickness, slice_count, depth))
    return to_device_tensor(matrices)
