"""Trains the network that segments a thyroid nodule in a box, and the one that detects nodules in a whole frame."""

from collections.abc import Sequence
from itertools import count
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.datasets.manifest import read_cases
from lesioncad.thyroid.segmentation.region_of_interest import BOX_PATCH_SHAPE_YX, FIELD_PATCH_SHAPE_YX
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import ForwardFunction, get_batch_size
from lesioncad.training.losses import compute_dice_bce_loss
from lesioncad.training.networks import CentrePromptChannel, IntensityStandardisation, ResidualBlock, UNet
from lesioncad.training.thyroid.dataset import load_ct_slices, load_training_frames
from lesioncad.training.thyroid.negatives import sample_negatives
from lesioncad.training.thyroid.samplers import sample_box_batch, sample_detection_batch
from lesioncad.training.trainer import train_network_model

_STEPS_PER_NEGATIVE_POOL = 50
_IMAGE_LOSS_WEIGHT = 0.3
_LABEL_SMOOTHING = 0.01
_ULTRASOUND_THRESHOLD = 0.3


class ClassifyingUNet(UNet):
    """A 2D U-Net with a second, constant output channel: the logit that the image is ultrasound of the neck."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(2, 2, 1, widths, ResidualBlock, half_resolution=True)
        self.image_head = nn.Sequential(nn.Conv2d(sum(widths), 32, 1), nn.ReLU(), nn.Conv2d(32, 1, 1))

    @override
    def forward(self, image: Tensor) -> Tensor:
        levels = self.encode(image)
        image_logit = self.image_head(torch.cat([level.mean((2, 3), keepdim=True) for level in levels], 1))
        logits = self.decode(levels)
        return torch.cat([logits, image_logit.expand_as(logits)], 1)


def build_box_network() -> nn.Module:
    return nn.Sequential(
        IntensityStandardisation(),
        CentrePromptChannel(BOX_PATCH_SHAPE_YX, 40),
        UNet(2, 2, 1, (16, 32, 64, 96, 128), ResidualBlock),
    )


def build_detection_network() -> nn.Module:
    return nn.Sequential(
        IntensityStandardisation(),
        CentrePromptChannel(FIELD_PATCH_SHAPE_YX, 100),
        ClassifyingUNet((32, 48, 80, 128, 160)),
        nn.Upsample(scale_factor=2.0, mode="bilinear"),
    )


def train_box_network(config: TrainingConfig) -> None:
    cases = read_cases(config.table_path, "train")
    frames, batch_size = load_training_frames(config, cases, all_nodules=False), get_batch_size(48)

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        grey, truth = sample_box_batch(frames, batch_size)
        return compute_dice_bce_loss(predict(grey), truth)

    train_network_model(
        config,
        build_box_network(),
        compute_batch_loss,
        cases,
        gpu_minutes=2,
        input_shape=BOX_PATCH_SHAPE_YX,
        predicts="a radiologist's outline of the nodule in the box",
        method="A residual U-Net on the box and its surroundings.",
    )


def train_detection_network(config: TrainingConfig) -> None:
    cases = read_cases(config.table_path, "train")
    frames, batch_size = load_training_frames(config, cases, all_nodules=True), get_batch_size(48)
    ct_slices, step_numbers = load_ct_slices(config), count(1)
    negatives = sample_negatives(ct_slices, FIELD_PATCH_SHAPE_YX, batch_size)

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        if next(step_numbers) % _STEPS_PER_NEGATIVE_POOL == 0:
            negatives.copy_(sample_negatives(ct_slices, FIELD_PATCH_SHAPE_YX, batch_size))
        grey, truth, is_neck = sample_detection_batch(frames, negatives, batch_size)
        logits, image_targets = predict(grey), is_neck.clamp(_LABEL_SMOOTHING, 1 - _LABEL_SMOOTHING)
        image_loss = functional.binary_cross_entropy_with_logits(logits[:, 1, 0, 0], image_targets)
        return compute_dice_bce_loss(logits[:, :1], truth) + _IMAGE_LOSS_WEIGHT * image_loss

    train_network_model(
        config,
        build_detection_network(),
        compute_batch_loss,
        cases,
        gpu_minutes=3,
        input_shape=FIELD_PATCH_SHAPE_YX,
        predicts="where a radiologist would outline a nodule, and whether the image is ultrasound of the neck",
        method="A residual U-Net on the whole ultrasound field, trained with nodule-free and non-ultrasound images.",
        settings={"ultrasound_threshold": _ULTRASOUND_THRESHOLD},
    )
