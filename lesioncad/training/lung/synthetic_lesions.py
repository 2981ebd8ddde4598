"""Procedural lesions of the kinds that LIDC-IDRI has few of: masses, cavities, smooth and part-solid nodules."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.training.augmentation.acquisition import blur_in_plane
from lesioncad.training.augmentation.sampling import (
    apply_rotation_and_scale,
    reshape_per_sample,
    sample_bernoulli,
    sample_log_uniform,
    sample_per_image_values,
    sample_uniform,
)

_WAVE_COUNT = 6
_SOLID_EXCESS_HU = (820, 930)
_GROUND_GLASS_EXCESS_HU = (130, 480)
_MIN_SUBSOLID_MM, _MAX_SUBSOLID_MM, _MIN_CAVITY_MM = 7, 45, 12


def synthesise_lesions(offsets_mm: Tensor, diameters_mm: Tensor, voxel_sizes_mm: Tensor) -> tuple[Tensor, Tensor]:
    """Return the attenuation above lung, in HU, and the partial-volume mask of one lesion a sample.

    Offset zero lies inside the lesion. The mask includes a cavity.
    """
    count = len(offsets_mm)
    radius_mm, voxel_mm = (
        reshape_per_sample(diameters_mm / 2, offsets_mm),
        reshape_per_sample(voxel_sizes_mm, offsets_mm),
    )
    stretch = sample_log_uniform(0.75, 1.33, count, 3) ** sample_uniform(0, 1, count, 1)
    offsets_mm = apply_rotation_and_scale(offsets_mm, sample_uniform(-math.pi, math.pi, count, 3), stretch)
    offsets_mm = offsets_mm - _sample_displacements(radius_mm, 0.65) * sample_bernoulli(0.6, count, 1, 1, 1, 1)
    depth_mm = _compute_depth_mm(offsets_mm, radius_mm)
    inner_radius_mm = radius_mm * sample_per_image_values(radius_mm, 0.25, 0.85)
    inner_offsets_mm = offsets_mm - _sample_displacements(radius_mm - inner_radius_mm, 0.6)
    inner_depth_mm = _compute_depth_mm(inner_offsets_mm, inner_radius_mm).minimum(depth_mm - 1.2 * voxel_mm)

    subsolid = (diameters_mm > _MIN_SUBSOLID_MM) & (diameters_mm < _MAX_SUBSOLID_MM) & sample_bernoulli(0.4, count)
    has_core, has_cavity = sample_bernoulli(0.7, count), (diameters_mm > _MIN_CAVITY_MM) & sample_bernoulli(0.3, count)
    solid_hu = sample_uniform(*_SOLID_EXCESS_HU, count)
    outer_hu = torch.where(subsolid, sample_uniform(*_GROUND_GLASS_EXCESS_HU, count), solid_hu)
    inner_hu = torch.where(subsolid, torch.where(has_core, solid_hu, outer_hu), torch.where(has_cavity, -110, solid_hu))

    edge_mm = voxel_mm * sample_per_image_values(radius_mm, 0.18, 0.5)
    outer_edge_mm = edge_mm + reshape_per_sample(subsolid, radius_mm) * sample_per_image_values(radius_mm, 0, 0.6, 0.5)
    outer, inner = (depth_mm / outer_edge_mm).sigmoid(), (inner_depth_mm / edge_mm).sigmoid()
    excess_hu = outer * reshape_per_sample(outer_hu, outer) + inner * reshape_per_sample(inner_hu - outer_hu, outer)
    texture_hu = blur_in_plane(torch.randn_like(outer)) * sample_per_image_values(outer, 0, 70)
    return excess_hu + outer * texture_hu, (0.5 + depth_mm / voxel_mm).clamp(0, 1)


def _sample_displacements(radius_mm: Tensor, max_fraction: float) -> Tensor:
    directions = functional.normalize(torch.randn(len(radius_mm), 3, 1, 1, 1, device=radius_mm.device))
    return directions * radius_mm * sample_per_image_values(radius_mm, 0, max_fraction)


def _compute_depth_mm(offsets_mm: Tensor, radius_mm: Tensor) -> Tensor:
    """Radial distance inside the surface of a lobulated ball; negative outside."""
    count, distance_mm = len(offsets_mm), offsets_mm.norm(dim=1, keepdim=True)
    frequencies = torch.randn(count, _WAVE_COUNT, 3, device=offsets_mm.device) * sample_uniform(
        1, 3.5, count, _WAVE_COUNT, 1
    )
    phases = frequencies @ (offsets_mm / distance_mm.clamp(min=0.01)).flatten(2) + sample_uniform(
        0, 7, count, _WAVE_COUNT, 1
    )
    lobulation = phases.sin().sum(1).view_as(distance_mm) * sample_per_image_values(radius_mm, 0, 0.08, 0.8)
    depth_mm: Tensor = radius_mm * lobulation.exp() - distance_mm
    return depth_mm
