"""The five lobes: a network divides the lungs by their shape and by the fissures that the scan shows."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lesioncad.guidelines.nodule import Lobe
from lesioncad.images.grid import Grid
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.lung.detection.lung_mask import are_lungs_truncated, close_mask, segment_aerated_lungs
from lesioncad.lung.findings import LobeMeasurement
from lesioncad.lung.lobes.fissures import SUPERSAMPLING, compute_fissure_maps
from lesioncad.models.names import LOBE_MODEL
from lesioncad.models.store import SHIPPED_MODELS, ModelStore

SHAPE_KJI, FIELD_OF_VIEW = (80, 64, 96), 1.1
"""The network's grid spans FIELD_OF_VIEW times the lungs' bounding box."""
LOBES_BY_LABEL = dict(enumerate(Lobe, 1))

_CACHED_SCAN_COUNT = 2
_LABEL_SPACING_MM = 1.5
_MAX_VESSEL_AREA_CM2 = 2
"""A larger hole in an axial slice may be the dome of the diaphragm."""
_MIN_EXTENT_KJI_MM = (120, 100, 170)
_MIN_LUNG_VOLUME_FRACTION = 0.25
_AERATED_BELOW_HU, _EMPHYSEMA_BELOW_HU = -400, -950


@dataclass(frozen=True)
class LobeSegmentation:
    labels: Volume
    """The keys of LOBES_BY_LABEL, on a subset of the scan's voxels about 1.5 mm apart."""
    measurements: tuple[LobeMeasurement, ...]


_cache: dict[tuple[object, ...], LobeSegmentation | None] = {}


def get_lobes(ct: Volume, models: ModelStore = SHIPPED_MODELS) -> LobeSegmentation | None:
    """Return `segment_lobes(ct, models)`, cached for the last scans by their geometry and a sample of their voxels."""
    if ct.study.overrides.situs_inversus:  # The lobes' names do not apply.
        return None
    sample = np.ascontiguousarray(ct.voxels_kji[::2, ::8, ::8])
    key = zlib.crc32(sample.data), ct.grid.shape_kji, ct.ijk_to_lps.tobytes(), models.load_card(LOBE_MODEL).version
    lobes = _cache[key] = _cache.pop(key) if key in _cache else segment_lobes(ct, models)
    if len(_cache) > _CACHED_SCAN_COUNT:
        del _cache[next(iter(_cache))]
    return lobes


def segment_lobes(ct: Volume, models: ModelStore = SHIPPED_MODELS) -> LobeSegmentation | None:
    """Return the lobes, or None unless `ct` shows two whole lungs."""
    canonical_ct = ct.to_canonical_orientation()
    if any(canonical_ct.grid.spacing_kji_mm * canonical_ct.grid.shape_kji < _MIN_EXTENT_KJI_MM):
        return None
    aerated = segment_aerated_lungs(canonical_ct)
    if not aerated.voxels_kji.any() or are_lungs_truncated(aerated):
        return None
    lungs = crop_to_bounding_box(close_mask(aerated, 1, _MAX_VESSEL_AREA_CM2))
    if not _has_two_lungs(lungs):
        return None
    grid, inputs = _prepare_network_inputs(canonical_ct, lungs)
    logits = models.load_network(LOBE_MODEL)(inputs[None])[0]

    # Voxels are subsampled, not averaged, since averaging would lower the emphysema fraction.
    region = canonical_ct.crop_to_box(canonical_ct.grid.get_covering_box(lungs.grid, 3))
    strides = np.maximum(1, np.round(_LABEL_SPACING_MM / region.grid.spacing_kji_mm)).astype(int)
    hu = region.voxels_kji[:: strides[0], :: strides[1], :: strides[2]]
    label_grid = region.grid.create_subgrid((0, 0, 0), hu.shape, strides)
    coverage = resample_volume(lungs, label_grid, fill_value=0).voxels_kji
    is_lung = (coverage > 0.75) | ((coverage > 0.15) & (hu < _AERATED_BELOW_HU))
    lung_logits = [
        resample_volume(Volume(channel, grid.ijk_to_lps), label_grid).voxels_kji[is_lung] for channel in logits
    ]
    lung_labels, labels = np.argmax(lung_logits, axis=0) + 1, np.zeros(hu.shape, np.uint8)
    labels[is_lung] = lung_labels
    counts, emphysema_counts = (
        np.bincount(values, minlength=len(Lobe) + 1).tolist()
        for values in (lung_labels, lung_labels[hu[is_lung] < _EMPHYSEMA_BELOW_HU])
    )
    measurements = tuple(
        LobeMeasurement(
            lobe, counts[label] * label_grid.voxel_volume_mm3 / 1000, emphysema_counts[label] / counts[label]
        )
        for label, lobe in LOBES_BY_LABEL.items()
        if counts[label]
    )
    return LobeSegmentation(Volume(labels, label_grid.ijk_to_lps), measurements)


def _has_two_lungs(lungs: Mask) -> bool:
    """Return whether the bounding box is as large as a chest's, with lung in both halves and a mediastinum between."""
    profile = lungs.voxels_kji.sum(axis=(0, 1))
    right, left = np.array_split(profile, 2)
    middle = np.array_split(profile, 3)[1]
    return bool(
        all(lungs.grid.spacing_kji_mm * lungs.grid.shape_kji >= _MIN_EXTENT_KJI_MM)
        and min(right.sum(), left.sum()) >= _MIN_LUNG_VOLUME_FRACTION * profile.sum()
        and middle.min() < 0.5 * min(right.max(), left.max())
    )


def _prepare_network_inputs(canonical_ct: Volume, lungs: Mask) -> tuple[Grid, np.ndarray]:
    """Return the network's grid and its channels: the lung mask, the fissure evidence and the vessel density."""
    centre_lps_mm = lungs.grid.map_kji_to_lps(np.subtract(lungs.grid.shape_kji, 1) / 2)
    spacing_mm = lungs.grid.spacing_kji_mm * lungs.grid.shape_kji * FIELD_OF_VIEW / SHAPE_KJI
    grid = canonical_ct.grid.create_patch_grid(centre_lps_mm, SHAPE_KJI, spacing_mm)
    factors = np.array([SUPERSAMPLING, SUPERSAMPLING, 1])
    fine_grid = canonical_ct.grid.create_patch_grid(centre_lps_mm, factors * SHAPE_KJI, spacing_mm / factors)
    hu = resample_volume(canonical_ct, fine_grid, clip_range=(-1024, 0)).voxels_kji
    mask = resample_volume(lungs, grid, fill_value=0).voxels_kji
    return grid, np.stack([mask, *compute_fissure_maps(hu, ndimage.uniform_filter(mask, 3) > 0.9)])
