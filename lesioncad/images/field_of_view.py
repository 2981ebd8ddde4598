"""The region of a CT's grid that the scanner reconstructed."""

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.images.grid import FloatArray, Grid
from lesioncad.images.hounsfield import BELOW_AIR_HU
from lesioncad.images.volume import Volume


def has_circular_field_of_view(ct: Volume) -> bool:
    """Return whether the middle axial slice is square with corners that are constant or below air, as padding is."""
    voxels = ct.to_canonical_orientation().voxels_kji
    image = voxels[len(voxels) // 2]
    corner_size = max(1, len(image) // 8)
    corner_indices = np.r_[:corner_size, -corner_size:0]
    if image.shape[0] != image.shape[1]:
        return False
    corners = image[np.ix_(corner_indices, corner_indices)].astype(float)
    return bool(np.ptp(corners) == 0 or np.median(corners) < BELOW_AIR_HU)


def compute_circle_edge_distance_mm(canonical_grid: Grid, points_kji: ArrayLike) -> FloatArray:
    """Return the distance of fractional indices, shaped (..., 3), from the circle's edge; negative outside."""
    radius_px = canonical_grid.shape_kji[1] / 2
    centre_distance_px = np.linalg.norm(np.asarray(points_kji)[..., 1:] - (radius_px - 0.5), axis=-1)
    return np.asarray((radius_px - centre_distance_px) * canonical_grid.spacing_kji_mm[1])
