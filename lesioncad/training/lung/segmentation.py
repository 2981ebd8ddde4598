"""Training of the network that segments the lesion at a seed point."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lesioncad.datasets.manifest import read_cases
from lesioncad.lung.segmentation.network import CLIP_RANGE_HU, MAX_ZOOM, PATCH_SHAPE_KJI, SPACING_KJI_MM
from lesioncad.training.augmentation.sampling import sample_bernoulli, sample_log_uniform
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import ForwardFunction, get_batch_size
from lesioncad.training.losses import compute_dice_bce_loss
from lesioncad.training.lung.arrays import BackgroundScan, NoduleCrop
from lesioncad.training.lung.dataset import load_background_scans, load_nodule_crops, read_background_cases
from lesioncad.training.lung.samplers import PatchBatch, PatchSynthesiser, augment_acquisition, concatenate_patches
from lesioncad.training.lung.sites import find_background_sites, find_vessel_sites
from lesioncad.training.lung.volume_store import Locations, SiteSampler
from lesioncad.training.networks import CentrePromptChannel, IntensityWindow, ResidualBlock, UNet
from lesioncad.training.trainer import train_network_model

_JITTER_MM = 0.5
_CENTRE = (slice(None), slice(None), *(slice(size // 2 - 2, size // 2 + 2) for size in PATCH_SHAPE_KJI))


def build_nodule_segmentation_network() -> nn.Module:
    return nn.Sequential(
        IntensityWindow(*CLIP_RANGE_HU),
        CentrePromptChannel(PATCH_SHAPE_KJI, 5),
        UNet(3, 2, 1, (16, 32, 64, 80), ResidualBlock),
    )


def train_nodule_segmentation(config: TrainingConfig) -> None:
    network, scans = build_nodule_segmentation_network(), load_background_scans(config, read_background_cases(config))
    compute_batch_loss = SegmentationLoss(load_nodule_crops(config), scans, get_batch_size(48))
    train_network_model(
        config,
        network,
        compute_batch_loss,
        read_cases(config.table_path, "train"),
        gpu_minutes=5,
        input_shape=PATCH_SHAPE_KJI,
        predicts="the outline that two radiologists would agree on",
        method=f"A residual 3D U-Net, on real and synthetic lesions inserted into {len(scans)} whole scans.",
    )


class SegmentationLoss:
    """Samples a batch of lesions and of seed points on no lesion, and returns the network's loss on it."""

    def __init__(self, crops: Sequence[NoduleCrop], scans: Sequence[BackgroundScan], batch_size: int) -> None:
        self._synthesiser = PatchSynthesiser(crops, scans, PATCH_SHAPE_KJI, SPACING_KJI_MM)
        self._vessels = SiteSampler([find_vessel_sites(scan) for scan in scans])
        self._background = SiteSampler([find_background_sites(scan) for scan in scans])
        self._batch_size = batch_size

    def __call__(self, predict: ForwardFunction) -> Tensor:
        synthesiser, groups, offsets = self._synthesiser, list[PatchBatch](), list[Tensor]()

        def create_offsets(zooms: Tensor) -> Tensor:
            offsets.append(synthesiser.create_offsets(zooms, _JITTER_MM))
            return offsets[-1]

        for sampler, fraction, max_zoom in ((self._vessels, 0.05, 2.0), (self._background, 0.04, MAX_ZOOM)):
            count = self._count_patches(fraction)
            zooms = sample_log_uniform(1 / max_zoom**0.7, max_zoom, count).clamp(min=1)
            groups.append(synthesiser.sample_scans(create_offsets(zooms), zooms, sampler.sample(count)))
        negative_counts = [len(group.hu) for group in groups]

        sites, zooms = self._sample_nodules(0.16)
        groups.append(synthesiser.paste_crops(create_offsets(zooms), zooms, sites))
        sites, zooms = self._sample_nodules(0.33)
        groups.append(synthesiser.insert_nodules(create_offsets(zooms), zooms, sites))
        diameters_mm = sample_log_uniform(15, 110, self._count_patches(0.07))
        sites, zooms = synthesiser.large_nodules.sample(len(diameters_mm)), _sample_zooms(diameters_mm)
        groups.append(synthesiser.insert_nodules(create_offsets(zooms), zooms, sites, diameters_mm))
        diameters_mm = sample_log_uniform(4, 110, self._count_patches(0.2))
        zooms = _sample_zooms(diameters_mm)
        groups.append(synthesiser.insert_synthetic_lesions(create_offsets(zooms), zooms, diameters_mm))
        in_lungs = concatenate_patches(groups)
        synthesiser.add_neighbours(in_lungs, torch.cat(offsets), 0.15, 12)
        sites, zooms = self._sample_nodules(0.24)
        cropped = synthesiser.sample_crops(create_offsets(zooms), sites)

        patches = concatenate_patches(
            [augment_acquisition(in_lungs, 4.5, 0.45), augment_acquisition(cropped, 2.5, 0.1)]
        )
        logits = predict(patches.hu)
        centre_probabilities = logits[_CENTRE].flatten(1).amax(1).sigmoid()
        false_probabilities = torch.split(centre_probabilities[: sum(negative_counts)], negative_counts)
        for sampler, probabilities in zip((self._vessels, self._background), false_probabilities, strict=True):
            sampler.update_weights(probabilities / 3)
        return compute_dice_bce_loss(logits, patches.target.clamp(0, 1), patches.valid_mask)

    def _count_patches(self, fraction: float) -> int:
        return max(1, round(fraction * self._batch_size))

    def _sample_nodules(self, fraction: float) -> tuple[Locations, Tensor]:
        sites = self._synthesiser.nodules.sample(self._count_patches(fraction))
        return sites, _sample_zooms(self._synthesiser.diameters_mm[sites.indices])


def _sample_zooms(diameters_mm: Tensor) -> Tensor:
    """Mostly a zoom at which the lesion fits the window, and sometimes one at which it does not."""
    count = len(diameters_mm)
    apparent_mm = torch.where(
        sample_bernoulli(0.8, count), sample_log_uniform(10, 20, count), sample_log_uniform(20, 45, count)
    )
    return (diameters_mm / apparent_mm).clamp(1, MAX_ZOOM)
