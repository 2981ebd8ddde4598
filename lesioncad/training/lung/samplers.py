"""Training patches: real and procedural lesions in real lungs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lesioncad.datasets.nodule_insertion import blend_excess_hu, compute_excess_hu
from lesioncad.lung.segmentation.network import PADDING_HU
from lesioncad.training.augmentation.acquisition import (
    randomise_sharpness,
    randomise_slice_thickness,
    sample_acquisition_noise,
    simulate_slice_thickness,
)
from lesioncad.training.augmentation.sampling import (
    apply_rotation_and_scale,
    create_offset_grid,
    reshape_per_sample,
    sample_bernoulli,
    sample_log_uniform,
    sample_signs,
    sample_uniform,
    to_device_tensor,
)
from lesioncad.training.lung.arrays import BackgroundScan, NoduleCrop
from lesioncad.training.lung.sites import find_insertion_sites, find_seed_points
from lesioncad.training.lung.synthetic_lesions import synthesise_lesions
from lesioncad.training.lung.volume_store import FlatVolumeStore, Locations, SiteSampler

_SMOOTHED_FROM_ZOOM = 2.2
_SMOOTHED_SPACING_MM = 2.8
_SUBSOLID_WEIGHT = 2.0
_MIN_FADED_MM = 5.5


class PatchBatch(NamedTuple):
    """Tensors shaped (batch, 1, k, j, i)."""

    hu: Tensor
    target: Tensor
    """Partial-volume mask of the lesion at offset zero."""
    neighbours: Tensor
    """Partial-volume mask of the other inserted nodules."""
    valid_mask: Tensor
    """1 where the absence of a lesion is certain or a lesion was inserted."""
    lungs: Tensor


def concatenate_patches(groups: Sequence[PatchBatch]) -> PatchBatch:
    return PatchBatch(*(torch.cat(tensors) for tensors in zip(*groups, strict=True)))


class PatchSynthesiser:
    """Samples patches of one shape. `zooms` multiply the spacing, with one value for each patch."""

    def __init__(
        self,
        crops: Sequence[NoduleCrop],
        scans: Sequence[BackgroundScan],
        shape_kji: Sequence[int],
        spacing_mm: Sequence[float],
    ) -> None:
        self._offset_grid_mm, self._voxel_mm = create_offset_grid(shape_kji, spacing_mm), float(np.mean(spacing_mm))
        crop_spacings_mm = [crop.spacing_mm for crop in crops]
        channels = [np.stack([crop.hu, compute_excess_hu(crop.hu, crop.mask), crop.truth_percent]) for crop in crops]
        self._crops = FlatVolumeStore(channels, crop_spacings_mm)
        self._scan_count = len(scans)
        self._crop_slice_voxels = to_device_tensor([crop.spacing_mm[0] / spacing_mm[0] for crop in crops])
        self._scan_slice_voxels = to_device_tensor([scan.spacing_mm[0] / spacing_mm[0] for scan in scans])
        images = [(scan.hu, scan.spacing_mm) for scan in scans] + [_downsample_scan(scan) for scan in scans]
        self._scans = FlatVolumeStore([hu[None] for hu, _ in images], [spacing for _, spacing in images])
        self._labels = FlatVolumeStore(
            [np.stack([scan.lungs, scan.annotated, scan.nodules > 0]) for scan in scans],
            [scan.label_spacing_mm for scan in scans],
        )
        volumes_mm3 = np.array([crop.mask.sum() for crop in crops]) * np.prod(crop_spacings_mm, axis=1)
        self.diameters_mm = to_device_tensor(np.cbrt(6 / np.pi * volumes_mm3))
        self._can_fade = (self.diameters_mm > _MIN_FADED_MM) & (
            to_device_tensor([crop.is_subsolid for crop in crops]) == 0
        )
        seed_points = [find_seed_points(crop) for crop in crops]
        self.nodules = SiteSampler(seed_points, [_SUBSOLID_WEIGHT if crop.is_subsolid else 1 for crop in crops])
        self.large_nodules = SiteSampler(seed_points, volumes_mm3.clip(max=3000))
        self._insertion_sites = SiteSampler([find_insertion_sites(scan) for scan in scans], np.ones(len(scans)))

    def create_offsets(self, zooms: Tensor, jitter_mm: float) -> Tensor:
        jitter = sample_uniform(-jitter_mm, jitter_mm, len(zooms), 3, 1, 1, 1)
        return (self._offset_grid_mm + jitter) * reshape_per_sample(zooms, self._offset_grid_mm)

    def sample_scans(self, offsets_mm: Tensor, zooms: Tensor, sites: Locations, *, natural: bool = False) -> PatchBatch:
        """Patches of the whole scans. With `natural`, their own nodules are the target."""
        offsets_mm = _transform_randomly(offsets_mm)
        indices = sites.indices + self._scan_count * (zooms > _SMOOTHED_FROM_ZOOM)
        hu, inside = self._scans.sample(Locations(indices, sites.positions_mm), offsets_mm)
        lungs, annotated, nodules = self._labels.sample(sites, offsets_mm)[0].chunk(3, 1)
        hu = hu + reshape_per_sample(sample_uniform(-40, 70, len(hu)), hu) * (hu / -1000).clamp(0, 1)
        hu, empty = PADDING_HU + (hu - PADDING_HU) * inside, torch.zeros_like(hu)
        return PatchBatch(hu, nodules * inside if natural else empty, empty, (annotated < 0.1).float(), lungs * inside)

    def sample_crops(self, offsets_mm: Tensor, sites: Locations) -> PatchBatch:
        """Crops padded with air, as inference sees a tightly cropped volume."""
        (hu, _, truth), inside = self._sample_crop_channels(offsets_mm, sites)
        return PatchBatch(PADDING_HU + (hu - PADDING_HU) * inside, truth, torch.zeros_like(hu), inside, inside)

    def paste_crops(
        self, offsets_mm: Tensor, zooms: Tensor, sites: Locations, *, erase_nodule: bool = False
    ) -> PatchBatch:
        """Whole crops in a lung. With `erase_nodule`, the same insertion boundary is shown without a nodule."""
        background = self._sample_backgrounds(offsets_mm, zooms)
        (hu, excess, truth), inside = self._sample_crop_channels(offsets_mm, sites)
        hu = torch.lerp(background.hu, hu - excess if erase_nodule else hu, inside)
        return background._replace(
            hu=hu,
            target=background.target if erase_nodule else truth * inside,
            valid_mask=background.valid_mask.maximum(inside),
        )

    def insert_nodules(
        self, offsets_mm: Tensor, zooms: Tensor, sites: Locations, diameters_mm: Tensor | None = None
    ) -> PatchBatch:
        """Only the nodules' own attenuation in a lung, optionally magnified to `diameters_mm`."""
        count = len(zooms)
        background_sites = self._insertion_sites.sample(count)
        background = self.sample_scans(offsets_mm, zooms, background_sites)
        if diameters_mm is not None:
            offsets_mm = offsets_mm * reshape_per_sample(
                (self.diameters_mm[sites.indices] / diameters_mm).clamp(max=1), background.hu
            )
        (_, excess, truth), inside = self._sample_crop_channels(offsets_mm, sites)
        is_faded = sample_bernoulli(0.14, count) & self._can_fade[sites.indices]
        contrast = torch.where(is_faded, sample_uniform(0.25, 0.7, count), sample_uniform(0.92, 1.08, count))
        layers = torch.cat([excess * reshape_per_sample(contrast, excess), truth], 1) * inside
        # A nodule that is sharper along k than the vessels around it would be recognised by that alone.
        background_voxels = self._scan_slice_voxels[background_sites.indices]
        is_thinner = (self._crop_slice_voxels[sites.indices] < 0.75 * background_voxels) & sample_bernoulli(0.7, count)
        return _insert_lesions(
            background,
            *simulate_slice_thickness(layers, torch.where(is_thinner, background_voxels / zooms, 1)).chunk(2, 1),
        )

    def insert_synthetic_lesions(self, offsets_mm: Tensor, zooms: Tensor, diameters_mm: Tensor) -> PatchBatch:
        lesions = synthesise_lesions(offsets_mm, diameters_mm, zooms * self._voxel_mm)
        return _insert_lesions(self._sample_backgrounds(offsets_mm, zooms), *lesions)

    def add_neighbours(self, patches: PatchBatch, offsets_mm: Tensor, fraction: float, distance_mm: float) -> None:
        """Insert one more nodule, up to `distance_mm` away, into a random `fraction` of the patches, in place."""
        rows = torch.rand(len(offsets_mm), device=offsets_mm.device).argsort()[: math.ceil(fraction * len(offsets_mm))]
        count, background = len(rows), PatchBatch(*(tensor[rows] for tensor in patches))
        sites = self.nodules.sample(count)
        shift_mm = self.diameters_mm[sites.indices] * 0.7 + sample_uniform(4, distance_mm, count)
        directions = functional.normalize(torch.randn(count, 3, 1, 1, 1, device=rows.device))
        (_, excess, truth), inside = self._sample_crop_channels(
            offsets_mm[rows] - directions * reshape_per_sample(shift_mm, directions), sites
        )
        # A neighbour that touches another lesion would make both labels ambiguous.
        occupied = functional.max_pool3d(background.target.maximum(background.neighbours), 3, 1, 1)
        inside = inside * reshape_per_sample((occupied * truth * inside).flatten(1).amax(1) < 0.1, inside)
        result = _insert_lesions(background, excess * inside, truth * inside)
        patches.hu[rows], patches.neighbours[rows] = result.hu, background.neighbours.maximum(result.target)

    def _sample_backgrounds(self, offsets_mm: Tensor, zooms: Tensor) -> PatchBatch:
        return self.sample_scans(offsets_mm, zooms, self._insertion_sites.sample(len(zooms)))

    def _sample_crop_channels(self, offsets_mm: Tensor, sites: Locations) -> tuple[tuple[Tensor, ...], Tensor]:
        values, inside = self._crops.sample(sites, _transform_randomly(offsets_mm))
        hu, excess, truth_percent = values.chunk(3, 1)
        return (hu, excess, truth_percent / 100), inside


