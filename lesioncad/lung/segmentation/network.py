"""Segmentation of a nodule or mass from a seed point, by a network whose patch converges on the lesion."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, Point, as_point
from lesioncad.images.masks import count_voxels, find_nearest_component, is_duplicate_mask
from lesioncad.images.measurements import touches_scan_edge
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.segmentation.seed_point import SeedPointRejection, create_seed_point_error, validate_point_in_scan
from lesioncad.lung.segmentation.surroundings import suppress_solid_core
from lesioncad.models.names import NODULE_SEGMENTATION_MODEL
from lesioncad.models.store import SHIPPED_MODELS, ModelStore

PATCH_SHAPE_KJI = (24, 40, 40)
SPACING_KJI_MM = (1.0, 0.7, 0.7)
CLIP_RANGE_HU = (-1024.0, 600.0)
PADDING_HU = -1000.0
MAX_ZOOM = 6.0
"""The largest factor on SPACING_KJI_MM, at which the patch is over 140 mm wide."""

_CENTRE = tuple(slice(size // 2 - 2, size // 2 + 2) for size in PATCH_SHAPE_KJI)
_SOLID_ABOVE_HU, _LUNG_BELOW_HU = -200, -500
_MIN_PEAK_PROBABILITY, _COMPONENT_PEAK_FRACTION = 0.4, 0.4
_BACKGROUND_PROBABILITY = 0.05
_SEARCH_RADIUS_VOXELS = 3.0
_ZOOM_STEP, _PATCH_FILL_FRACTION = 1.6, 0.75
_MAX_ITERATIONS = 9
_MAX_SOLID_CORE_MM, _HALO_CONTEXT_MM = 25, 30
_CENTRE_TOLERANCE_VOXELS, _LOG_ZOOM_TOLERANCE = 1.0, 0.12
_MIN_AERATED_MARGIN_FRACTION = 0.05
# Normalised attenuation is 0 in lung and 1 in the nodule. Its positive contribution to the logit is capped, since the
# chest wall and vessels are dense too.
_EDGE_WEIGHT, _EDGE_ATTENUATION, _MAX_EDGE_EXCESS = 3.0, 0.4, 0.2


@dataclass(frozen=True)
class _Localisation:
    """A prediction that contains the whole lesion, and the centre and zoom of the patch that fits the lesion."""

    probability: Volume
    component: Mask
    centre_lps_mm: Point
    zoom: float


def segment_with_network(
    ct: Volume, point_lps_mm: Point, models: ModelStore = SHIPPED_MODELS, initial_zoom: float = 1.0
) -> Mask:
    """Return the lesion at `point_lps_mm`, or raise InputError. The mask's volume includes partial voxels."""
    validate_point_in_scan(ct, point_lps_mm)
    canonical_ct = ct.to_canonical_orientation()
    mask = _segment_lesion(canonical_ct, point_lps_mm, initial_zoom, models)
    if max(mask.grid.spacing_kji_mm * mask.grid.shape_kji) > _MAX_SOLID_CORE_MM:
        return mask
    # The network may take only the solid part of a part-solid nodule, so it segments the halo without that part.
    if without_core := suppress_solid_core(canonical_ct, mask, _HALO_CONTEXT_MM):
        with suppress(InputError):
            whole = _segment_lesion(without_core, _find_centre(mask), 1, models)
            if count_voxels(whole) > count_voxels(mask) and is_duplicate_mask(whole, mask):
                return whole
    return mask


def _segment_lesion(canonical_ct: Volume, point_lps_mm: Point, initial_zoom: float, models: ModelStore) -> Mask:
    lesion = _localise_lesion(canonical_ct, point_lps_mm, initial_zoom, models)
    flipped = _predict_probability(_extract_patch(canonical_ct, lesion.centre_lps_mm, lesion.zoom), models, (0, 1, 2))
    step_mm = float(lesion.component.grid.spacing_kji_mm.max())
    region = canonical_ct.crop_to_box(canonical_ct.grid.get_covering_box(lesion.component.grid, 3 * step_mm))
    views = [resample_volume(view, region.grid, fill_value=0).voxels_kji for view in (lesion.probability, flipped)]
    selected = _select_voxels(region, np.mean(views, axis=0), point_lps_mm)
    max_distance_mm = float(_SEARCH_RADIUS_VOXELS * step_mm + canonical_ct.grid.spacing_kji_mm.max() / 2)
    mask = find_nearest_component(selected, lesion.centre_lps_mm, max_distance_mm)
    if mask is None or find_nearest_component(mask, point_lps_mm, max_distance_mm) is None:
        raise create_seed_point_error(point_lps_mm)
    return mask


