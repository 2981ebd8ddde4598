"""Trains the network that segments one tumour from the two ends of its axial long axis.

A patch is centred on the axis and scaled to its length. The input channels are HU, the parenchyma's median HU, and each
voxel's distances to the axis's midpoint and to its nearer end, in half lengths.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, override

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.datasets.manifest import read_cases
from lesioncad.liver.segmentation.cascade import CLIP_RANGE_HU
from lesioncad.liver.segmentation.diameter import DIAMETER_VOXELS, PATCH_KJI
from lesioncad.training.artefacts import NamedArrays, load_prepared_cases
from lesioncad.training.augmentation.acquisition import (
    randomise_sharpness,
    randomise_slice_thickness,
    sample_acquisition_noise,
    simulate_slice_thickness,
)
from lesioncad.training.augmentation.sampling import (
    DeviceImageStore,
    WeightedPointSampler,
    apply_rotation_and_scale,
    create_offset_grid,
    reshape_per_sample,
    sample_log_uniform,
    sample_mask_points,
    sample_per_image_values,
    sample_signs,
    sample_uniform,
    to_device_tensor,
)
from lesioncad.training.config import TrainingConfig
from lesioncad.training.liver import anatomy_augmentation as augmentation
from lesioncad.training.liver.anatomy_dataset import compute_median_parenchyma_hu, prepare_full_range_region
from lesioncad.training.liver.dataset import compute_patient_weights
from lesioncad.training.liver.samplers import randomise_parenchyma, randomise_tumour_contrast
from lesioncad.training.liver.tumour_synthesis import render_masses, sample_texture
from lesioncad.training.loop import ForwardFunction, get_batch_size
from lesioncad.training.losses import compute_dice_bce_loss
from lesioncad.training.networks import IntensityWindow, ResidualBlock, SubvoxelUNet
from lesioncad.training.trainer import train_network_model

_MIN_DIAMETER_MM = 7
_DIRECTION_COUNT = 12
_SYNTHETIC_FRACTION = 0.45


class _Source(NamedTuple):
    """The surroundings of one real tumour, or a whole scan as the background for synthetic ones."""

    scan: NamedArrays
    layers: np.ndarray
    centres_mm: np.ndarray
    diameter_mm: float
    """0 for a background."""
    weight: float


class _DiameterInput(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.window = IntensityWindow(*CLIP_RANGE_HU)

    @override
    def forward(self, batch: Tensor) -> Tensor:
        hu, contrast_hu = batch[:, :1], batch[:, :1] - batch[:, 1:2]
        contrasts = (contrast_hu / 30).clamp(-2.5, 2), (contrast_hu / 100).clamp(-2, 1.5)
        prompts = 2 - 2 * batch[:, 2:3].clamp(max=2), 2 - 2 * batch[:, 3:].clamp(max=1)
        return torch.cat([self.window(hu), *contrasts, *prompts], 1)


def build_diameter_network() -> nn.Module:
    return nn.Sequential(_DiameterInput(), SubvoxelUNet(5, 1, (24, 40, 56), ResidualBlock))


def train_diameter_network(config: TrainingConfig) -> None:
    cases, batch_size = read_cases(config.table_path, "train"), get_batch_size(20)
    scans = load_prepared_cases(config, cases, prepare_full_range_region)
    sources = _list_sources(scans, compute_patient_weights(cases))
    spacings_mm = [source.scan["spacing_mm"] for source in sources]
    store = DeviceImageStore([source.layers for source in sources], spacings_mm)
    centres = WeightedPointSampler([source.centres_mm for source in sources], [source.weight for source in sources])
    diameters_mm, slices_mm = (
        to_device_tensor([source.diameter_mm for source in sources]),
        to_device_tensor(spacings_mm)[:, 0],
    )
    level_by_scan_hu = {id(scan): compute_median_parenchyma_hu(scan) for scan in scans}
    levels_hu = to_device_tensor([level_by_scan_hu[id(source.scan)] for source in sources])
    grid = create_offset_grid(PATCH_KJI, [1 / DIAMETER_VOXELS] * 3)

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        rows = centres.sample_rows(batch_size)
        indices = centres.image_indices[rows]
        is_real = diameters_mm[indices] > 0
        diameter_mm = torch.where(is_real, diameters_mm[indices], sample_log_uniform(9, 80, batch_size))
        offsets = augmentation.deform_offsets(grid, batch_size, 0.07, 4) + sample_uniform(
            -0.06, 0.06, batch_size, 3, 1, 1, 1
        )
        values, inside = store.sample_patches(indices, centres.points[rows], _apply_random_pose(offsets, diameter_mm))
        hu, liver, tumour = values.chunk(3, 1)
        parenchyma_hu = reshape_per_sample(levels_hu[indices], hu)
        hu = randomise_tumour_contrast(hu, liver, tumour, parenchyma_hu)
        hu, parenchyma_hu = randomise_parenchyma(hu, liver, parenchyma_hu)
        added = _synthesise_tumour(hu, liver, parenchyma_hu, offsets, diameter_mm) * reshape_per_sample(~is_real, hu)
        added = simulate_slice_thickness(added, slices_mm[indices] * DIAMETER_VOXELS / diameter_mm)
        hu, parenchyma_hu = augmentation.randomise_enhancement(hu + added[:, :1], liver, parenchyma_hu)
        hu = randomise_slice_thickness(randomise_sharpness(hu, 1.2) + sample_acquisition_noise(hu, 20), 3.0, 0.25)
        target = (tumour + added[:, 1:]) * inside
        ends = _find_long_axis(grid, target > 0.5) + 0.02 * torch.randn(batch_size, 2, 3, device=grid.device)
        logits = predict(augmentation.stack_network_input(hu, parenchyma_hu, _render_prompt(grid, ends)))
        return compute_dice_bce_loss(logits, ((target - 0.5) * 3 + 0.5).clamp(0, 1), inside)

    train_network_model(
        config,
        build_diameter_network(),
        compute_batch_loss,
        cases,
        gpu_minutes=2,
        input_shape=PATCH_KJI,
        predicts="one liver lesion, from the two ends of its axial long axis",
        method="A residual 3D U-Net on a patch that is scaled to the axis, on real and synthetic tumours.",
        in_channels=4,
        dynamic_shape=True,
    )


def _list_sources(scans: Sequence[NamedArrays], patient_weights: Sequence[float]) -> list[_Source]:
    """Return the real tumours and the backgrounds, whose weights sum to `_SYNTHETIC_FRACTION`."""
    tumours, backgrounds = [], []
    for scan, weight in zip(scans, patient_weights, strict=True):
        crops = list(_crop_tumours(scan))
        for layers, centre_mm, diameter_mm in crops:
            tumour_weight = weight * len(crops) ** -0.6 * min(diameter_mm, 25)
            tumours.append(_Source(scan, layers, centre_mm[None], diameter_mm, tumour_weight))
        points_mm = sample_mask_points((scan["liver"] > 0.5) & (scan["tumour"] == 0), scan["spacing_mm"], 2000)
        backgrounds.append(
            _Source(scan, np.stack([scan["hu"], scan["liver"], 0 * scan["tumour"]]), points_mm, 0, weight)
        )
    return [
        source._replace(weight=source.weight * fraction / sum(member.weight for member in group))
        for group, fraction in ((tumours, 1 - _SYNTHETIC_FRACTION), (backgrounds, _SYNTHETIC_FRACTION))
        for source in group
    ]


def _apply_random_pose(offsets: Tensor, diameter_mm: Tensor) -> Tensor:
    """Return `offsets`, which are in diameters, in mm: mirrored, and rotated freely within the axial plane."""
    batch_size = len(offsets)
    angles_radians = sample_uniform(-0.35, 0.35, batch_size, 3)
    angles_radians[:, 2] *= 9
    scale_factors = diameter_mm[:, None] * sample_log_uniform(0.87, 1.15, batch_size, 3) * sample_signs(batch_size, 3)
    return apply_rotation_and_scale(offsets, angles_radians, scale_factors)


def _crop_tumours(scan: NamedArrays) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Yield each tumour's layers (HU, liver, that tumour alone), and its long axis's midpoint and length in mm."""
    components, spacing_mm = ndimage.label(scan["tumour"] > 0.5, np.ones((3, 3, 3)))[0], scan["spacing_mm"]
    for label, box in enumerate(ndimage.find_objects(components), 1):
        mask = components[box] == label
        widest_k = int(mask.sum((1, 2)).argmax())
        points_mm = np.argwhere(mask[widest_k]) * spacing_mm[1:]
        angles = np.linspace(0, np.pi, _DIRECTION_COUNT, endpoint=False)
        projections_mm = points_mm @ [np.cos(angles), np.sin(angles)]
        longest_mm = projections_mm[:, np.ptp(projections_mm, axis=0).argmax()]
        diameter_mm = float(np.ptp(longest_mm) + spacing_mm[1])
        if diameter_mm < _MIN_DIAMETER_MM:
            continue
        margins = np.ceil(0.9 * diameter_mm / spacing_mm).astype(int)
        crop = tuple(slice(max(0, axis.start - n), axis.stop + n) for axis, n in zip(box, margins, strict=True))
        fraction = scan["tumour"][crop] * ndimage.maximum_filter(components[crop] == label, 3)
        midpoint_mm = [widest_k * spacing_mm[0], *points_mm[[longest_mm.argmin(), longest_mm.argmax()]].mean(0)]
        origin_mm = spacing_mm * [inner.start - outer.start for inner, outer in zip(box, crop, strict=True)]
        yield np.stack([scan["hu"][crop], scan["liver"][crop], fraction]), origin_mm + midpoint_mm, diameter_mm


