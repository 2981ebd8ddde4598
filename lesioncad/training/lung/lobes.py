"""Training of the lobe network on label maps without CT. The fissure channel is simulated from the labels."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.errors import InputError
from lesioncad.io.volume_files import read_volume_file
from lesioncad.lung.lobes.segmentation import FIELD_OF_VIEW, SHAPE_KJI
from lesioncad.training.augmentation.sampling import (
    apply_rotation_and_scale,
    create_offset_grid,
    reshape_per_sample,
    sample_bernoulli,
    sample_log_uniform,
    sample_per_image_values,
    sample_smooth_noise,
    sample_uniform,
)
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import DEVICE, ForwardFunction, get_batch_size
from lesioncad.training.networks import ResidualBlock, SubvoxelUNet
from lesioncad.training.trainer import train_network_model

_STORED_SHAPE_KJI = (128, 104, 152)
_LOBE_COUNT, _RIGHT_LOBE_COUNT = 5, 3


class AppendCoordinates(nn.Module):
    """Adds three channels with each voxel's position in the grid, from -1 to 1."""

    def __init__(self) -> None:
        super().__init__()
        axes = [torch.linspace(-1, 1, size) for size in SHAPE_KJI]
        self.axes = nn.ParameterList(nn.Parameter(axis, requires_grad=False) for axis in axes)

    def forward(self, image: Tensor) -> Tensor:
        ones = torch.ones_like(image[:, :1])
        k, j, i = self.axes
        return torch.cat([image, ones * k[:, None, None], ones * j[:, None], ones * i], 1)


def build_lobe_network() -> nn.Module:
    """Input channels: the lung mask, the fissure evidence and the vessel map, all from 0 to 1. Output: five logits."""
    return nn.Sequential(AppendCoordinates(), SubvoxelUNet(6, _LOBE_COUNT, (16, 32, 48, 64), ResidualBlock))


def train_lobe_network(config: TrainingConfig) -> None:
    cases = read_cases(config.table_path, "train")
    network, sampler = build_lobe_network(), LobeSampler([_read_lobe_labels(case) for case in cases])
    train_network_model(
        config,
        network,
        lambda predict: compute_lobe_loss(predict, sampler, get_batch_size(4)),
        cases,
        gpu_minutes=3,
        input_shape=SHAPE_KJI,
        predicts="the lobe of each voxel of the lungs",
        method="A residual 3D U-Net on the lungs' shape, with fissures and vessels simulated from label maps.",
        in_channels=3,
    )


def _read_lobe_labels(case: DatasetCase) -> NDArray[np.uint8]:
    labels = read_volume_file(case.truth_path).to_canonical_orientation().voxels_kji
    if set(np.unique(labels).tolist()) - {0} != set(range(1, _LOBE_COUNT + 1)):
        raise InputError(f"Case {case.id}: {case.truth_path.name} must have the labels 1 to 5, one for each lobe.")
    return labels.astype(np.uint8)


class LobeSampler:
    def __init__(self, label_maps: Sequence[NDArray[np.uint8]]) -> None:
        self._labels = torch.from_numpy(np.stack([_normalise_labels(labels) for labels in label_maps])).to(DEVICE)
        self._offset_grid = create_offset_grid(SHAPE_KJI, [2 * FIELD_OF_VIEW / size for size in SHAPE_KJI])

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Return the network's inputs, and label maps from 0 to 5."""
        stored = self._labels[torch.randint(len(self._labels), (count,), device=DEVICE)].float()
        positions = apply_rotation_and_scale(
            self._offset_grid.expand(count, -1, -1, -1, -1),
            sample_uniform(-0.08, 0.08, count, 3),
            sample_log_uniform(0.94, 1.06, count, 3),
        )
        positions = (
            positions
            + sample_uniform(-0.03, 0.03, count, 3, 1, 1, 1)
            + 0.04 * sample_smooth_noise(count, 3, SHAPE_KJI, 4)
        )
        original = _sample_nearest(stored[:, :1], positions)
        # Moving the fissures inside an unchanged lung makes the network depend on the fissure channel.
        shift = sample_smooth_noise(count, 3, SHAPE_KJI, 3) * sample_per_image_values(positions, 0, 0.1)
        right, left = _sample_nearest(stored[:, 1:], positions + shift).chunk(2, 1)
        labels = torch.where(original > _RIGHT_LOBE_COUNT, left, right) * (original > 0)
        lungs = _perturb_mask((original > 0).float())
        return torch.cat([lungs, _simulate_image_channels(labels, lungs)], 1), labels.long()


def compute_lobe_loss(predict: ForwardFunction, sampler: LobeSampler, batch_size: int) -> Tensor:
    """Cross-entropy and Dice loss inside the lungs."""
    inputs, labels = sampler.sample(batch_size)
    log_probabilities = predict(inputs).log_softmax(1)
    targets, inside = _encode_one_hot(labels), labels > 0
    probabilities = log_probabilities.exp() * inside
    dice = (2 * (probabilities * targets).sum((2, 3, 4)) + 1) / ((probabilities + targets).sum((2, 3, 4)) + 1)
    return 1 - dice.mean() - (log_probabilities * targets).sum() / inside.sum()


