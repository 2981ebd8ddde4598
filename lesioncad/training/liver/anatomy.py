"""Trains the networks for the veins and the Couinaud segments.

Both take three channels: HU, the parenchyma's median HU, and the liver's mask with its tumours.
"""

from typing import override

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from lesioncad.guidelines.brisbane import SEGMENT_NUMBERS
from lesioncad.liver.anatomy import couinaud, veins
from lesioncad.liver.anatomy.labels import Vein
from lesioncad.training.artefacts import NamedArrays, load_prepared_cases
from lesioncad.training.augmentation.acquisition import (
    blur_in_plane,
    randomise_sharpness,
    randomise_slice_thickness,
    sample_acquisition_noise,
)
from lesioncad.training.augmentation.sampling import (
    DeviceImageStore,
    WeightedPointSampler,
    create_offset_grid,
    reshape_per_sample,
    sample_bernoulli,
    sample_mask_points,
    sample_per_image_values,
    sample_uniform,
    to_device_tensor,
)
from lesioncad.training.config import TrainingConfig
from lesioncad.training.liver import anatomy_augmentation as augmentation
from lesioncad.training.liver import anatomy_dataset as dataset
from lesioncad.training.liver.anatomy_dataset import COUINAUD_COLUMN, VEIN_COLUMN
from lesioncad.training.liver.dataset import compute_patient_weights
from lesioncad.training.loop import ForwardFunction, get_batch_size
from lesioncad.training.losses import compute_dice_bce_loss
from lesioncad.training.networks import IntensityWindow, ResidualBlock, SubvoxelUNet
from lesioncad.training.trainer import train_network_model

_VEIN_PATCH_SHAPE_KJI = (48, 96, 96)
_WIDTHS = (24, 48, 64, 96)
_LABEL_ONLY_FRACTION = 0.45
_EXTRAHEPATIC_WEIGHT = 0.3
_VEIN_LOSS_WEIGHT = 0.4


