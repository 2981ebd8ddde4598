"""Detection of nodules and masses in a whole chest CT: a fast network proposes, and a finer one scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from lesioncad.images.grid import Point, as_point
from lesioncad.images.masks import contains_point, iterate_connected_components
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.lung.detection.lung_mask import are_lungs_truncated, segment_lungs
from lesioncad.lung.segmentation.network import CLIP_RANGE_HU, PADDING_HU
from lesioncad.models.names import NODULE_SCORING_MODEL, PROPOSAL_MODEL
from lesioncad.models.store import SHIPPED_MODELS, ModelStore
from lesioncad.models.tiled_inference import SHAPE_MULTIPLE, create_half_resolution_grid, run_tiled_inference
from lesioncad.progress import Progress, ignore_progress

PROPOSAL_SPACING_MM = 1.25
DETECTION_MODELS = (PROPOSAL_MODEL, NODULE_SCORING_MODEL)
PATCH_SHAPE_KJI = (24, 32, 32)
SPACING_KJI_MM = (1.1, 0.85, 0.85)
COARSE_ZOOM = 3.0
"""The factor on both networks' spacings in the pass that finds masses."""
COARSE_ZOOM_SETTING = "coarse_zoom"
"""The card setting of a model that was trained at COARSE_ZOOM. Without it there is no coarse pass."""
MIN_DETECTION_SCORE = 0.05
"""Candidates below this are not offered at any sensitivity."""

_MIN_PROPOSAL_PROBABILITY = 0.2
_CORE_LOGIT_RANGE = 2.5
# The lung mask is aerated lung, so the centre of a mass against the chest wall lies far outside it.
_LUNG_MARGIN_MM, _COARSE_LUNG_MARGIN_MM = 6, 39
_MIN_ABSORBING_MASS_SCORE = 0.5


@dataclass(frozen=True)
class Candidate:
    centre_lps_mm: Point
    score: float
    zoom: float = 1
    """1 for a nodule; COARSE_ZOOM for a mass."""
    core: Mask | None = None
    """The cells of the proposal map around the peak."""


@dataclass(frozen=True)
class CandidateDetections:
    candidates: tuple[Candidate, ...]
    """By descending score."""
    default_threshold: float
    lungs_partly_covered: bool


def find_candidates(
    ct: Volume, models: ModelStore = SHIPPED_MODELS, progress: Progress = ignore_progress
) -> CandidateDetections:
    """Return everything in the lungs that may be a nodule or a mass. Raises InputError if `ct` shows no lung."""
    progress(0, "Finding the lungs")
    canonical_ct = ct.to_canonical_orientation()
    lung_mask = segment_lungs(canonical_ct)
    proposals = list(
        _propose_candidates(
            canonical_ct, lung_mask, 1, models, lambda fraction, _: progress(0.1 + 0.6 * fraction, "Searching")
        )
    )
    if all(COARSE_ZOOM_SETTING in models.load_card(name).settings for name in DETECTION_MODELS):
        proposals += _propose_candidates(canonical_ct, lung_mask, COARSE_ZOOM, models)
    candidates = []
    for index, proposal in enumerate(proposals):
        progress(0.7 + 0.3 * index / len(proposals), "Checking candidates")
        probability = _predict_nodule_probability(canonical_ct, proposal.centre_lps_mm, proposal.zoom, models)
        if (score := math.sqrt(probability * proposal.score)) >= MIN_DETECTION_SCORE:
            candidates.append(replace(proposal, score=score))
    threshold = models.load_card(NODULE_SCORING_MODEL).settings["threshold"]
    return CandidateDetections(_rank_candidates(candidates), threshold, are_lungs_truncated(lung_mask))


