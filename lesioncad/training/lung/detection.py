"""Training of the proposal network and of the candidate classifier."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import chain, count

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.errors import InputError
from lesioncad.images.volume import Volume
from lesioncad.lung.detection.candidates import (
    COARSE_ZOOM,
    COARSE_ZOOM_SETTING,
    MIN_DETECTION_SCORE,
    PATCH_SHAPE_KJI,
    PROPOSAL_SPACING_MM,
    SPACING_KJI_MM,
    find_candidates,
)
from lesioncad.lung.segmentation.network import CLIP_RANGE_HU
from lesioncad.models.names import NODULE_SCORING_MODEL, PROPOSAL_MODEL
from lesioncad.models.store import ModelStore, write_model_card
from lesioncad.training.augmentation.sampling import sample_log_uniform, to_device_tensor
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import DEVICE, ForwardFunction, get_batch_size
from lesioncad.training.lung.arrays import BackgroundScan, NoduleCrop
from lesioncad.training.lung.dataset import load_background_scans, load_nodule_crops, read_background_cases
from lesioncad.training.lung.hard_negatives import find_false_peaks
from lesioncad.training.lung.samplers import PatchBatch, PatchSynthesiser, augment_acquisition, concatenate_patches
from lesioncad.training.lung.sites import find_crop_vessels, find_nodule_sites
from lesioncad.training.lung.volume_store import SiteSampler
from lesioncad.training.networks import CentrePromptChannel, IntensityWindow, PatchClassifier, ResidualBlock, UNet
from lesioncad.training.trainer import train_network_model

_PROPOSAL_PATCH_SHAPE_KJI = (40, 40, 40)
_HARDEST_CELL_COUNT = 6
_MASS_DIAMETERS_MM = (22, 110)
_MINING_INTERVAL_STEPS = 1500
_FALSE_POSITIVES_PER_SCAN = 0.5
_THRESHOLD_FLIP_AXES = ((), (0,), (2,), (0, 1))


def build_proposal_network() -> nn.Module:
    return nn.Sequential(
        IntensityWindow(*CLIP_RANGE_HU), UNet(3, 1, 1, (32, 48, 64), ResidualBlock, half_resolution=True)
    )


def build_scoring_network() -> nn.Module:
    return nn.Sequential(
        IntensityWindow(*CLIP_RANGE_HU), CentrePromptChannel(PATCH_SHAPE_KJI, 4), PatchClassifier(2, (16, 32, 48, 64))
    )


def train_proposal_network(config: TrainingConfig) -> None:
    network, batch_size, steps = build_proposal_network(), get_batch_size(56), count()
    sampler, description = _create_sampler(config, _PROPOSAL_PATCH_SHAPE_KJI, [PROPOSAL_SPACING_MM] * 3)

    def compute_batch_loss(predict: ForwardFunction) -> Tensor:
        if next(steps) % _MINING_INTERVAL_STEPS == 0:
            sampler.mine_false_peaks(deepcopy(network).eval())
        return compute_proposal_loss(predict, sampler, batch_size)

    train_network_model(
        config,
        network,
        compute_batch_loss,
        read_cases(config.table_path, "train"),
        gpu_minutes=4,
        input_shape=_PROPOSAL_PATCH_SHAPE_KJI,
        predicts="positions that may hold a nodule or a mass",
        method=f"A residual 3D U-Net, {description}.",
        dynamic_shape=True,
        settings={COARSE_ZOOM_SETTING: COARSE_ZOOM},
    )


def train_scoring_network(config: TrainingConfig) -> None:
    network, batch_size = build_scoring_network(), get_batch_size(96)
    sampler, description = _create_sampler(config, PATCH_SHAPE_KJI, SPACING_KJI_MM)
    proposal_network = config.trained_models.load_network(PROPOSAL_MODEL)
    sampler.mine_false_peaks(lambda image: to_device_tensor(proposal_network(image.cpu().numpy())))
    train_network_model(
        config,
        network,
        lambda predict: compute_classifier_loss(predict, sampler, batch_size),
        read_cases(config.table_path, "train"),
        gpu_minutes=4,
        input_shape=PATCH_SHAPE_KJI,
        predicts="how much a candidate resembles a nodule that three of four radiologists marked, or a mass",
        method=f"A residual 3D classifier, {description}.",
        settings={COARSE_ZOOM_SETTING: COARSE_ZOOM, "threshold": MIN_DETECTION_SCORE},
    )
    select_detection_threshold(config)


def select_detection_threshold(config: TrainingConfig) -> None:
    """Store the score at which the validation scans, flipped four ways, have _FALSE_POSITIVES_PER_SCAN.

    Of several scans, the one with the most false candidates is left out, since it may hold unannotated nodules.
    """
    models, scores_by_scan = config.trained_models, []
    for scan in load_background_scans(config, _split_background_cases(config)[1]):
        config.progress(1, "Choosing the threshold")
        scores_by_scan.append(
            [score for axes in _THRESHOLD_FLIP_AXES for score in _list_false_scores(scan, axes, models)]
        )
    scores_by_scan = sorted(scores_by_scan, key=sum)[:-1] or scores_by_scan
    allowed_count = int(_FALSE_POSITIVES_PER_SCAN * len(scores_by_scan) * len(_THRESHOLD_FLIP_AXES))
    scores = sorted(chain(*scores_by_scan, [MIN_DETECTION_SCORE] * (allowed_count + 1)), reverse=True)
    card = models.load_card(NODULE_SCORING_MODEL)
    settings = card.settings | {"threshold": round(scores[allowed_count], 3)}
    write_model_card(config.output_directory, replace(card, settings=settings))


def _list_false_scores(scan: BackgroundScan, flip_axes: tuple[int, ...], models: ModelStore) -> Iterator[float]:
    ct = Volume(np.flip(scan.hu, flip_axes), np.diag([*scan.spacing_mm[::-1], 1]))
    for candidate in find_candidates(ct, models).candidates:
        kji = ct.grid.map_lps_to_kji(candidate.centre_lps_mm)
        kji = np.where(np.isin(range(3), flip_axes), np.subtract(scan.hu.shape, 1) - kji, kji)
        label_kji = (kji * scan.spacing_mm / scan.label_spacing_mm).round().clip(0, np.subtract(scan.lungs.shape, 1))
        if not scan.annotated[*label_kji.astype(int)]:
            yield candidate.score


def _split_background_cases(config: TrainingConfig) -> tuple[list[DatasetCase], list[DatasetCase]]:
    """Return the training scans, and the fifth of the scans on which the threshold is chosen."""
    cases = read_background_cases(config)
    if len(cases) < 2:
        raise InputError("The nodule search needs at least two whole scans in `train`. Add more to --scans.")
    validation_cases = cases[-2::-5]
    return [case for case in cases if case not in validation_cases], validation_cases


def _create_sampler(
    config: TrainingConfig, shape_kji: Sequence[int], spacing_mm: Sequence[float]
) -> tuple["DetectionSampler", str]:
    """Return the sampler and its description for the card."""
    scans = load_background_scans(config, _split_background_cases(config)[0])
    description = (
        f"on real nodules and synthetic masses inserted into {len(scans)} whole scans, with hard negative mining"
    )
    return DetectionSampler(load_nodule_crops(config), scans, shape_kji, spacing_mm), description


class DetectionSampler:
    """Batches in which the hard negatives come first, then the other negatives, then the positives."""

    def __init__(
        self,
        crops: Sequence[NoduleCrop],
        scans: Sequence[BackgroundScan],
        shape_kji: Sequence[int],
        spacing_mm: Sequence[float],
    ) -> None:
        self._scans = scans
        self._synthesiser = PatchSynthesiser(crops, scans, shape_kji, spacing_mm)
        self._natural_nodules = SiteSampler([find_nodule_sites(scan) for scan in scans])
        self._crop_vessels = SiteSampler([find_crop_vessels(crop) for crop in crops])
        self._false_peaks: list[SiteSampler] = []
        self._hard_negative_counts: list[int] = []

    def mine_false_peaks(self, predict_proposals: ForwardFunction) -> None:
        """Replace the scans' negative sites with the false peaks of `predict_proposals`, fine and coarse."""
        self._false_peaks = [
            SiteSampler(
                [
                    find_false_peaks(predict_proposals, scan, PROPOSAL_SPACING_MM * zoom, peak_count)
                    for scan in self._scans
                ]
            )
            for zoom, peak_count in ((1, 1000), (COARSE_ZOOM, 120))
        ]

    def sample(self, batch_size: int, jitter_mm: float) -> tuple[PatchBatch, Tensor]:
        """Return patches, and for each whether a lesion lies at offset zero."""
        synthesiser, groups, offsets = self._synthesiser, list[PatchBatch](), list[Tensor]()

        def create_grid(fraction: float, zoom: float = 1.0) -> tuple[Tensor, Tensor]:
            zooms = torch.full((max(1, round(fraction * batch_size)),), zoom, device=DEVICE)
            offsets.append(synthesiser.create_offsets(zooms, jitter_mm))
            return offsets[-1], zooms

        for sampler, fraction, zoom in zip(self._false_peaks, (0.27, 0.05), (1, COARSE_ZOOM), strict=True):
            offsets_mm, zooms = create_grid(fraction, zoom)
            groups.append(synthesiser.sample_scans(offsets_mm, zooms, sampler.sample(len(zooms))))
        offsets_mm, zooms = create_grid(0.11)
        groups.append(synthesiser.paste_crops(offsets_mm, zooms, self._crop_vessels.sample(len(zooms))))
        self._hard_negative_counts = [len(group.hu) for group in groups]
        offsets_mm, zooms = create_grid(0.02)
        groups.append(
            synthesiser.paste_crops(offsets_mm, zooms, synthesiser.nodules.sample(len(zooms)), erase_nodule=True)
        )
        negative_count = sum(len(group.hu) for group in groups)

        offsets_mm, zooms = create_grid(0.14)
        groups.append(synthesiser.paste_crops(offsets_mm, zooms, synthesiser.nodules.sample(len(zooms))))
        offsets_mm, zooms = create_grid(0.27)
        groups.append(synthesiser.insert_nodules(offsets_mm, zooms, synthesiser.nodules.sample(len(zooms))))
        if len(self._natural_nodules):
            offsets_mm, zooms = create_grid(0.03)
            sites = self._natural_nodules.sample(len(zooms))
            groups.append(synthesiser.sample_scans(offsets_mm, zooms, sites, natural=True))
        for zoom, diameters_mm in ((1, (4.5, 36)), (COARSE_ZOOM, _MASS_DIAMETERS_MM)):
            offsets_mm, zooms = create_grid(0.035, zoom)
            groups.append(
                synthesiser.insert_synthetic_lesions(offsets_mm, zooms, sample_log_uniform(*diameters_mm, len(zooms)))
            )
            offsets_mm, zooms = create_grid(0.02, zoom)
            sites = synthesiser.large_nodules.sample(len(zooms))
            groups.append(
                synthesiser.insert_nodules(offsets_mm, zooms, sites, sample_log_uniform(*diameters_mm, len(zooms)))
            )

        patches, offsets_mm = concatenate_patches(groups), torch.cat(offsets)
        is_fine = offsets_mm[:, 0, 1, 0, 0] - offsets_mm[:, 0, 0, 0, 0] < 2 * PROPOSAL_SPACING_MM
        # Shifting a coarse patch's offsets out of reach leaves it without neighbours.
        offsets_mm = offsets_mm + 1000 * (~is_fine).view(-1, 1, 1, 1, 1)
        for fraction, distance_mm in ((0.3, 12), (0.2, 18), (0.15, 24)):
            synthesiser.add_neighbours(patches, offsets_mm, fraction, distance_mm)
        return augment_acquisition(patches, 3.5, 0.3), torch.arange(len(offsets_mm), device=DEVICE) >= negative_count

    def update_weights(self, false_probabilities: Tensor) -> None:
        counts = self._hard_negative_counts
        samplers = (*self._false_peaks, self._crop_vessels)
        probabilities_by_sampler = torch.split(false_probabilities[: sum(counts)], counts)
        for sampler, probabilities in zip(samplers, probabilities_by_sampler, strict=True):
            sampler.update_weights(probabilities)


