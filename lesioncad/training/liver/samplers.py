"""Samples training patches of the liver, with synthetic tumours and simulated contrast phases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lesioncad.liver.segmentation.cascade import CLIP_RANGE_HU
from lesioncad.training.artefacts import NamedArrays
from lesioncad.training.augmentation.acquisition import (
    blur_in_plane,
    randomise_sharpness,
    randomise_slice_thickness,
    sample_acquisition_noise,
    simulate_slice_thickness,
)
from lesioncad.training.augmentation.sampling import (
    DeviceImageStore,
    apply_rotation_and_scale,
    create_offset_grid,
    reshape_per_sample,
    sample_bernoulli,
    sample_log_uniform,
    sample_per_image_values,
    sample_signs,
    sample_smooth_noise,
    sample_uniform,
    to_device_tensor,
)
from lesioncad.training.liver.tumour_synthesis import synthesise_masses, synthesise_tubes

_LOW_HU, _HIGH_HU = CLIP_RANGE_HU
_MIN_PARENCHYMA_HU = 25


class LiverPatchBatch(NamedTuple):
    hu: Tensor
    liver_mask: Tensor
    """Includes the tumours."""
    tumour_mask: Tensor
    valid_mask: Tensor
    """The fraction of each voxel that lies inside its scan."""
    parenchyma_hu: Tensor
    """The median of the whole healthy liver, after this patch's intensity augmentation."""


class LiverPatchSampler:
    def __init__(
        self, scans: Sequence[NamedArrays], patch_shape_kji: Sequence[int], spacing_kji_mm: Sequence[float]
    ) -> None:
        layers = [np.stack([scan["hu"], scan["truth"] > 0, scan["truth"] > 1]) for scan in scans]
        self._image_store = DeviceImageStore(layers, [scan["spacing_mm"] for scan in scans])
        self._offsets_mm = create_offset_grid(patch_shape_kji, spacing_kji_mm)
        self._parenchyma_hu = to_device_tensor([_compute_parenchyma_hu(scan) for scan in scans])
        self._slice_voxels = to_device_tensor([scan["spacing_mm"][0] / spacing_kji_mm[0] for scan in scans])

    def sample_batch(
        self, scan_indices: Tensor, centres_mm: Tensor, *, deformation_mm: float, unconstrained_pose: bool = False
    ) -> LiverPatchBatch:
        """Return augmented patches. `unconstrained_pose` adds mirroring and wider rotation and scaling."""
        batch_size, shape = len(scan_indices), self._offsets_mm.shape[2:]
        deformed_mm = self._offsets_mm + sample_smooth_noise(batch_size, 3, shape, 4) * sample_uniform(
            0, deformation_mm, batch_size, 1, 1, 1, 1
        )
        values, inside_fraction = self._image_store.sample_patches(
            scan_indices,
            centres_mm,
            apply_rotation_and_scale(deformed_mm, *_sample_pose(batch_size, unconstrained_pose)),
        )
        hu, liver, tumour = values.chunk(3, 1)
        parenchyma_hu = reshape_per_sample(self._parenchyma_hu[scan_indices], hu)
        hu = randomise_tumour_contrast(hu, liver, tumour, parenchyma_hu)
        hu, parenchyma_hu = randomise_parenchyma(hu, liver, parenchyma_hu)
        is_extrahepatic = sample_bernoulli(0.05 if unconstrained_pose else 0.25, batch_size)
        added = _synthesise_additions(hu, liver, tumour, parenchyma_hu, deformed_mm, is_extrahepatic)
        added_hu, added_tumour = simulate_slice_thickness(added, self._slice_voxels[scan_indices]).chunk(2, 1)
        hu, parenchyma_hu = _randomise_acquisition(hu + added_hu, parenchyma_hu)
        return LiverPatchBatch(hu, liver, torch.minimum(tumour + added_tumour, liver), inside_fraction, parenchyma_hu)


def _compute_parenchyma_hu(scan: NamedArrays) -> float:
    healthy = scan["truth"] == 1
    return float(np.median(scan["hu"][healthy if healthy.any() else scan["truth"] > 0]))


def _sample_pose(batch_size: int, unconstrained_pose: bool) -> tuple[Tensor, Tensor]:
    """Return angles in radians and scale factors, for `apply_rotation_and_scale`."""
    radians, scale_factors = sample_uniform(-0.2, 0.2, batch_size, 3), sample_log_uniform(0.85, 1.17, batch_size, 3)
    radians[:, 2] *= 4 if unconstrained_pose else 2
    if unconstrained_pose:
        return radians, scale_factors * sample_log_uniform(0.65, 1.4, batch_size, 1) * sample_signs(batch_size, 3)
    return radians, scale_factors * sample_log_uniform(0.83, 1.2, batch_size, 1)


