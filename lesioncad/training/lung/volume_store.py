"""Trilinear sampling from many volumes of different shapes, without background synchronisation."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from lesioncad.training.augmentation.sampling import to_device_tensor
from lesioncad.training.loop import DEVICE


class Locations(NamedTuple):
    """For each sample, the index of a volume and a position in mm from that volume's first voxel."""

    indices: Tensor
    positions_mm: Tensor


class FlatVolumeStore:
    """Integer volumes shaped (channels, k, j, i), concatenated in one int16 buffer on the training device."""

    def __init__(self, volumes: Sequence[NDArray[Any]], spacings_mm: ArrayLike) -> None:
        shapes = np.array([volume.shape[1:] for volume in volumes])
        rows = [torch.from_numpy(volume.reshape(len(volume), -1).astype(np.int16, copy=False)) for volume in volumes]
        self._buffer = torch.cat(rows, 1).to(DEVICE)
        strides = np.column_stack([shapes[:, 1] * shapes[:, 2], shapes[:, 2], np.ones(len(shapes), int)])
        corners = np.array(list(itertools.product((0, 1), repeat=3)))
        starts = np.cumsum(shapes.prod(1)) - shapes.prod(1)
        self._corner_starts = torch.as_tensor(starts[:, None] + (strides * (shapes > 1)) @ corners.T, device=DEVICE)
        self._strides = torch.as_tensor(strides, device=DEVICE)
        self._shapes, self._spacings_mm = to_device_tensor(shapes), to_device_tensor(spacings_mm)

    def sample(self, locations: Locations, offsets_mm: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values at `offsets_mm` (batch, 3, k, j, i), with edge padding, and a soft mask of the volume."""
        indices, output_shape = locations.indices, (len(offsets_mm), -1, *offsets_mm.shape[2:])
        last = self._shapes[indices, :, None] - 1
        kji = (offsets_mm.flatten(2) + locations.positions_mm[..., None]).div_(self._spacings_mm[indices, :, None])
        clamped = kji.clamp(min=0).minimum(last)
        inside = (1 - (kji - clamped).abs_()).clamp_(min=0).prod(1)
        lower = clamped.floor().minimum((last - 1).clamp(min=0))
        flat_index = (lower.long() * self._strides[indices, :, None]).sum(1)
        values = self._buffer[:, self._corner_starts[indices].T[..., None] + flat_index].float()
        for fraction in (clamped - lower).unbind(1):
            below, above = values.chunk(2, 1)
            values = torch.lerp(below, above, fraction)
        return values[:, 0].transpose(0, 1).reshape(output_shape), inside.view(output_shape)


class SiteSampler:
    """Weighted sampling of positions in the volumes of a store."""

    def __init__(self, positions_mm: Sequence[NDArray[Any]], volume_weights: ArrayLike | None = None) -> None:
        """`volume_weights` are divided among each volume's sites; without them every site has weight 1."""
        counts = np.array([len(positions) for positions in positions_mm])
        self._indices = torch.as_tensor(np.repeat(np.arange(len(counts)), counts), device=DEVICE)
        self._positions_mm = to_device_tensor(np.concatenate(positions_mm))
        weights = np.ones(len(counts)) if volume_weights is None else np.asarray(volume_weights) / counts.clip(min=1)
        self._weights = to_device_tensor(np.repeat(weights, counts))
        self._last_rows = self._indices[:0]

    def __len__(self) -> int:
        return len(self._indices)

    def sample(self, count: int) -> Locations:
        cumulative = self._weights.double().cumsum(0)
        targets = torch.rand(count, device=DEVICE, dtype=torch.double) * cumulative[-1]
        self._last_rows = torch.searchsorted(cumulative, targets).clamp(max=len(self) - 1)
        return Locations(self._indices[self._last_rows], self._positions_mm[self._last_rows])

    def update_weights(self, false_probabilities: Tensor) -> None:
        """Hard negative mining: weight the last sampled sites by the probabilities that the network gave them."""
        rows = self._last_rows
        self._weights[rows] = 0.04 + 0.3 * self._weights[rows] + 6 * false_probabilities.detach()
