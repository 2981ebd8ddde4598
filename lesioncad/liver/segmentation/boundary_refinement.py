"""Refinement of tumour boundaries to their visible edge.

Some radiologists segment with a margin, so the network over-segments, and diameters are millimetres too long.
"""

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from lesioncad.images.grid import FloatArray
from lesioncad.images.masks import iterate_connected_components
from lesioncad.images.volume import Volume, create_label_map

# Attenuation can lower a logit much more than it can raise one. Chosen by cross-validation within `train`.
_LOGIT_WEIGHT, _MAX_NORMALISED_CONTRAST, _CONTRAST_REGULARISER_HU = 12.0, 0.1, 20.0
_MIN_PROBABILITY = 0.2
_CONTEXT_MM = 4.0
_EDGE_KERNEL_VOXELS = (3, 5, 5)


def refine_tumour_boundary(tumour_probability: Volume, liver_probability: Volume, image: Volume) -> Volume:
    """Return `tumour_probability`, lowered at edge voxels that resemble the adjacent liver. All share one grid."""
    result: FloatArray = tumour_probability.voxels_kji.copy()
    candidates = tumour_probability.replace_voxels(result > _MIN_PROBABILITY)
    for component in iterate_connected_components(candidates, fully_connected=True):
        box = tumour_probability.grid.get_covering_box(component.grid, _CONTEXT_MM)
        probability, region = tumour_probability.voxels_kji[box], image.crop_to_box(box)
        # The powers exclude the uncertain edge from both means.
        inside_hu = _compute_local_mean(region, probability**4)
        outside_hu = _compute_local_mean(region, (liver_probability.voxels_kji[box] - probability).clip(0) ** 4)
        contrast_hu = inside_hu - outside_hu
        normalised_contrast = (
            (region.voxels_kji - (inside_hu + outside_hu) / 2)
            * contrast_hu
            / (contrast_hu**2 + _CONTRAST_REGULARISER_HU**2)
        )
        is_component = create_label_map(region.grid, [(1, component)]).voxels_kji > 0
        is_edge = is_component & (ndimage.minimum_filter(probability, _EDGE_KERNEL_VOXELS) < 0.5)
        result[box][is_edge] = expit(
            logit(probability[is_edge].clip(max=0.9999))
            + _LOGIT_WEIGHT * normalised_contrast[is_edge].clip(-0.5, _MAX_NORMALISED_CONTRAST)
        )
    return tumour_probability.replace_voxels(result)


def _compute_local_mean(region: Volume, weights: FloatArray) -> FloatArray:
    sigma_voxels = _CONTEXT_MM / region.grid.spacing_kji_mm
    weighted_sum, weight_sum = (
        ndimage.gaussian_filter(values * (weights + 1e-6), sigma_voxels, truncate=2.5)
        for values in (region.voxels_kji, 1)
    )
    return np.asarray(weighted_sum / weight_sum)