def randomise_tumour_contrast(hu: Tensor, liver: Tensor, tumour: Tensor, parenchyma_hu: Tensor) -> Tensor:
    """Scale the contrast of real tumours, and darken vessels as in an early contrast phase."""
    excess_hu = blur_in_plane(hu) - parenchyma_hu
    contrast_change = sample_per_image_values(hu, -0.5, 0.3, 0.4)
    vessel_washout = sample_per_image_values(hu, 1, 2.2, 0.1)
    return (
        hu
        + contrast_change * excess_hu * tumour
        - vessel_washout * (blur_in_plane(excess_hu) - 6).clamp(0, 40) * (liver - tumour)
    )


def randomise_parenchyma(hu: Tensor, liver: Tensor, parenchyma_hu: Tensor) -> tuple[Tensor, Tensor]:
    """Shift the parenchyma's HU but not the vessels', so that a fatty liver is not segmented as tumour."""
    shift_hu = sample_per_image_values(hu, -85, 40, 0.3)
    shift_hu = torch.maximum(shift_hu, (_MIN_PARENCHYMA_HU - parenchyma_hu).clamp(max=0))
    vessel = ((blur_in_plane(hu) - parenchyma_hu - 10) / 40).clamp(0, 0.8)
    return hu + shift_hu * blur_in_plane(liver) * (1 - vessel), parenchyma_hu + shift_hu


def _synthesise_additions(
    hu: Tensor, liver: Tensor, tumour: Tensor, parenchyma_hu: Tensor, positions_mm: Tensor, is_extrahepatic: Tensor
) -> Tensor:
    """Return two channels to add: HU and tumour fraction. Extrahepatic masses (stomach, kidney) are not tumour."""
    batch_size, extrahepatic_mask = len(hu), reshape_per_sample(is_extrahepatic, hu)
    healthy = (liver - tumour).clamp(min=0)
    local_hu = parenchyma_hu + ((hu - parenchyma_hu) * healthy).sum((2, 3, 4), True) / (
        healthy.sum((2, 3, 4), True) + 1
    )
    added_hu, mass_fraction = synthesise_masses(
        hu,
        tissue_mask=torch.where(extrahepatic_mask, (1 - liver).clamp(min=0), healthy),
        background_hu=torch.where(
            extrahepatic_mask, reshape_per_sample(sample_uniform(45, 105, batch_size), hu), local_hu
        ),
        positions_mm=positions_mm,
        max_radius_mm=torch.where(
            is_extrahepatic, sample_uniform(15, 65, batch_size), sample_log_uniform(4, 50, batch_size)
        ),
        wall_hu=sample_per_image_values(hu, 10, 70, 0.6) * extrahepatic_mask,
    )
    if (has_tubes := sample_bernoulli(0.18, batch_size)).any():
        added_hu[has_tubes] += synthesise_tubes(
            (healthy - mass_fraction)[has_tubes].clamp(min=0), positions_mm[has_tubes]
        )
    return torch.cat([added_hu, mass_fraction * ~extrahepatic_mask], 1)


def _randomise_acquisition(hu: Tensor, parenchyma_hu: Tensor) -> tuple[Tensor, Tensor]:
    """Simulate other enhancement, kernel, dose and slice thickness. Voxels clipped as fat stay clipped."""
    batch_size, width_hu = len(hu), _HIGH_HU - _LOW_HU
    gain, gamma = (
        reshape_per_sample(sample_log_uniform(*bounds, batch_size), hu) for bounds in ((0.76, 1.16), (0.75, 1.35))
    )
    normalised, parenchyma = (((values_hu - _LOW_HU) / width_hu).clamp(0, 1) for values_hu in (hu, parenchyma_hu))
    unclipped = (normalised * 8).clamp(max=1) * ((1 - normalised) * 20).clamp(0.3, 1)
    hu = _LOW_HU + width_hu * gain * normalised**gamma * (
        1 + 0.035 * sample_smooth_noise(batch_size, 1, hu.shape[2:], 3)
    )
    hu = randomise_sharpness(hu, 1.5) + sample_acquisition_noise(hu, 20) * unclipped
    parenchyma_hu = _LOW_HU + width_hu * gain * parenchyma**gamma
    return randomise_slice_thickness(hu.clamp(*CLIP_RANGE_HU), 3.0, 0.25), parenchyma_hu.clamp(*CLIP_RANGE_HU)
