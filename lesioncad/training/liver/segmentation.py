"""Trains the liver's three networks: the locator, the liver and tumour network, and the tumour network."""

from collections.abc import Sequence
from typing import override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.liver.segmentation.cascade import CLIP_RANGE_HU, LOCATOR_SPACING_MM, SPACING_KJI_MM
from lesioncad.training.artefacts import load_prepared_cases
from lesioncad.training.augmentation.sampling import WeightedPointSampler, sample_mask_points, sample_uniform
from lesioncad.training.config import TrainingConfig
from lesioncad.training.liver.dataset import (
    PatchCentreSampler,
    compute_patient_weights,
    prepare_liver_region,
    prepare_whole_scan,
)
from lesioncad.training.liver.samplers import LiverPatchSampler
from lesioncad.training.loop import ForwardFunction, get_batch_size
from lesioncad.training.losses import compute_dice_bce_loss
from lesioncad.training.networks import BlockType, InceptionBlock, IntensityWindow, PlainBlock, SubvoxelUNet, UNet
from lesioncad.training.trainer import train_network_model

_LIVER_PATCH_SHAPE_KJI = (40, 80, 80)
_TUMOUR_PATCH_SHAPE_KJI = (32, 48, 48)
_LOCATOR_PATCH_SHAPE_KJI = (48, 64, 64)
_WIDTHS = (32, 64, 96)
_OUTPUT_CAVEAT = "whether benign or malignant; it has seen contrast CT only"


class _ParenchymaContrast(nn.Module):
    """Maps the channels (HU, parenchyma HU) to the windowed image and its scaled difference from the parenchyma."""

    def __init__(self) -> None:
        super().__init__()
        self.window = IntensityWindow(*CLIP_RANGE_HU)

    @override
    def forward(self, images_hu: Tensor) -> Tensor:
        hu, parenchyma_hu = images_hu[:, :1], images_hu[:, 1:]
        return torch.cat([self.window(hu), ((hu - parenchyma_hu) / 30).clamp(-2.5, 2)], 1)


def build_liver_network(block: BlockType = InceptionBlock) -> nn.Module:
    return nn.Sequential(IntensityWindow(*CLIP_RANGE_HU), SubvoxelUNet(1, 2, _WIDTHS, block))


def build_tumour_network(block: BlockType = InceptionBlock) -> nn.Module:
    return nn.Sequential(_ParenchymaContrast(), SubvoxelUNet(2, 1, _WIDTHS, block))


def build_locator_network() -> nn.Module:
    return nn.Sequential(IntensityWindow(*CLIP_RANGE_HU), UNet(3, 1, 1, (16, 32, 48), PlainBlock, half_resolution=True))


def train_liver_network(config: TrainingConfig) -> None:
    train_liver_network_on_cases(config, read_cases(config.table_path, "train"), InceptionBlock)


def train_liver_network_on_cases(config: TrainingConfig, cases: Sequence[DatasetCase], block: BlockType) -> None:
    scans, batch_size = load_prepared_cases(config, cases, prepare_liver_region), get_batch_size(12)
    sampler, centre_sampler = (
        LiverPatchSampler(scans, _LIVER_PATCH_SHAPE_KJI, SPACING_KJI_MM),
        PatchCentreSampler(cases, scans),
    )

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        patches = sampler.sample_batch(*centre_sampler.sample_centres(batch_size, jitter_mm=28), deformation_mm=8)
        truth = torch.cat([patches.liver_mask, patches.tumour_mask], 1)
        return compute_dice_bce_loss(predict(patches.hu), truth, patches.valid_mask, batch_dice_weight=0.5)

    train_network_model(
        config,
        build_liver_network(block),
        compute_batch_loss,
        cases,
        gpu_minutes=6,
        input_shape=_LIVER_PATCH_SHAPE_KJI,
        predicts=f"the liver, and focal lesions in it, {_OUTPUT_CAVEAT}",
        method=f"A 3D U-Net of {block.display_name} blocks, on real and synthetic tumours.",
        dynamic_shape=True,
    )


def train_tumour_network(config: TrainingConfig) -> None:
    train_tumour_network_on_cases(config, read_cases(config.table_path, "train"), InceptionBlock)


def train_tumour_network_on_cases(config: TrainingConfig, cases: Sequence[DatasetCase], block: BlockType) -> None:
    scans, batch_size = load_prepared_cases(config, cases, prepare_liver_region), get_batch_size(20)
    sampler, centre_sampler = (
        LiverPatchSampler(scans, _TUMOUR_PATCH_SHAPE_KJI, SPACING_KJI_MM),
        PatchCentreSampler(cases, scans),
    )

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        patches = sampler.sample_batch(
            *centre_sampler.sample_centres(batch_size, jitter_mm=14), deformation_mm=3.5, unconstrained_pose=True
        )
        parenchyma_hu = patches.parenchyma_hu + sample_uniform(-4, 4, batch_size, 1, 1, 1, 1)
        logits = predict(torch.cat([patches.hu, parenchyma_hu.expand_as(patches.hu)], 1))
        # Inference reads this network only inside the liver mask, which may be slightly over-segmented.
        dilated_liver = functional.max_pool3d(functional.avg_pool3d(patches.liver_mask, 2), 3, 1, 1)
        valid_mask = patches.valid_mask * (functional.interpolate(dilated_liver, scale_factor=2.0) > 0.2)
        return compute_dice_bce_loss(logits, patches.tumour_mask, valid_mask, batch_dice_weight=0.4)

    train_network_model(
        config,
        build_tumour_network(block),
        compute_batch_loss,
        cases,
        gpu_minutes=4,
        input_shape=_TUMOUR_PATCH_SHAPE_KJI,
        predicts=f"focal lesions in an outlined liver, {_OUTPUT_CAVEAT}",
        method=f"A 3D U-Net of {block.display_name} blocks that is told the parenchyma's attenuation.",
        in_channels=2,
        dynamic_shape=True,
    )


def train_locator_network(config: TrainingConfig) -> None:
    cases = read_cases(config.table_path, "train")
    scans, batch_size = load_prepared_cases(config, cases, prepare_whole_scan), get_batch_size(12)
    sampler = LiverPatchSampler(scans, _LOCATOR_PATCH_SHAPE_KJI, [LOCATOR_SPACING_MM] * 3)
    points = [
        np.concatenate(
            [sample_mask_points(region, scan["spacing_mm"], 1000) for region in (scan["truth"], scan["hu"] > 0)]
        )
        for scan in scans
    ]
    point_sampler = WeightedPointSampler(points, compute_patient_weights(cases))

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        rows = point_sampler.sample_rows(batch_size)
        patches = sampler.sample_batch(point_sampler.image_indices[rows], point_sampler.points[rows], deformation_mm=18)
        liver, valid_mask = functional.avg_pool3d(torch.cat([patches.liver_mask, patches.valid_mask], 1), 2).chunk(2, 1)
        hu = torch.where(patches.valid_mask > 0, patches.hu, CLIP_RANGE_HU[0])
        return compute_dice_bce_loss(predict(hu), liver, valid_mask, batch_dice_weight=1)

    train_network_model(
        config,
        build_locator_network(),
        compute_batch_loss,
        cases,
        gpu_minutes=1,
        input_shape=_LOCATOR_PATCH_SHAPE_KJI,
        predicts="roughly where the liver is",
        method="A plain 3D U-Net on the whole scan at 4 mm.",
        dynamic_shape=True,
    )
