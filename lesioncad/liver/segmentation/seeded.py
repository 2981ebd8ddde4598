"""Segmentation of a tumour that the networks missed, from a seed point."""

import numpy as np
from scipy import ndimage

from lesioncad.errors import InputError
from lesioncad.images.grid import Point
from lesioncad.images.masks import fill_holes, find_nearest_component
from lesioncad.images.measurements import touches_scan_edge
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box

_SPACING_MM = 1.5
_PATCH_SHAPE_KJI = (101, 101, 101)
_SMOOTHING_MM = 1.5
_MIN_CONTRAST_HU = 8
_MAX_LIVER_FRACTION = 0.5
# In training scans, vessels are over 3.4 times as long as they are thick, and most tumours under 2.
_MAX_ELONGATION = 3
_REMEDY = "Click in its middle, or draw it in Segment Editor."


def segment_tumour_from_seed(ct: Volume, liver_mask: Mask, point_lps_mm: Point) -> Mask:
    """Return the region whose attenuation is closer to the seed's than to the liver's, without vessels and ducts.

    The networks have already failed here, so only attenuation is used. Raise InputError if no such lesion
    exists.
    """
    canonical_ct, centre_kji = ct.to_canonical_orientation(), tuple(size // 2 for size in _PATCH_SHAPE_KJI)
    patch = resample_volume(
        canonical_ct,
        canonical_ct.grid.create_patch_grid(point_lps_mm, _PATCH_SHAPE_KJI, [_SPACING_MM] * 3),
        clip_range=(-100, 300),
    )
    in_liver = resample_volume(liver_mask.to_canonical_orientation(), patch.grid, fill_value=0).voxels_kji > 0.5
    if not in_liver[centre_kji]:
        raise InputError(f"That point is outside the liver's segmentation, so no tumour was added. {_REMEDY}")
    hu = ndimage.gaussian_filter(patch.voxels_kji, _SMOOTHING_MM / _SPACING_MM)
    liver_hu = np.median(hu[in_liver])
    contrast_hu = np.median(hu[tuple(slice(index - 1, index + 2) for index in centre_kji)]) - liver_hu
    if abs(contrast_hu) < max(_MIN_CONTRAST_HU, 2.5 * np.median(np.abs(hu[in_liver] - liver_hu))):
        raise InputError(f"No lesion stands out from the liver at that point. {_REMEDY}")
    normalised_contrast = patch.replace_voxels((hu - liver_hu) / contrast_hu * in_liver)
    component = find_nearest_component(
        normalised_contrast.replace_voxels(normalised_contrast.voxels_kji > 0.5), point_lps_mm, 2 * _SPACING_MM
    )
    if component is None or component.voxels_kji.sum() > _MAX_LIVER_FRACTION * in_liver.sum():
        raise InputError(f"The lesion at that point has no clear edge. {_REMEDY}")
    tumour = crop_to_bounding_box(_remove_branches(fill_holes(component), point_lps_mm))
    if _compute_elongation(tumour) > _MAX_ELONGATION:
        raise InputError(f"What lies at that point is long and thin, like a vessel or a duct. {_REMEDY}")
    if touches_scan_edge(patch, tumour):
        raise InputError(f"The lesion reaches too far from that point to be segmented whole. {_REMEDY}")
    return _resample_to_scan(canonical_ct, liver_mask, tumour)


def _remove_branches(component: Mask, point_lps_mm: Point) -> Mask:
    """Return `component` opened by a ball of half its thickness near `point_lps_mm`."""
    padded = Mask(np.pad(component.voxels_kji, 1), component.grid.create_subgrid([-1] * 3, [1] * 3).ijk_to_lps)
    depth_mm = padded.replace_voxels(ndimage.distance_transform_edt(padded.voxels_kji, _SPACING_MM))
    seed_box = depth_mm.grid.get_covering_box(
        depth_mm.grid.create_patch_grid(point_lps_mm, (7, 7, 7), [_SPACING_MM] * 3)
    )
    radius_mm = depth_mm.voxels_kji[seed_box].max() / 2
    core = (
        find_nearest_component(depth_mm.replace_voxels(depth_mm.voxels_kji > radius_mm), point_lps_mm, np.inf)
        or component
    )
    outside = padded.replace_voxels(np.ones_like(padded.voxels_kji))
    outside.crop_to_mask(core).voxels_kji[core.voxels_kji] = False
    is_in_opening = ndimage.distance_transform_edt(outside.voxels_kji, _SPACING_MM) <= radius_mm + _SPACING_MM
    return Mask(padded.voxels_kji & is_in_opening, padded.ijk_to_lps)


def _compute_elongation(component: Mask) -> float:
    """Return the length of the ellipsoid with the same moments, over the diameter of the largest inscribed ball."""
    variances = np.linalg.eigvalsh(np.cov(np.argwhere(component.voxels_kji).T, bias=True))
    return float(np.sqrt(5 * variances.max()) / ndimage.distance_transform_edt(np.pad(component.voxels_kji, 1)).max())


def _resample_to_scan(canonical_ct: Volume, liver_mask: Mask, tumour_mask: Mask) -> Mask:
    grid = canonical_ct.grid.crop_to_box(canonical_ct.grid.get_covering_box(tumour_mask.grid))
    coverage = (
        resample_volume(tumour_mask, grid, fill_value=0).voxels_kji
        * resample_volume(liver_mask.to_canonical_orientation(), grid, fill_value=0).voxels_kji
    )
    return crop_to_bounding_box(Mask(coverage > coverage.max() / 2, grid.ijk_to_lps))