class _VeinInput(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.window = IntensityWindow(-150, 350)

    @override
    def forward(self, batch: Tensor) -> Tensor:
        hu, parenchyma_hu, liver = batch[:, :1], batch[:, 1:2], batch[:, 2:]
        return torch.cat([self.window(hu), ((hu - parenchyma_hu) / 50).clamp(-3, 4), liver], 1)


class _CouinaudInput(nn.Module):
    """Returns the contrast inside the liver, which shows the veins; the mask; and the contrast outside the liver."""

    @override
    def forward(self, batch: Tensor) -> Tensor:
        contrast_hu, liver = batch[:, :1] - batch[:, 1:2], batch[:, 2:]
        inner, outer = (contrast_hu / 25).clamp(-2, 3) * liver, (contrast_hu / 80).clamp(-1, 1) * (1 - liver)
        return torch.cat([inner, liver, outer], 1)


def build_vein_network() -> nn.Module:
    """Return a network with one independent logit for each `Vein`."""
    return nn.Sequential(_VeinInput(), SubvoxelUNet(3, len(Vein), _WIDTHS, ResidualBlock))


def build_couinaud_network() -> nn.Module:
    """Return a network with softmax logits of the segments, followed by the veins' as an auxiliary target."""
    return nn.Sequential(_CouinaudInput(), SubvoxelUNet(3, len(SEGMENT_NUMBERS) + len(Vein), _WIDTHS, ResidualBlock))


def train_vein_network(config: TrainingConfig) -> None:
    cases = dataset.read_cases_with_column(config.table_path, VEIN_COLUMN)
    scans, batch_size = load_prepared_cases(config, cases, dataset.prepare_vein_region), get_batch_size(8)
    layers = [np.stack([scan["hu"], scan["liver"], _dilate_liver(scan), *scan[VEIN_COLUMN]]) for scan in scans]
    store = DeviceImageStore(layers, [scan["spacing_mm"] for scan in scans])
    points = [sample_mask_points(scan["liver"] > 0.5, scan["spacing_mm"], 3000) for scan in scans]
    centres = WeightedPointSampler(points, compute_patient_weights(cases))
    levels_hu = to_device_tensor([dataset.compute_median_parenchyma_hu(scan) for scan in scans])
    grid_mm = create_offset_grid(_VEIN_PATCH_SHAPE_KJI, veins.SPACING_KJI_MM)

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        rows = centres.sample_rows(batch_size)
        indices, centres_mm = centres.image_indices[rows], centres.points[rows] + sample_uniform(-10, 10, batch_size, 3)
        offsets_mm = augmentation.sample_anatomical_offsets_mm(grid_mm, batch_size, deformation_mm=6)
        values, inside = store.sample_patches(indices, centres_mm, offsets_mm)
        hu, liver, near_liver, portal, hepatic = values.chunk(5, 1)
        parenchyma_hu = reshape_per_sample(levels_hu[indices], hu)
        contrast_hu = (blur_in_plane(hu) - parenchyma_hu).clamp(0, 150)
        for vein, min_gain in ((portal, -0.6), (hepatic, -0.9)):
            hu = hu + sample_per_image_values(hu, min_gain, 0.7, 0.5) * contrast_hu * blur_in_plane(vein)
        parenchyma = (liver - portal - hepatic).clamp(min=0)
        hu = augmentation.add_tumours_to_first_sample(hu, parenchyma, parenchyma_hu, offsets_mm)
        hu, parenchyma_hu = augmentation.randomise_enhancement(hu, liver, parenchyma_hu)
        hu = randomise_slice_thickness(randomise_sharpness(hu, 1.5) + sample_acquisition_noise(hu, 25), 3.5, 0.25)
        logits = predict(augmentation.stack_network_input(hu, parenchyma_hu, augmentation.perturb_mask(liver) * inside))
        weights = inside * torch.maximum(liver, _EXTRAHEPATIC_WEIGHT * near_liver)
        return compute_dice_bce_loss(logits, torch.cat([portal, hepatic], 1), weights, batch_dice_weight=0.6)

    train_network_model(
        config,
        build_vein_network(),
        compute_batch_loss,
        cases,
        gpu_minutes=6,
        input_shape=_VEIN_PATCH_SHAPE_KJI,
        predicts="the portal vein, and the hepatic veins with the vena cava, in a venous phase",
        method="A residual 3D U-Net that is given the liver's mask and the parenchyma's attenuation.",
        in_channels=3,
        dynamic_shape=True,
    )


def train_couinaud_network(config: TrainingConfig) -> None:
    """Train on the labelled scans, and on label maps without a CT, which are shown with a constant image."""
    cases = dataset.read_cases_with_column(config.table_path, COUINAUD_COLUMN)
    scans, batch_size = load_prepared_cases(config, cases, dataset.prepare_couinaud_region), get_batch_size(8)
    label_maps, weights = dataset.read_label_only_segments(config.table_path), compute_patient_weights(cases)
    label_only_weight = sum(weights) * _LABEL_ONLY_FRACTION / (1 - _LABEL_ONLY_FRACTION)
    weights += [label_only_weight / len(label_maps) for _ in label_maps]
    levels_hu = to_device_tensor([*map(dataset.compute_median_parenchyma_hu, scans), *[0] * len(label_maps)])
    scans += label_maps
    store = DeviceImageStore(list(map(_stack_couinaud_layers, scans)), [scan["spacing_mm"] for scan in scans])
    centroids_mm = [
        np.argwhere(scan[COUINAUD_COLUMN].sum(0) > 0.5).mean(0)[None] * scan["spacing_mm"] for scan in scans
    ]
    centres = WeightedPointSampler(centroids_mm, weights)
    has_image, has_veins = (to_device_tensor([name in scan for scan in scans]) for name in ("hu", VEIN_COLUMN))
    grid_mm = create_offset_grid(couinaud.PATCH_SHAPE_KJI, [couinaud.SPACING_MM] * 3)

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        rows = centres.sample_rows(batch_size)
        indices, centres_mm = centres.image_indices[rows], centres.points[rows] + sample_uniform(-15, 15, batch_size, 3)
        offsets_mm = augmentation.sample_anatomical_offsets_mm(grid_mm, batch_size, deformation_mm=14)
        offsets_mm = augmentation.deform_offsets(offsets_mm, batch_size, 5, knot_count=9)
        values, inside = store.sample_patches(indices, centres_mm, offsets_mm)
        hu, vein_masks, segments = values[:, :1], values[:, 1:3], values[:, 3:] * inside
        liver, parenchyma_hu = segments.sum(1, keepdim=True), reshape_per_sample(levels_hu[indices], hu)
        hu = augmentation.add_tumours_to_first_sample(hu, liver, parenchyma_hu, offsets_mm)
        hu, parenchyma_hu = augmentation.randomise_enhancement(hu, liver, parenchyma_hu)
        hu = randomise_slice_thickness(randomise_sharpness(hu, 1.5) + sample_acquisition_noise(hu, 10), 2.5, 0.2)
        shows_image = reshape_per_sample(has_image[indices] * sample_bernoulli(0.93, batch_size), hu)
        batch = augmentation.stack_network_input(hu, parenchyma_hu, augmentation.perturb_mask(liver))
        batch[:, :1] = torch.lerp(batch[:, 1:2], batch[:, :1], shows_image)
        logits = predict(batch)
        vein_weights = liver * shows_image * reshape_per_sample(has_veins[indices], hu)
        vein_loss = compute_dice_bce_loss(logits[:, -len(Vein) :], vein_masks, vein_weights, batch_dice_weight=1)
        return _compute_segment_loss(logits[:, : -len(Vein)], segments) + _VEIN_LOSS_WEIGHT * vein_loss

    train_network_model(
        config,
        build_couinaud_network(),
        compute_batch_loss,
        cases,
        gpu_minutes=4,
        input_shape=couinaud.PATCH_SHAPE_KJI,
        predicts="Couinaud segments I to VIII of a whole liver",
        method=f"A residual 3D U-Net with the veins as an auxiliary target; "
        f"also on {len(label_maps)} label maps without CT.",
        in_channels=3,
        dynamic_shape=True,
    )


def _compute_segment_loss(logits: Tensor, segments: Tensor) -> Tensor:
    """Return the cross-entropy plus the Dice loss, inside the liver."""
    liver, log_probability, axes = segments.sum(1, keepdim=True), logits.log_softmax(1), (2, 3, 4)
    probability = log_probability.exp() * liver
    dice = (2 * (probability * segments).sum(axes) + 1) / ((probability.square() + segments.square()).sum(axes) + 1)
    return 1 - dice.mean() - (log_probability * segments).sum() / liver.sum()


def _stack_couinaud_layers(scan: NamedArrays) -> np.ndarray:
    zeros = np.zeros_like(scan[COUINAUD_COLUMN][0])
    return np.stack([scan.get("hu", zeros), *scan.get(VEIN_COLUMN, [zeros] * len(Vein)), *scan[COUINAUD_COLUMN]])


def _dilate_liver(scan: NamedArrays) -> np.ndarray:
    kernel_size = 2 * np.rint(veins.MARGIN_MM / scan["spacing_mm"]).astype(int) + 1
    return np.asarray(ndimage.maximum_filter(scan["liver"] > 0.5, kernel_size))
