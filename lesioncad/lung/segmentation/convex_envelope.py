"""The convex envelope that separates a nodule from pleura and vessels, from a seed point and without a network.

Rays cast from inside the nodule end where they meet lung. Those that enter the chest wall or follow a vessel
end far away or never, and are discarded. The convex hull of the other ends closes the nodule across its
attachments. The constants were chosen on LIDC training patients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

from lesioncad.images.grid import BoolArray, FloatArray, Grid, Point
from lesioncad.images.volume import Volume
from lesioncad.lung.segmentation.seed_point import SeedPointRejection, create_seed_point_error, validate_point_in_scan

_RAY_COUNT = 192
_DISTANCES_MM = np.concatenate([np.arange(0, 8, 0.4), np.geomspace(8, 130, 58)])
_STEPS_MM = np.gradient(_DISTANCES_MM)
_MIN_SUSTAINED_FALL_MM = 0.4
_MAX_ITERATIONS = 8
_MIN_RAY_COUNT = 12
_SOFT_TISSUE_HU = 50
_AERATED_HU = -500
_ROOM_AIR_HU = -970
_MIN_CONTRAST_HU = 50
_MIN_CONTRAST_RADIUS_HU_MM = 200
_MIN_HALO_CONTRAST_HU = 150
_MIN_HALO_THICKNESS_MM = 2.5
_MIN_WALL_THICKNESS_MM = 6
_SEED_TOLERANCE_MM = 3


def _generate_fibonacci_directions(count: int) -> FloatArray:
    """Return `count` unit vectors distributed evenly over the sphere."""
    heights = 1 - (2 * np.arange(count) + 1) / count
    angles, radii = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - heights**2)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=1)


_DIRECTIONS = _generate_fibonacci_directions(_RAY_COUNT)
_NEIGHBOUR_RAYS = np.argsort(-_DIRECTIONS @ _DIRECTIONS.T, axis=1)[:, :13]
_SHAPE_TERMS = np.hstack([_DIRECTIONS, _DIRECTIONS**2, _DIRECTIONS * np.roll(_DIRECTIONS, 1, axis=1)])
"""Every quadratic in the direction: enough for an ellipsoid seen from off its centre."""


@dataclass(frozen=True, eq=False)
class ConvexEnvelope:
    """Points on a nodule's free surface, and the attenuation on either side of it."""

    centre_lps_mm: FloatArray
    surface_lps_mm: FloatArray
    lung_hu: float
    nodule_hu: float

    @cached_property
    def radius_mm(self) -> float:
        return float(np.median(np.linalg.norm(self.surface_lps_mm - self.centre_lps_mm, axis=1)))

    @cached_property
    def hull(self) -> ConvexHull:
        return ConvexHull(self.surface_lps_mm, qhull_options="QJ")  # Joggled, so that ends may be coplanar.

    def crop_scan(self, ct: Volume, margin_mm: float) -> Volume:
        """Return `ct` cropped to the envelope and `margin_mm` around it."""
        kji, margin = ct.grid.map_lps_to_kji(self.surface_lps_mm), margin_mm / ct.grid.spacing_kji_mm
        starts = np.floor(kji.min(axis=0) - margin).clip(0).astype(int)
        return ct.crop_to_box(tuple(map(slice, starts, np.ceil(kji.max(axis=0) + margin).astype(int) + 1)))

    def normalise_attenuation(self, hu: FloatArray) -> NDArray[np.float32]:
        """Return `hu` rescaled to 0 for the surrounding lung and 1 for the nodule."""
        return (np.asarray(hu, np.float32) - self.lung_hu) / (self.nodule_hu - self.lung_hu)

    def compute_signed_distance_mm(self, grid: Grid) -> NDArray[np.float32]:
        """Return each voxel's distance outside the envelope; negative inside."""
        normals, offsets_mm = self.hull.equations[:, :3], self.hull.equations[:, 3]
        slopes = (normals @ grid.steps_kji_lps_mm.T).astype(np.float32)
        origin_distances_mm = (normals @ grid.map_kji_to_lps([0, 0, 0]) + offsets_mm).astype(np.float32)
        in_plane_mm = slopes[:, 1:] @ np.indices(grid.shape_kji[1:], np.float32).reshape(2, -1)
        slices = [
            (in_plane_mm + (origin_distances_mm + k * slopes[:, 0])[:, None]).max(axis=0)
            for k in range(grid.shape_kji[0])
        ]
        return np.reshape(slices, grid.shape_kji)


