"""Batched sampling of randomly rotated and deformed patches, on the training device."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from lesioncad.training.loop import DEVICE


def to_device_tensor(values: ArrayLike) -> Tensor:
    return torch.as_tensor(np.asarray(values), dtype=torch.float32, device=DEVICE)


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape, device=DEVICE).uniform_(low, high)


def sample_log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return sample_uniform(math.log(low), math.log(high), *shape).exp()


def sample_bernoulli(probability: float, *shape: int) -> Tensor:
    return sample_uniform(0, 1, *shape) < probability


def reshape_per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Reshape `values`, one for each sample, to broadcast against the batch `like`."""
    return values.view(-1, *[1] * (like.ndim - 1))


def sample_per_image_values(like: Tensor, low: float, high: float, probability: float = 1.0) -> Tensor:
    """Return one value for each sample of `like`: uniform in [low, high) with `probability`, and otherwise 0."""
    return reshape_per_sample(sample_uniform(low, high, len(like)) * sample_bernoulli(probability, len(like)), like)


def sample_smooth_noise(batch_size: int, channels: int, shape: Sequence[int], knot_count: int) -> Tensor:
    """Return Gaussian noise on `knot_count` knots per axis, interpolated linearly to `shape`."""
    coarse = torch.randn(batch_size, channels, *[knot_count] * len(shape), device=DEVICE)
    return functional.interpolate(coarse, tuple(shape), mode="trilinear" if len(shape) == 3 else "bilinear")


def create_offset_grid(shape: Sequence[int], spacing: Sequence[float]) -> Tensor:
    """Return the offsets of a patch's voxels from its centre, shaped (1, axes, ...)."""
    axes = [
        (torch.arange(size, device=DEVICE) - (size - 1) / 2) * step for size, step in zip(shape, spacing, strict=True)
    ]
    return torch.stack(torch.meshgrid(axes, indexing="ij"))[None]


def apply_rotation_and_scale(offsets: Tensor, angles_radians: Tensor, scale_factors: Tensor) -> Tensor:
    """Scale `offsets` along each axis, then rotate them. A negative scale factor mirrors the axis.

    `angles_radians` has one column in 2D, and in 3D one for each of the planes k-j, k-i and j-i.
    """
    batch_size, spatial_dims = scale_factors.shape
    matrix = torch.diag_embed(scale_factors)
    for column, (first, second) in enumerate(itertools.combinations(range(spatial_dims), 2)):
        rotation = torch.eye(spatial_dims, device=DEVICE).repeat(batch_size, 1, 1)
        rotation[:, first, first] = rotation[:, second, second] = angles_radians[:, column].cos()
        rotation[:, first, second], rotation[:, second, first] = (
            -angles_radians[:, column].sin(),
            angles_radians[:, column].sin(),
        )
        matrix = rotation @ matrix
    return (matrix @ offsets.flatten(2)).view(batch_size, *offsets.shape[1:])


def sample_signs(*shape: int) -> Tensor:
    return sample_bernoulli(0.5, *shape) * 2.0 - 1


class DeviceImageStore:
    """Images of different sizes, each shaped (channels, ...), held on the training device."""

    def __init__(self, images: Sequence[NDArray[Any]], spacings: ArrayLike) -> None:
        self._images = [to_device_tensor(image)[None] for image in images]
        self._shapes = to_device_tensor([image.shape[1:] for image in images])
        self._spacings = to_device_tensor(spacings)

    def __len__(self) -> int:
        return len(self._images)

    def sample_patches(self, image_indices: Tensor, centres: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Return linearly interpolated patches with edge padding, and the fraction of each voxel inside its image.

        `centres` (batch, axes) are relative to the first voxel and `offsets` (batch, axes, ...) to the centres, both in
        the units of the spacings.
        """
        broadcast_shape = (*centres.shape, *[1] * centres.shape[1])
        sizes, spacings = (
            self._shapes[image_indices].view(broadcast_shape),
            self._spacings[image_indices].view(broadcast_shape),
        )
        from_centre = (offsets + (centres.view(broadcast_shape) - (sizes - 1) / 2 * spacings)).div_(spacings)
        inside_fraction = ((sizes + 1) / 2 - from_centre.abs()).clamp_(0, 1).prod(1, keepdim=True)
        grids = from_centre.mul_(2 / sizes).flip(1).movedim(1, -1)
        values = [
            functional.grid_sample(self._images[image_index], grid[None], padding_mode="border", align_corners=False)
            for image_index, grid in zip(image_indices.tolist(), grids, strict=True)
        ]
        return torch.cat(values), inside_fraction


class WeightedPointSampler:
    """Samples an image in proportion to `image_weights`, and one of its `points` uniformly."""

    def __init__(self, points: Sequence[NDArray[Any]], image_weights: ArrayLike | None = None) -> None:
        counts = [len(image_points) for image_points in points]
        self.image_indices = torch.as_tensor(np.repeat(np.arange(len(points)), counts), device=DEVICE)
        self.points = to_device_tensor(np.concatenate(points))
        weight_by_image = np.ones(len(points)) if image_weights is None else np.asarray(image_weights)
        self.weights = to_device_tensor(np.repeat(weight_by_image / np.maximum(counts, 1), counts))

    def sample_rows(self, count: int) -> Tensor:
        """Return `count` random row indices into `image_indices` and `points`."""
        cumulative_weights = self.weights.double().cumsum(0)
        return torch.searchsorted(cumulative_weights, sample_uniform(0, 1, count) * cumulative_weights[-1]).clamp(
            max=len(cumulative_weights) - 1
        )


def sample_mask_points(mask: NDArray[Any], spacing: ArrayLike, max_count: int) -> NDArray[Any]:
    """Return the positions of up to `max_count` voxels of `mask`, relative to voxel 0 and in `spacing` units."""
    flat_indices = np.flatnonzero(mask)
    sampled_indices = np.random.default_rng(0).choice(flat_indices, min(max_count, len(flat_indices)), replace=False)
    return np.asarray(np.column_stack(np.unravel_index(sampled_indices, mask.shape)) * np.asarray(spacing))