def augment_acquisition(patches: PatchBatch, max_thickness_voxels: float, probability: float) -> PatchBatch:
    """Simulate other reconstruction kernels, doses and, with `probability`, thicker slices."""
    hu = randomise_sharpness(patches.hu, 1.8) + sample_acquisition_noise(patches.hu, 100) * (patches.hu != PADDING_HU)
    stacked = torch.cat([hu, patches.target, patches.neighbours], 1)
    hu, target, neighbours = randomise_slice_thickness(stacked, max_thickness_voxels, probability).chunk(3, 1)
    return patches._replace(hu=hu, target=target, neighbours=neighbours)


def _insert_lesions(background: PatchBatch, excess: Tensor, mask: Tensor) -> PatchBatch:
    """Lesions replace aerated lung only: neither the chest wall nor the air outside the body."""
    near_lungs = functional.max_pool3d(background.lungs, 5, 1, 2)
    wall = (background.lungs < 0.9) * ((background.hu + 600) / 400).clamp(0, 1)
    target = mask * near_lungs * (1 - wall)
    return background._replace(
        hu=blend_excess_hu(background.hu, excess * near_lungs),
        target=target,
        valid_mask=background.valid_mask.maximum(target),
    )


def _transform_randomly(offsets_mm: Tensor) -> Tensor:
    """Flip, scale and rotate: by any angle in plane, and sometimes slightly out of plane."""
    count = len(offsets_mm)
    radians = sample_uniform(-0.25, 0.25, count, 3) * sample_bernoulli(0.3, count, 1)
    radians[:, 2] = sample_uniform(-math.pi, math.pi, count)
    stretch = sample_signs(count, 3) * sample_log_uniform(0.9, 1.1, count, 3) * sample_log_uniform(0.87, 1.15, count, 1)
    return apply_rotation_and_scale(offsets_mm, radians, stretch)


def _downsample_scan(scan: BackgroundScan) -> tuple[np.ndarray, np.ndarray]:
    """A box-filtered copy with the same first voxel, from which zoomed patches are sampled without aliasing."""
    strides = np.maximum(1, (_SMOOTHED_SPACING_MM / scan.spacing_mm).round()).astype(int)
    radii = (strides // 2).tolist()
    hu = to_device_tensor(scan.hu)[None]
    pooled = functional.avg_pool3d(hu, [2 * radius + 1 for radius in radii], strides.tolist(), radii, False, False)
    return pooled[0].short().cpu().numpy(), scan.spacing_mm * strides