def find_convex_envelope(ct: Volume, point_lps_mm: Point) -> ConvexEnvelope:
    """Return the envelope of the nodule at `point_lps_mm`. Raise InputError if there is no nodule."""
    validate_point_in_scan(ct, point_lps_mm)
    envelope = _select_envelope(ct, point_lps_mm, _SOFT_TISSUE_HU, _MIN_CONTRAST_HU, min_free_fraction=0.3)
    if envelope is None or (envelope.nodule_hu - envelope.lung_hu) * envelope.radius_mm < _MIN_CONTRAST_RADIUS_HU_MM:
        is_in_air = _sample_hu(ct, np.array([point_lps_mm]))[0] < _AERATED_HU
        raise create_seed_point_error(
            point_lps_mm, SeedPointRejection.AIR if is_in_air else SeedPointRejection.SOFT_TISSUE
        )
    # The apparent lung around a solid core may be the ground glass of a part-solid nodule.
    halo_envelope = _select_envelope(
        ct, envelope.centre_lps_mm, envelope.lung_hu + 50, _MIN_HALO_CONTRAST_HU, min_free_fraction=0.75
    )
    return (
        halo_envelope
        if halo_envelope and halo_envelope.radius_mm > envelope.radius_mm + _MIN_HALO_THICKNESS_MM
        else envelope
    )


def _select_envelope(
    ct: Volume, start_lps_mm: Point | FloatArray, max_hu: float, min_contrast_hu: float, min_free_fraction: float
) -> ConvexEnvelope | None:
    """Return the last envelope that contains the start and has nearly the largest free surface, or None.

    Recentring can drift into the chest wall, so the final iteration is not always the best.
    """
    iterates = _iterate_recentred_envelopes(ct, np.array(start_lps_mm, float), max_hu, min_contrast_hu)
    envelopes = [
        iterate for iterate in iterates if (iterate.hull.equations @ [*start_lps_mm, 1]).max() < _SEED_TOLERANCE_MM
    ]
    free_fractions = np.array([_compute_free_surface_fraction(ct, envelope) for envelope in envelopes])
    accepted = np.flatnonzero(
        (free_fractions > min_free_fraction) & (free_fractions >= 0.95 * free_fractions.max(initial=0))
    )
    return envelopes[accepted[-1]] if accepted.size else None


def _iterate_recentred_envelopes(
    ct: Volume, centre: FloatArray, max_hu: float, min_contrast_hu: float
) -> Iterator[ConvexEnvelope]:
    """Yield the envelope cast from `centre`, then from each new estimate of the nodule's centroid."""
    rays_hu = _cast_rays(ct, centre).clip(max=max_hu)
    if (aerated_hu := rays_hu[(rays_hu < _AERATED_HU) & (_DISTANCES_MM >= 4)]).size < _MIN_RAY_COUNT:
        return
    lung_hu, nodule_hu = np.percentile(aerated_hu, 30), np.percentile(rays_hu[:, _DISTANCES_MM < 1.3], 75)
    if nodule_hu - lung_hu < min_contrast_hu:
        return
    for iteration in range(_MAX_ITERATIONS):
        ends_mm = _discard_skin_ends(_find_ray_ends_mm((rays_hu - lung_hu) / (nodule_hu - lung_hu)), rays_hu)
        has_end = np.isfinite(ends_mm)
        median_end_mm = float(np.median(ends_mm[has_end])) if has_end.any() else 0.0
        is_inlier = _select_surface_rays(ends_mm, median_end_mm)
        if is_inlier.sum() < _MIN_RAY_COUNT:
            return
        inlier_ends_mm, inlier_rays_hu = ends_mm[is_inlier, None], rays_hu[is_inlier]
        nodule_hu = np.median(inlier_rays_hu[0.6 * np.minimum(inlier_ends_mm, median_end_mm) >= _DISTANCES_MM])
        is_margin = (inlier_ends_mm + 1 < _DISTANCES_MM) & (1.2 * inlier_ends_mm + 4 > _DISTANCES_MM)
        lung_hu = np.median(inlier_rays_hu[is_margin]) if is_margin.any() else lung_hu
        if nodule_hu - lung_hu < min_contrast_hu:
            return
        yield ConvexEnvelope(centre, centre + _DIRECTIONS[is_inlier] * inlier_ends_mm, float(lung_hu), float(nodule_hu))
        # The centroid of the rays' cones, truncated so that a vessel or the chest wall cannot bias it.
        lengths_mm = np.where(has_end, np.minimum(ends_mm, 1.8 * median_end_mm), median_end_mm)
        shift_mm = 0.75 * np.average(_DIRECTIONS * lengths_mm[:, None], axis=0, weights=lengths_mm**2)
        if iteration and np.linalg.norm(shift_mm) < 0.1 * median_end_mm:
            return
        centre = centre + shift_mm
        rays_hu = _cast_rays(ct, centre).clip(max=max_hu)


def _cast_rays(ct: Volume, centre_lps_mm: FloatArray) -> FloatArray:
    """Return the HU along each ray, shaped (ray, distance)."""
    return _sample_hu(ct, centre_lps_mm + _DIRECTIONS[:, None] * _DISTANCES_MM[:, None])