def _normalise_labels(labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The labels in their bounding box, and each lung's labels extended to the whole box."""
    (box,) = ndimage.find_objects((labels > 0).astype(np.uint8))
    cropped = labels[box]
    axes = [
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(_STORED_SHAPE_KJI, cropped.shape, strict=True)
    ]
    resized = cropped[np.ix_(*axes)]
    channels = [resized]
    for lung in (resized * (resized <= _RIGHT_LOBE_COUNT), resized * (resized > _RIGHT_LOBE_COUNT)):
        coarse = lung[::2, ::2, ::2]
        nearest = coarse[*ndimage.distance_transform_edt(coarse == 0, return_distances=False, return_indices=True)]
        channels.append(np.where(lung > 0, lung, nearest.repeat(2, 0).repeat(2, 1).repeat(2, 2)))
    return np.stack(channels)


def _sample_nearest(labels: Tensor, positions: Tensor) -> Tensor:
    grid, is_lung_channel = positions.flip(1).movedim(1, -1), labels.shape[1] == 1
    return functional.grid_sample(labels, grid, "nearest", "zeros" if is_lung_channel else "border", False)


def _encode_one_hot(labels: Tensor) -> Tensor:
    return (labels == torch.arange(1, _LOBE_COUNT + 1, device=DEVICE).view(1, -1, 1, 1, 1)).float()


def _smooth_images(images: Tensor) -> Tensor:
    return _filter_separably(images, torch.add) / 27


def _filter_separably(images: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Reduce each 3 x 3 x 3 neighbourhood with `combine`. On a CPU this is several times as fast as pooling."""
    images = functional.pad(images, (1,) * 6)
    for axis in (2, 3, 4):
        first, second, third = (images.narrow(axis, start, images.shape[axis] - 2) for start in range(3))
        images = combine(combine(first, second), third)
    return images


def _perturb_mask(mask: Tensor) -> Tensor:
    """Vary the mask as lung segmentations do: closed over the hila or not, and slightly larger or smaller."""
    closed = _filter_separably(_filter_separably(mask, torch.maximum), torch.minimum)
    mask = torch.where(reshape_per_sample(sample_bernoulli(0.5, len(mask)), mask), closed, mask)
    level = sample_per_image_values(mask, 0.35, 0.6) + 0.08 * sample_smooth_noise(len(mask), 1, SHAPE_KJI, 10)
    return ((_smooth_images(mask) - level) * 3 + 0.5).clamp(0, 1)


def _simulate_image_channels(labels: Tensor, lungs: Tensor) -> Tensor:
    """Return incomplete fissures with false plates and speckle, and a vessel map with gaps along the fissures."""
    count = len(labels)
    upper, middle, lower, left_upper, left_lower = _smooth_images(_encode_one_hot(labels)).chunk(_LOBE_COUNT, 1)
    oblique, horizontal = 4 * ((upper + middle) * lower + left_upper * left_lower), 4 * upper * middle

    def create_patchy_mask(knot_count: int, lowest: float, highest: float) -> Tensor:
        return (
            3 * (sample_smooth_noise(count, 1, SHAPE_KJI, knot_count) + sample_per_image_values(lungs, lowest, highest))
        ).clamp(0, 1)

    ridges = oblique * create_patchy_mask(8, -0.4, 1.1) + horizontal * create_patchy_mask(8, -1, 1.0)
    ridges = ridges * create_patchy_mask(28, 0, 1.2) * sample_per_image_values(lungs, 0.6, 1.5, 0.75)
    false_plates = (1 - (sample_smooth_noise(count, 1, SHAPE_KJI, 7) / 0.1) ** 2).clamp(min=0) * create_patchy_mask(
        14, -1.6, -0.6
    )
    fissures = (ridges + false_plates * sample_per_image_values(lungs, 0.2, 0.8)) ** sample_per_image_values(
        lungs, 1, 3
    )
    speckle = (
        (_sample_texture(lungs) - sample_per_image_values(lungs, 0.4, 1.4)) * sample_per_image_values(lungs, 0.1, 0.35)
    ).clamp(min=0)
    fissures = fissures * (1 + 0.25 * torch.randn_like(lungs)) + speckle

    boundary = (oblique + horizontal).clamp(max=1)
    gap = torch.lerp(
        boundary, 1.3 * _smooth_images(boundary), sample_per_image_values(lungs, 0, 1)
    ) * create_patchy_mask(10, 0.1, 1.2)
    gap = gap * sample_per_image_values(lungs, 0.35, 1.25, 0.9)
    log_vessels = _sample_texture(lungs) * sample_per_image_values(lungs, 0.6, 1.0) * (1 - 0.55 * gap) - 0.7 * gap
    log_vessels = log_vessels + sample_smooth_noise(count, 1, SHAPE_KJI, 12) * sample_per_image_values(lungs, 0.1, 0.6)
    log_vessels = (
        log_vessels
        + sample_smooth_noise(count, 1, SHAPE_KJI, 28) * sample_per_image_values(lungs, 0, 0.4)
        + sample_per_image_values(lungs, -0.1, 0.25)
    )
    interior = _smooth_images(lungs) > sample_per_image_values(lungs, 0.8, 0.98)
    return (torch.cat([fissures, log_vessels.exp() / 2], 1) * interior).clamp(0, 1)


def _sample_texture(like: Tensor) -> Tensor:
    """Gaussian noise of about unit variance, correlated over one to two voxels."""
    white = torch.randn_like(like)
    smooth = functional.avg_pool3d(functional.pad(torch.randn_like(like), (0, 1) * 3), 2, 1) * 8**0.5
    angle = sample_per_image_values(like, 0.6, 1.5)
    return white * angle.cos() + smooth * angle.sin()
