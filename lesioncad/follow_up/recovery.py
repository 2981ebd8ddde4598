"""Looking for an unmatched lesion at its registered position in the other scan.

A segmenter returns a mask at almost any point, so a lesion counts as found only where the other scan resembles it.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from lesioncad.errors import InputError
from lesioncad.follow_up.matching import MatchableLesion
from lesioncad.images.grid import FloatArray, Point, as_point
from lesioncad.images.masks import count_overlap_voxels
from lesioncad.images.measurements import compute_centre_lps_mm, compute_volume_mm3
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume

_SEARCH_RADIUS_MM = 6.0
_SAMPLES_PER_RADIUS = 3
_TEMPLATE_HALF_SIZE = 2 * _SAMPLES_PER_RADIUS
_DIAMETER_RATIOS = (0.7, 1.0, 1.4)
_MIN_CORRELATION = 0.75
_MIN_CONTRAST_RATIO = 0.5
_MAX_VOLUME_RATIO = 8.0

_RADII = (
    np.linalg.norm(np.indices((2 * _TEMPLATE_HALF_SIZE + 1,) * 3) - _TEMPLATE_HALF_SIZE, axis=0) / _SAMPLES_PER_RADIUS
)
_BALL, _CORE, _SHELL = _RADII <= 2, _RADII <= 0.7, (_RADII >= 1.4) & (_RADII <= 2)


def recover_lesion(
    lesion: MatchableLesion,
    source_ct: Volume,
    target_ct: Volume,
    registered_lps_mm: Point,
    segment_at_point: Callable[[Point], Mask],
    occupied_masks: Iterable[Mask],
    window_hu: tuple[float, float],
) -> Mask | None:
    """Return the mask in `target_ct` of a lesion of `source_ct`, or None if it is not found.

    The mask overlaps none of `occupied_masks`. Both scans are clipped to `window_hu` for the comparison.
    """
    radius_mm = float(np.cbrt(lesion.volume_mm3 * 3 / (4 * np.pi)))
    template = _sample_patch(source_ct, lesion.centre_lps_mm, radius_mm, 0, window_hu).voxels_kji
    matches = [
        _match_template(template, target_ct, registered_lps_mm, ratio * radius_mm, window_hu)
        for ratio in _DIAMETER_RATIOS
    ]
    correlation, point_lps_mm = max(matches)
    if correlation < _MIN_CORRELATION:
        return None
    try:
        mask = segment_at_point(point_lps_mm)
    except InputError:
        return None
    is_similar = (
        1 / _MAX_VOLUME_RATIO <= compute_volume_mm3(mask) / lesion.volume_mm3 <= _MAX_VOLUME_RATIO
        and math.dist(compute_centre_lps_mm(mask), point_lps_mm) <= radius_mm
    )
    return mask if is_similar and not any(count_overlap_voxels(mask, other) for other in occupied_masks) else None


def _sample_patch(
    ct: Volume, centre_lps_mm: Point, radius_mm: float, margin: int, window_hu: tuple[float, float]
) -> Volume:
    """Return a smoothed cube of two radii to each side, plus `margin` samples."""
    canonical, size = ct.to_canonical_orientation(), 2 * (_TEMPLATE_HALF_SIZE + margin) + 1
    grid = canonical.grid.create_patch_grid(centre_lps_mm, [size] * 3, [radius_mm / _SAMPLES_PER_RADIUS] * 3)
    patch = resample_volume(canonical, grid, clip_range=window_hu)
    smoothed_hu: FloatArray = ndimage.gaussian_filter(patch.voxels_kji.astype(float), 0.7)
    return Volume(smoothed_hu, patch.ijk_to_lps)


def _match_template(
    template: FloatArray, ct: Volume, point_lps_mm: Point, radius_mm: float, window_hu: tuple[float, float]
) -> tuple[float, Point]:
    """Return the highest normalised cross-correlation near `point_lps_mm`, and its position.

    The correlation is 0 if the contrast there is too low: the surroundings alone can correlate well.
    """
    step_mm = radius_mm / _SAMPLES_PER_RADIUS
    margin = math.ceil(_SEARCH_RADIUS_MM / step_mm)
    patch = _sample_patch(ct, point_lps_mm, radius_mm, margin, window_hu)
    kernel = (template - template[_BALL].mean()) * _BALL

    def correlate(voxels: NDArray[np.floating], weights: FloatArray) -> FloatArray:
        return np.asarray(signal.correlate(voxels, weights, "valid", "fft"))

    hu, ball = patch.voxels_kji, _BALL.astype(float)
    squared_deviations = correlate(hu**2, ball) - correlate(hu, ball) ** 2 / ball.sum()
    correlations = correlate(hu, kernel) / np.sqrt(squared_deviations.clip(1) * max((kernel**2).sum(), 1))
    correlations[np.linalg.norm(np.indices(correlations.shape) - margin, axis=0) > margin] = -1
    corner_kji = np.unravel_index(correlations.argmax(), correlations.shape)
    window = hu[tuple(slice(start, start + len(template)) for start in corner_kji)]
    has_contrast = _compute_contrast_hu(window) / (_compute_contrast_hu(template) or np.inf) >= _MIN_CONTRAST_RATIO
    centre_lps_mm = patch.grid.map_kji_to_lps(np.add(corner_kji, _TEMPLATE_HALF_SIZE))
    return float(correlations.max()) if has_contrast else 0.0, as_point(centre_lps_mm)


def _compute_contrast_hu(window: FloatArray) -> float:
    return float(np.median(window[_CORE]) - np.median(window[_SHELL]))