def _propose_candidates(
    canonical_ct: Volume, lung_mask: Mask, zoom: float, models: ModelStore, progress: Progress = ignore_progress
) -> Iterator[Candidate]:
    """Yield each peak of the proposal network in and around the lungs, with its probability as the score."""
    margin_voxels = round((_LUNG_MARGIN_MM if zoom == 1 else _COARSE_LUNG_MARGIN_MM) / lung_mask.grid.spacing_kji_mm[0])
    region = lung_mask.replace_voxels(ndimage.maximum_filter(lung_mask.voxels_kji, 2 * margin_voxels + 1))
    grid = crop_to_bounding_box(region).grid.create_respaced_grid([PROPOSAL_SPACING_MM * zoom] * 3, SHAPE_MULTIPLE)
    image = resample_volume(canonical_ct, grid, fill_value=PADDING_HU, clip_range=CLIP_RANGE_HU)
    logits = run_tiled_inference(models.load_network(PROPOSAL_MODEL), image.voxels_kji, progress)[0]
    coverage = resample_volume(region, create_half_resolution_grid(grid), fill_value=0)
    logit_map = coverage.replace_voxels(logits)
    is_foreground = (coverage.voxels_kji > 0.5) & (logits > logit(_MIN_PROPOSAL_PROBABILITY))
    for blob in iterate_connected_components(coverage.replace_voxels(is_foreground)):
        blob_logits = np.where(blob.voxels_kji, logit_map.crop_to_mask(blob).voxels_kji, -np.inf)
        # Adjacent nodules share a blob, with a saddle between their cores.
        is_core = blob_logits > ndimage.maximum_filter(blob_logits, 5) - _CORE_LOGIT_RANGE
        for core in iterate_connected_components(blob.replace_voxels(is_core)):
            probabilities = expit(logit_map.crop_to_mask(core).voxels_kji) * core.voxels_kji
            centre_lps_mm = as_point(core.grid.map_kji_to_lps(ndimage.center_of_mass(probabilities**3)))
            if canonical_ct.grid.contains_point(centre_lps_mm):
                yield Candidate(centre_lps_mm, float(probabilities.max()), zoom, core)


def _predict_nodule_probability(canonical_ct: Volume, centre_lps_mm: Point, zoom: float, models: ModelStore) -> float:
    """Return the scoring network's probability of a lesion at `centre_lps_mm`, with flip augmentation."""
    grid = canonical_ct.grid.create_patch_grid(centre_lps_mm, PATCH_SHAPE_KJI, np.multiply(SPACING_KJI_MM, zoom))
    patch = resample_volume(canonical_ct, grid, fill_value=PADDING_HU, clip_range=CLIP_RANGE_HU).voxels_kji
    return float(expit(models.load_network(NODULE_SCORING_MODEL)(np.stack([patch, np.flip(patch)])[:, None]).mean()))


def score_point(canonical_ct: Volume, point_lps_mm: Point, models: ModelStore) -> float:
    """Return the detection score that a nodule candidate at `point_lps_mm` would get."""
    grid = canonical_ct.grid.create_patch_grid(point_lps_mm, [32] * 3, [PROPOSAL_SPACING_MM] * 3)
    patch = resample_volume(canonical_ct, grid, fill_value=PADDING_HU, clip_range=CLIP_RANGE_HU).voxels_kji
    peak_logit = models.load_network(PROPOSAL_MODEL)(patch[None, None])[0, 0, 7:9, 7:9, 7:9].max()
    return math.sqrt(expit(peak_logit) * _predict_nodule_probability(canonical_ct, point_lps_mm, 1, models))


def _rank_candidates(candidates: list[Candidate]) -> tuple[Candidate, ...]:
    """Sort by score. A likely mass takes the best score inside it, so that it precedes its own fragments."""

    def absorb_fragments(mass: Candidate) -> Candidate:
        if mass.zoom == 1 or mass.core is None or mass.score < _MIN_ABSORBING_MASS_SCORE:
            return mass
        scores = [fragment.score for fragment in candidates if contains_point(mass.core, fragment.centre_lps_mm)]
        return replace(mass, score=max([mass.score, *scores]))

    return tuple(sorted(map(absorb_fragments, candidates), key=lambda candidate: (-candidate.score, -candidate.zoom)))