def _localise_lesion(canonical_ct: Volume, point_lps_mm: Point, zoom: float, models: ModelStore) -> _Localisation:
    """Centre and scale the patch on its own prediction until both converge, so that the seed point has no effect."""
    centre_lps_mm, lesion = point_lps_mm, None
    for _ in range(_MAX_ITERATIONS):
        patch = _extract_patch(canonical_ct, centre_lps_mm, zoom)
        probability = _predict_probability(patch, models)
        level = _COMPONENT_PEAK_FRACTION * max(probability.voxels_kji[_CENTRE].max(), _MIN_PEAK_PROBABILITY)
        foreground = patch.replace_voxels(probability.voxels_kji > level)
        component = find_nearest_component(foreground, centre_lps_mm, _SEARCH_RADIUS_VOXELS * zoom)
        if component is None and lesion is None and np.median(patch.voxels_kji[_CENTRE]) < _SOLID_ABOVE_HU:
            raise create_seed_point_error(point_lps_mm, SeedPointRejection.AIR)
        if component is None and (lesion or zoom == MAX_ZOOM):
            break
        if component is None or touches_scan_edge(patch.crop_to_box((slice(1, -1),) * 3), component):
            centre_lps_mm = _find_centre(component) if component else centre_lps_mm
            zoom = min(zoom * _ZOOM_STEP, MAX_ZOOM)
            continue
        extent_voxels = component.grid.spacing_kji_mm * component.grid.shape_kji / SPACING_KJI_MM
        fitting_zoom = float(np.clip(max(extent_voxels / PATCH_SHAPE_KJI) / _PATCH_FILL_FRACTION, 1, MAX_ZOOM))
        lesion = _Localisation(probability, component, _find_centre(component), fitting_zoom)
        is_centred = math.dist(lesion.centre_lps_mm, centre_lps_mm) < _CENTRE_TOLERANCE_VOXELS * zoom
        if is_centred and abs(math.log(fitting_zoom / zoom)) < _LOG_ZOOM_TOLERANCE:
            break
        centre_lps_mm, zoom = lesion.centre_lps_mm, fitting_zoom
    if lesion is None:
        raise create_seed_point_error(point_lps_mm, SeedPointRejection.SOFT_TISSUE)
    return lesion


def _extract_patch(canonical_ct: Volume, centre_lps_mm: Point, zoom: float) -> Volume:
    grid = canonical_ct.grid.create_patch_grid(centre_lps_mm, PATCH_SHAPE_KJI, np.multiply(SPACING_KJI_MM, zoom))
    return resample_volume(canonical_ct, grid, fill_value=PADDING_HU, clip_range=CLIP_RANGE_HU)


def _predict_probability(patch: Volume, models: ModelStore, flip_axes: tuple[int, ...] = ()) -> Volume:
    logits = models.load_network(NODULE_SEGMENTATION_MODEL)(np.flip(patch.voxels_kji, flip_axes)[None, None])[0, 0]
    return Volume(np.flip(expit(logits), flip_axes), patch.ijk_to_lps)


def _find_centre(component: Mask) -> Point:
    """Return the centroid of `component`, or its voxel nearest to a centroid that lies outside it."""
    voxels_kji = np.argwhere(component.voxels_kji)
    centre_kji = voxels_kji.mean(axis=0)
    if not component.voxels_kji[*centre_kji.round().astype(int)]:
        distances = np.linalg.norm(voxels_kji - centre_kji, axis=1)
        centre_kji = voxels_kji[distances.argmin()].astype(np.float64)
    return as_point(component.grid.map_kji_to_lps(centre_kji))


def _select_voxels(region: Volume, probability: FloatArray, point_lps_mm: Point) -> Mask:
    """Return as many voxels as `probability` sums to, ranked by their probability and their attenuation.

    The network predicts the fraction of each voxel that is lesion. Unlike a fixed threshold, the sum hardly depends
    on where the slices lie.
    """
    core, background = probability >= 0.6 * probability.max(initial=0), probability < 0.3 * probability.max(initial=0)
    margin = background & (probability > 0.02)
    if not margin.any():
        raise create_seed_point_error(point_lps_mm)
    hu = ndimage.gaussian_filter(region.voxels_kji.clip(*CLIP_RANGE_HU).astype(np.float32), (0, 0.5, 0.5))
    if np.mean(hu[margin] < _LUNG_BELOW_HU) < _MIN_AERATED_MARGIN_FRACTION and np.median(hu[core]) > _SOLID_ABOVE_HU:
        raise create_seed_point_error(point_lps_mm, SeedPointRejection.SOFT_TISSUE)
    lesion_hu, lung_hu = min(np.percentile(hu[core], 75), 50), np.percentile(hu[background], 25)
    attenuation = ((hu - lung_hu) / max(lesion_hu - lung_hu, 100)).clip(0)
    edge_logits = _EDGE_WEIGHT * np.minimum(attenuation - _EDGE_ATTENUATION, _MAX_EDGE_EXCESS)
    logits = logit(probability.clip(0.001, 0.999)) + edge_logits
    voxel_count = max(1, round(float(probability[probability > _BACKGROUND_PROBABILITY].sum())))
    return Mask(logits >= np.partition(logits.ravel(), -voxel_count)[-voxel_count], region.ijk_to_lps)
