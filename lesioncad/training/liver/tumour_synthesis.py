"""Synthesises masses, and hypodense tubes as hard negatives."""

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.augmentation.acquisition import blur_in_plane
from lesioncad.training.augmentation.sampling import (
    reshape_per_sample,
    sample_log_uniform,
    sample_per_image_values,
    sample_smooth_noise,
    sample_uniform,
)

_MAX_MASS_COUNT = 6
_TUBE_COUNT = 3
_ABSENT_MM = 1000


def synthesise_masses(
    hu: Tensor, tissue_mask: Tensor, background_hu: Tensor, positions_mm: Tensor, max_radius_mm: Tensor, wall_hu: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the HU that lobulated masses inside `tissue_mask` add, and the fraction of each voxel that they fill.

    The masses of one patch share their appearance, as one patient's do. Their contrast is relative to `background_hu`.
    """
    depth_mm, radius_mm = _sample_mass_shapes(tissue_mask * (hu > 0), positions_mm, max_radius_mm)
    return render_masses(hu, tissue_mask, background_hu, depth_mm, radius_mm, wall_hu)


def render_masses(
    hu: Tensor, tissue_mask: Tensor, background_hu: Tensor, depth_mm: Tensor, radius_mm: Tensor, wall_hu: Tensor
) -> tuple[Tensor, Tensor]:
    """As `synthesise_masses`, for masses that are given by each voxel's signed `depth_mm` and their `radius_mm`."""
    # Keep the tissue's high frequencies, which are noise, and remove its vessels.
    noise_hu = (hu - blur_in_plane(blur_in_plane(hu))).clamp(-35, 22) * 1.1
    mass_hu = (background_hu + _sample_contrast_hu(depth_mm, radius_mm)).clamp(min=0) + noise_hu
    blend = (depth_mm / sample_per_image_values(hu, 0.3, 1.3)).sigmoid()
    ring_hu = wall_hu + sample_per_image_values(hu, 5, 30, 0.15) - sample_per_image_values(hu, 5, 25, 0.15)
    added_hu = blend * (mass_hu - hu) + ring_hu / (1 + (depth_mm / 2).square().square())
    return added_hu * tissue_mask, (depth_mm / 1.5 + 0.5).clamp(0, 1) * tissue_mask


def synthesise_tubes(tissue_mask: Tensor, positions_mm: Tensor) -> Tensor:
    """Return the HU that unenhanced veins or dilated ducts add inside `tissue_mask`."""
    batch_size = len(tissue_mask)
    offsets_mm = (
        positions_mm.flatten(2)[:, None] - _sample_centres_mm(tissue_mask, positions_mm, _TUBE_COUNT).mT[..., None]
    )
    directions = functional.normalize(torch.randn(batch_size, _TUBE_COUNT, 1, 3, device=tissue_mask.device), dim=3)
    axial_mm = (directions @ offsets_mm)[:, :, 0]
    radial_mm = (offsets_mm.square().sum(2) - axial_mm.square()).clamp(min=0).sqrt()
    radii_mm = sample_uniform(1.2, 4.5, batch_size, _TUBE_COUNT, 1) * (1 + axial_mm / 70).clamp(max=1.3)
    tube_fraction = ((radii_mm - radial_mm).amax(1) / 2 + 0.5).clamp(0, 1).view_as(tissue_mask)
    return -tube_fraction * tissue_mask * reshape_per_sample(sample_log_uniform(10, 55, batch_size), tissue_mask)


def _sample_centres_mm(tissue_mask: Tensor, positions_mm: Tensor, count: int) -> Tensor:
    """Return random positions in `tissue_mask`, shaped (batch, axes, count)."""
    indices = torch.multinomial(tissue_mask[..., ::4, ::4, ::4].flatten(1) + 1e-9, count)
    return positions_mm[..., ::4, ::4, ::4].flatten(2).gather(2, indices[:, None].expand(-1, 3, -1))


def _sample_mass_shapes(tissue_mask: Tensor, positions_mm: Tensor, max_radius_mm: Tensor) -> tuple[Tensor, Tensor]:
    """Return each voxel's signed depth in the nearest mass (negative outside), and that mass's radius."""
    batch_size = len(tissue_mask)
    stretched_mm = positions_mm * sample_log_uniform(0.8, 1.25, batch_size, 3, 1, 1, 1)
    centres_mm = _sample_centres_mm(tissue_mask, stretched_mm, _MAX_MASS_COUNT)
    radii_mm = (max_radius_mm[:, None] * sample_log_uniform(0.15, 1, batch_size, _MAX_MASS_COUNT)).clamp(2.5, 22)
    radii_mm[:, 0] = max_radius_mm
    is_absent = sample_uniform(0, 1, batch_size, _MAX_MASS_COUNT).sort().values > sample_uniform(0, 1.1, batch_size, 1)
    distances_mm = torch.cdist(stretched_mm.flatten(2).mT, centres_mm.mT)
    depth_mm, nearest = ((radii_mm - _ABSENT_MM * is_absent)[:, None] - distances_mm).max(2)
    radius_mm = radii_mm.gather(1, nearest).view_as(tissue_mask)
    lobes = sample_texture(tissue_mask, 9) * sample_per_image_values(tissue_mask, 0.05, 0.25) * radius_mm.clamp(max=20)
    return (depth_mm.view_as(tissue_mask) + lobes).clamp(min=-20), radius_mm


def _sample_contrast_hu(depth_mm: Tensor, radius_mm: Tensor) -> Tensor:
    """Sample an appearance: hypodense, hyperdense, or a nearly isodense rim around a necrotic core."""
    appearance = sample_per_image_values(depth_mm, 0, 1)
    has_rim, is_hyperdense = appearance < 0.42, appearance > 0.93
    dark_hu = -reshape_per_sample(sample_log_uniform(14, 95, len(depth_mm)), depth_mm)
    rim_hu = torch.where(
        sample_per_image_values(depth_mm, 0, 1) < 0.85,
        sample_per_image_values(depth_mm, -28, -7),
        sample_per_image_values(depth_mm, 7, 20),
    )
    outer_hu = torch.where(has_rim, rim_hu, torch.where(is_hyperdense, -0.6 * dark_hu, dark_hu))
    coarse_texture, fine_texture = sample_texture(depth_mm, 8), sample_texture(depth_mm, 4)
    rim_mm = radius_mm * (
        sample_per_image_values(depth_mm, 0.15, 0.65) + coarse_texture * sample_per_image_values(depth_mm, 0.05, 0.3)
    )
    core = ((depth_mm - rim_mm) / (0.4 + radius_mm * sample_per_image_values(depth_mm, 0.02, 0.15))).sigmoid()
    core_hu = torch.where(
        has_rim, sample_per_image_values(depth_mm, -70, -15), sample_per_image_values(depth_mm, -40, 15, 0.5)
    )
    return (
        outer_hu
        + core * core_hu
        + fine_texture * sample_per_image_values(depth_mm, 0, 14)
        + coarse_texture.flip(-1) * sample_per_image_values(depth_mm, 0, 9)
    )


def sample_texture(like: Tensor, correlation_length_mm: float) -> Tensor:
    return sample_smooth_noise(len(like), 1, like.shape[2:], round(1.5 * like.shape[-1] / correlation_length_mm))
