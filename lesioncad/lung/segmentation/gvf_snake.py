"""Nodule segmentation from a seed point by GVF snakes, one in each axial slice."""

import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask

from lesioncad.algorithms import gvf, snake
from lesioncad.images.grid import BoolArray, FloatArray, Point
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.lung.segmentation.convex_envelope import ConvexEnvelope, find_convex_envelope
from lesioncad.lung.segmentation.seed_point import create_seed_point_error

# Chosen on LIDC training patients.
_ENVELOPE_MARGIN_MM = 0.6
_LUNG_DENSITY = 0.05
_MIN_SLICE_DENSITY = 0.4
_EDGE_BLUR_PX = 0.8
_PADDING_PX = 2
_STANDARD_GVF_SMOOTHING = 0.02
_FIELD_ITERATIONS = 20
_SNAKE_ITERATIONS = 20


def segment_with_gvf_snake(ct: Volume, point_lps_mm: Point, *, improved_field: bool = True) -> Mask:
    """Return the mask of the nodule at `point_lps_mm`. Raise InputError if there is no nodule."""
    ct = ct.to_canonical_orientation()
    envelope = find_convex_envelope(ct, point_lps_mm)
    slices, initial_contours = extract_isolated_slices(ct, envelope)
    contours = fit_snakes(slices.voxels_kji, initial_contours, improved_field=improved_field)
    patch = envelope.crop_scan(ct, 2)
    slice_indices = np.broadcast_to(np.arange(len(contours))[:, None, None], (*contours.shape[:2], 1))
    contours_kji = patch.grid.map_lps_to_kji(
        slices.grid.map_kji_to_lps(np.concatenate([slice_indices, contours], axis=2))
    )
    mask_voxels = np.zeros(patch.grid.shape_kji, bool)
    for contour_kji in contours_kji:
        mask_voxels[round(contour_kji[0, 0])] = polygon2mask(mask_voxels.shape[1:], contour_kji[:, 1:])
    mask_voxels &= _select_nodule_slices(mask_voxels, envelope.normalise_attenuation(patch.voxels_kji))[:, None, None]
    if not mask_voxels.any():
        raise create_seed_point_error(point_lps_mm)
    return crop_to_bounding_box(patch.replace_voxels(mask_voxels))


def extract_isolated_slices(ct: Volume, envelope: ConvexEnvelope) -> tuple[Volume, FloatArray]:
    """Return the envelope's slices, with everything outside it set to lung, and an initial contour in each.

    The masking gives the snake an edge across pleura and vessels. Pixels are square, and finer for a small
    nodule, so that one set of weights suits every size.
    """
    patch = envelope.crop_scan(ct, 0)
    pixel_mm = np.interp(envelope.radius_mm, [3, 15, 50], [0.45, 0.8, 1.6])
    spacing_mm = np.array([patch.grid.spacing_kji_mm[0], pixel_mm, pixel_mm])
    shape = np.rint(patch.grid.spacing_kji_mm * patch.grid.shape_kji / spacing_mm)
    shape[1:] += 2 * _PADDING_PX
    grid = patch.grid.create_patch_grid(
        patch.grid.map_kji_to_lps(np.subtract(patch.grid.shape_kji, 1) / 2), shape, spacing_mm
    )
    signed_distance_px = envelope.compute_signed_distance_mm(grid) / np.float32(pixel_mm)
    density = envelope.normalise_attenuation(resample_volume(ct, grid).voxels_kji)
    envelope_weight = (_ENVELOPE_MARGIN_MM / pixel_mm + 0.5 - signed_distance_px).clip(0, 1)
    # Saturating hides texture, and offsets the shrinkage of a small contour by blur and tension.
    isolated = (
        np.interp(density, [_LUNG_DENSITY, np.interp(envelope.radius_mm, [3, 10], [0.7, 0.9])], [0, 1])
        * envelope_weight
    )
    smoothed = ndimage.gaussian_filter(isolated.astype(np.float32), _EDGE_BLUR_PX, axes=(1, 2))
    point_count = int(np.clip(8 * envelope.radius_mm / pixel_mm, 32, 192))
    return Volume(smoothed, grid.ijk_to_lps), _create_initial_contours(signed_distance_px, point_count)


def fit_snakes(slices: FloatArray, initial_contours: FloatArray, *, improved_field: bool = True) -> FloatArray:
    """Compute each slice's force field, and return its snake's final (row, column) points."""
    edge_map = gvf.compute_edge_map(slices)
    energy = (
        gvf.build_improved_gvf_energy(edge_map, slices)
        if improved_field
        else gvf.build_standard_gvf_energy(edge_map, _STANDARD_GVF_SMOOTHING)
    )
    return snake.evolve_snakes(initial_contours, energy.minimise_energy(_FIELD_ITERATIONS), _SNAKE_ITERATIONS)


def _create_initial_contours(signed_distance_px: FloatArray, point_count: int) -> FloatArray:
    """Return the envelope's contour in each slice; in a slice outside it, the contour of the nearest pixels."""
    angles = np.linspace(0, 2 * np.pi, point_count, endpoint=False)
    directions = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    pixels = [np.argwhere(plane <= max(0, plane.min() + 0.5)) for plane in signed_distance_px]
    return np.array([plane[(plane @ directions.T).argmax(axis=0)] + 0.5 * directions for plane in pixels])


def _select_nodule_slices(mask_voxels: BoolArray, density: FloatArray) -> BoolArray:
    """Return the run of slices around the one of greatest mass, up to those whose mask is mostly lung."""
    mass = (density.clip(0, 1) * mask_voxels).sum(axis=(1, 2))
    is_dense = mass > _MIN_SLICE_DENSITY * mask_voxels.sum(axis=(1, 2))
    is_dense[mass.argmax()] = True
    runs, _ = ndimage.label(is_dense)
    return np.asarray(runs == runs[mass.argmax()])