def compute_proposal_loss(predict: ForwardFunction, sampler: DetectionSampler, batch_size: int) -> Tensor:
    """Each lesion's core counts once, whatever its size, against the patch's highest false cells."""
    patches, _ = sampler.sample(batch_size, jitter_mm=10)
    logits = predict(patches.hu)
    target, neighbours, valid_mask = (
        functional.avg_pool3d(mask, 2) for mask in (patches.target, patches.neighbours, patches.valid_mask)
    )
    ignored = functional.max_pool3d(((target + neighbours > 0.02) | (valid_mask < 1)).float(), 3, 1, 1)
    false_logits = (logits - 100 * ignored).flatten(1).topk(_HARDEST_CELL_COUNT).values
    sampler.update_weights(false_logits[:, 0].sigmoid())
    peaks = torch.cat(
        [
            target.amax((2, 3, 4), keepdim=True).expand_as(target),
            functional.max_pool3d(neighbours, 5, 1, 2).clamp(min=0.4),
        ],
        1,
    )
    cores = (torch.cat([target, neighbours], 1) > 0.6 * peaks) & (peaks > 0.1)
    miss_losses = (functional.softplus(-logits) * cores).sum((2, 3, 4)) / cores.sum((2, 3, 4)).clamp(min=1)
    return miss_losses[:, 0].mean() + 0.5 * miss_losses[:, 1].mean() + 1.5 * functional.softplus(false_logits).mean()


def compute_classifier_loss(predict: ForwardFunction, sampler: DetectionSampler, batch_size: int) -> Tensor:
    patches, is_lesion = sampler.sample(batch_size, jitter_mm=1.2)
    logits = predict(patches.hu)[:, 0]
    sampler.update_weights(logits.sigmoid())
    centre = (slice(None), slice(None), *(slice(size // 2 - 2, size // 2 + 2) for size in PATCH_SHAPE_KJI))
    # A nodule that was inserted mostly into the chest wall is not visible.
    is_counted = ~is_lesion | (patches.target[centre].flatten(1).amax(1) > 0.3)
    return functional.binary_cross_entropy_with_logits(logits, is_lesion * 0.993 + 0.002, is_counted.float())
