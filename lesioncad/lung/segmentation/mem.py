"""Nodule segmentation from a seed point by adaptive equalisation, a median filter and MEM."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from lesioncad.algorithms.equalise import equalise_histogram
from lesioncad.algorithms.mem import fit_gaussian_mixture
from lesioncad.images.grid import BoolArray, FloatArray, Point
from lesioncad.images.masks import get_largest_component
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.segmentation.convex_envelope import ConvexEnvelope, find_convex_envelope
from lesioncad.lung.segmentation.seed_point import create_seed_point_error

Clustering = Callable[[FloatArray, BoolArray], BoolArray]
"""Takes grey values from 0 to 1 and the mask of the voxels to fit; returns the mask of the bright class."""

# Chosen on LIDC training patients.
_ENVELOPE_MARGIN_MM = 0.5
_CONTEXT_MM = 2.0
_MIN_DENSITY = -0.2
_MAX_SLOPE = 1.0
INITIAL_CLASS_MEANS = (0.25, 0.8)
_IN_PLANE_CROSS = ndimage.generate_binary_structure(2, 1)[None]


def segment_bright_class(grey: FloatArray, sample_mask: BoolArray) -> BoolArray:
    """Return the voxels of the nodule class, from a two-class mixture fitted inside `sample_mask`.

    The classes share a variance: otherwise the narrower one loses all partial-volume voxels.
    """
    mixture = fit_gaussian_mixture(grey[sample_mask], INITIAL_CLASS_MEANS, shared_variance=True).mixture
    lung_log_density, nodule_log_density = mixture.compute_log_densities(grey.ravel())
    return np.reshape(nodule_log_density > lung_log_density, grey.shape)


def segment_with_mem(ct: Volume, point_lps_mm: Point, *, clustering: Clustering = segment_bright_class) -> Mask:
    """Return the mask of the nodule at `point_lps_mm`. Raise InputError if there is no nodule."""
    ct = ct.to_canonical_orientation()
    envelope = find_convex_envelope(ct, point_lps_mm)
    grey, distance_mm = extract_enhanced_patch(ct, envelope)
    is_bright = clustering(grey.voxels_kji, distance_mm < _CONTEXT_MM) & (distance_mm < _ENVELOPE_MARGIN_MM)
    if (nodule := get_largest_component(grey.replace_voxels(is_bright))) is None:
        raise create_seed_point_error(point_lps_mm)
    return Mask(ndimage.binary_fill_holes(nodule.voxels_kji, _IN_PLANE_CROSS), nodule.ijk_to_lps)


def extract_enhanced_patch(ct: Volume, envelope: ConvexEnvelope) -> tuple[Volume, FloatArray]:
    """Return the equalised, median-filtered patch around a nodule, and its signed distance to the envelope in mm."""
    patch = envelope.crop_scan(ct, _CONTEXT_MM)
    grey = (envelope.normalise_attenuation(patch.voxels_kji) - _MIN_DENSITY) / (1 - _MIN_DENSITY)
    equalised = equalise_histogram(grey, tiles_yx=(2, 2), max_slope=_MAX_SLOPE, bin_count=64)
    filtered = ndimage.median_filter(equalised, footprint=_IN_PLANE_CROSS)
    return patch.replace_voxels(filtered), envelope.compute_signed_distance_mm(patch.grid)