def _sample_hu(ct: Volume, lps_mm: FloatArray) -> FloatArray:
    """Interpolate `ct`, clipping calcium to soft tissue and repeating the edge voxels outside the scan."""
    kji = np.moveaxis(ct.grid.map_lps_to_kji(lps_mm), -1, 0)
    hu: FloatArray = ndimage.map_coordinates(ct.voxels_kji, kji, np.float32, order=1, mode="nearest")
    return hu.clip(-1024, _SOFT_TISSUE_HU)


def _find_ray_ends_mm(densities: FloatArray) -> FloatArray:
    """Return the distance from which each ray stays below half density; infinite if it never does.

    The criterion is a cumulative sum, so that noise or a small air space does not end a ray.
    """
    excess = densities - 0.5
    cumulative_mm = np.cumsum(excess.clip(-0.5, 0.5) * _STEPS_MM, axis=1)
    has_fallen = np.maximum.accumulate(cumulative_mm, axis=1) - cumulative_mm > _MIN_SUSTAINED_FALL_MM
    last = np.where(np.arange(len(_STEPS_MM)) <= has_fallen.argmax(axis=1)[:, None], cumulative_mm, -np.inf).argmax(
        axis=1
    )
    rays = np.arange(len(densities))
    above, below = excess[rays, last].clip(0), (-excess[rays, last + 1]).clip(1e-6)
    ends_mm = _DISTANCES_MM[last] + above / (above + below) * np.diff(_DISTANCES_MM)[last]
    return np.asarray(np.where(has_fallen.any(axis=1), ends_mm.clip(0.3), np.inf))


def _discard_skin_ends(ends_mm: FloatArray, rays_hu: FloatArray) -> FloatArray:
    """Set to infinity the ends of rays that continue mostly through room air, unless too few rays end in lung."""
    is_beyond_end = ends_mm[:, None] < _DISTANCES_MM
    exits_body = 2 * (is_beyond_end & (rays_hu < _ROOM_AIR_HU)).sum(axis=1) > is_beyond_end.sum(axis=1)
    if np.count_nonzero(np.isfinite(ends_mm) & ~exits_body) < _MIN_RAY_COUNT:
        return ends_mm
    return np.where(exits_body & (ends_mm > _MIN_WALL_THICKNESS_MM), np.inf, ends_mm)


def _select_surface_rays(ends_mm: FloatArray, median_end_mm: float) -> BoolArray:
    """Return which rays end on the nodule's surface.

    Distant ends lie in the chest wall; outliers from their neighbours or from the fitted shape lie in a vessel.
    The tolerance scales with the nodule's roughness, so that a lobulated nodule keeps its lobes.
    """
    is_near = (ends_mm <= 2.4 * median_end_mm) & (ends_mm <= 1.3 * np.median(ends_mm[_NEIGHBOUR_RAYS], axis=1))
    if is_near.sum() < _MIN_RAY_COUNT:
        return np.asarray(is_near)
    log_ends = np.log(np.where(is_near, ends_mm, 1))
    is_inlier = is_near & (ends_mm <= np.percentile(ends_mm[is_near], 80))
    for _ in range(3):
        terms = _SHAPE_TERMS[is_inlier]
        residuals = log_ends - _SHAPE_TERMS @ np.linalg.solve(
            terms.T @ terms + 0.01 * np.eye(9), terms.T @ log_ends[is_inlier]
        )
        roughness = 1.48 * np.median(np.abs(residuals[is_near]))
        is_inlier = is_near & (residuals <= max(3 * roughness, 0.3 / median_end_mm))
    return np.asarray(is_inlier)


def _compute_free_surface_fraction(ct: Volume, envelope: ConvexEnvelope) -> float:
    """Return the fraction of the surface with tissue inside and air outside; 0 if the shape cannot be a nodule."""
    corners, normals = envelope.surface_lps_mm[envelope.hull.simplices], envelope.hull.equations[:, :3]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    depths_mm = np.array([-1, 1, 3, 5, 7, 9]) + envelope.radius_mm * np.array([-0.15, 0.1, 0.1, 0.1, 0.1, 0.1])
    inside_hu, outside_hu, *farther_hu = _sample_hu(ct, corners.mean(axis=1) + depths_mm[:, None, None] * normals)
    free_fractions = (
        areas
        / areas.sum()
        * (envelope.normalise_attenuation(inside_hu) > 0.5)
        * (envelope.normalise_attenuation(outside_hu) < 0.5)
    )
    free_fraction = float(free_fractions.sum())
    # The principal direction accounts for a third of a sphere's or a hemisphere's normals, and all of the pleura's.
    if np.linalg.eigvalsh((normals.T * free_fractions) @ normals)[-1] > 0.8 * free_fraction:
        return 0
    # Chest wall and heart are convex too: the larger the envelope, the more of it must border lung.
    in_lung_fraction = free_fractions[np.mean(farther_hu, axis=0) > _ROOM_AIR_HU].sum()
    min_fraction = np.interp(envelope.radius_mm, [10, 20, 50], [0, 0.45, 0.6])
    return free_fraction if in_lung_fraction >= min_fraction or free_fraction > 0.8 else 0