def _synthesise_tumour(
    hu: Tensor, liver: Tensor, parenchyma_hu: Tensor, offsets: Tensor, diameter_mm: Tensor
) -> Tensor:
    """Return the HU and tumour channels of one lobulated mass at the patch's centre."""
    radius_mm = reshape_per_sample(diameter_mm / 2, hu)
    axis_scale = sample_log_uniform(0.88, 1.35, len(hu), 3, 1, 1, 1)
    depth_mm = radius_mm * (1 - 2 * (offsets * axis_scale).norm(dim=1, keepdim=True))
    depth_mm = depth_mm + radius_mm * sample_texture(hu, 10) * sample_per_image_values(hu, 0.03, 0.22)
    added = render_masses(hu, liver, parenchyma_hu, depth_mm.clamp(min=-20), radius_mm, torch.zeros_like(radius_mm))
    return torch.cat(added, 1)


def _find_long_axis(grid: Tensor, mask: Tensor) -> Tensor:
    """Return the ends of each mask's longest chord within a slice, shaped (batch, 2, axes), in the units of `grid`."""
    angles = torch.arange(_DIRECTION_COUNT, device=grid.device) * torch.pi / _DIRECTION_COUNT
    in_plane = grid[0, 1:, 0].flatten(1)
    projections = angles.cos()[:, None] * in_plane[0] + angles.sin()[:, None] * in_plane[1]
    outside = ~mask[:, 0].flatten(2)[:, :, None]
    high, low = (torch.where(outside, -9.0, sign * projections).max(3) for sign in (1, -1))
    lengths = (high.values + low.values).flatten(1)
    best = (lengths + 0.01 * torch.rand_like(lengths)).argmax(1, keepdim=True)
    pixels = torch.cat([side.indices.flatten(1).gather(1, best) for side in (high, low)], 1)
    ends = grid[0].flatten(1).T[best // _DIRECTION_COUNT * in_plane.shape[1] + pixels]
    # From the centres of the end voxels to their outer faces.
    return ends + functional.normalize(ends - ends.flip(1), dim=2) * 0.4 / DIAMETER_VOXELS


def _render_prompt(grid: Tensor, ends: Tensor) -> Tensor:
    half_length = (ends[:, 0] - ends[:, 1]).norm(dim=1).clamp(min=0.2) / 2
    first, second, midpoint = (
        (grid - point[..., None, None, None]).norm(dim=1, keepdim=True) for point in (*ends.unbind(1), ends.mean(1))
    )
    return torch.cat([midpoint, torch.minimum(first, second)], 1) / reshape_per_sample(half_length, midpoint)
