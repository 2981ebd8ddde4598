"""A small CNN with kernels of several sizes in every layer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.images.grid import FloatArray
from lesioncad.lung.classification.patches import (
    CLASSIFIER_PATCH_SHAPE,
    append_mirrored_patches,
    extract_classifier_patches,
)
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import DEVICE, ForwardFunction, train_network
from lesioncad.training.lung.rating_dataset import RatingDataset

KERNEL_SIZES = (3, 5, 7)

_WIDTHS = (CLASSIFIER_PATCH_SHAPE[0], 12, 24, 36)
_BATCH_SIZE = 32
_TRAINING_MINUTES = 0.5


class MultiScaleCnn(nn.Sequential):
    """Maps a patch to one logit. With a single kernel size it is a plain CNN."""

    def __init__(self, kernel_sizes: Sequence[int] = KERNEL_SIZES) -> None:
        super().__init__(
            *(
                _MultiScaleBlock(in_channels, out_channels, kernel_sizes)
                for in_channels, out_channels in pairwise(_WIDTHS)
            ),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(_WIDTHS[-1], 1),
        )


class _MultiScaleBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_sizes: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels // len(kernel_sizes), size, padding=size // 2, bias=False)
            for size in kernel_sizes
        )
        self.merge = nn.Sequential(nn.BatchNorm2d(out_channels), nn.ReLU(), nn.MaxPool2d(2))

    @override
    def forward(self, images: Tensor) -> Tensor:
        merged: Tensor = self.merge(torch.cat([branch(images) for branch in self.branches], 1))
        return merged


def train_multiscale_cnn(
    dataset: RatingDataset, config: TrainingConfig, kernel_sizes: Sequence[int] = KERNEL_SIZES
) -> MultiScaleCnn:
    """Train on batches of single slices, randomly rotated, mirrored, shifted and scaled."""
    torch.manual_seed(config.seed)
    network, rng = MultiScaleCnn(kernel_sizes), np.random.default_rng(config.seed)
    slices = [torch.from_numpy(extract_classifier_patches(inputs.images)) for inputs in dataset.classifier_inputs]
    targets = torch.tensor(dataset.soft_labels, dtype=torch.float32, device=DEVICE)

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        rows = rng.integers(len(slices), size=_BATCH_SIZE).tolist()
        batch = torch.stack([slices[row][int(rng.integers(len(slices[row])))] for row in rows]).to(DEVICE)
        return functional.binary_cross_entropy_with_logits(predict(_apply_random_affine(batch))[:, 0], targets[rows])

    train_network(
        network,
        compute_batch_loss,
        replace(config, training_minutes=config.training_minutes or _TRAINING_MINUTES),
        _TRAINING_MINUTES,
    )
    return network.cpu().eval()


def predict_cnn_logits(network: nn.Module, dataset: RatingDataset) -> FloatArray:
    """Return each row's mean logit over its slices and their mirror images."""
    with torch.no_grad():
        return np.array(
            [
                network(torch.from_numpy(append_mirrored_patches(extract_classifier_patches(inputs.images)))).mean()
                for inputs in dataset.classifier_inputs
            ]
        )


def _apply_random_affine(batch: Tensor) -> Tensor:
    angle, mirror = 2 * torch.pi * torch.rand(len(batch)), 2 * torch.randint(2, (len(batch),)) - 1
    zoom, shift = (0.04 * torch.randn(len(batch))).exp(), 0.03 * torch.randn(2, len(batch))
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    affine = torch.stack([cos * mirror, -sin, shift[0], sin * mirror, cos, shift[1]], 1).view(-1, 2, 3).to(batch)
    grid = functional.affine_grid(affine, list(batch.shape), align_corners=False)
    return functional.grid_sample(batch, grid, align_corners=False)
