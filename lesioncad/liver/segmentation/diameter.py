"""Segmenting one tumour from the two ends of its long axis."""

import numpy as np
from scipy.special import expit

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, Grid, Point
from lesioncad.images.masks import fill_holes, get_largest_component
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume
from lesioncad.liver.anatomy.network_input import RANGE_HU
from lesioncad.models.names import DIAMETER_MODEL
from lesioncad.models.store import ModelStore

PATCH_KJI = (40, 48, 48)
DIAMETER_VOXELS = 26
"""The patch is scaled so that the long axis spans this many voxels."""
_DIAMETER_RANGE_MM = (4, 300)


def segment_tumour_from_diameter(
    ct: Volume, ends_lps_mm: tuple[Point, Point], parenchyma_hu: float, models: ModelStore
) -> Mask:
    """Return the tumour whose axial long axis runs between `ends_lps_mm`."""
    canonical_ct, ends_mm = ct.to_canonical_orientation(), np.array(ends_lps_mm, float)
    length_mm, midpoint_lps_mm = float(np.linalg.norm(ends_mm[0] - ends_mm[1])), ends_mm.mean(0)
    if not all(map(ct.grid.contains_point, ends_mm)):
        raise InputError("An end of the diameter is outside the scan. Give two points on the lesion's edge.")
    if not _DIAMETER_RANGE_MM[0] <= length_mm <= _DIAMETER_RANGE_MM[1]:
        limits = "{} to {} mm".format(*_DIAMETER_RANGE_MM)
        raise InputError(f"The diameter is {length_mm:.1f} mm long. Give one of {limits}, from edge to edge.")
    grid = canonical_ct.grid.create_patch_grid(midpoint_lps_mm, PATCH_KJI, [length_mm / DIAMETER_VOXELS] * 3)
    image_hu = resample_volume(canonical_ct, grid, clip_range=RANGE_HU).voxels_kji
    channels = np.stack([image_hu, np.full_like(image_hu, parenchyma_hu), *_render_prompt(grid, ends_mm)])
    logits = models.load_network(DIAMETER_MODEL)(np.stack([channels, np.flip(channels, (1, 2, 3))]))[:, 0]
    probability = Volume(expit((logits[0] + np.flip(logits[1])) / 2), grid.ijk_to_lps)
    region = canonical_ct.grid.crop_to_box(canonical_ct.grid.get_covering_box(grid))
    native = resample_volume(probability, region, fill_value=0)
    tumour = get_largest_component(native.replace_voxels(native.voxels_kji > 0.5))
    if tumour is None:
        raise InputError("No lesion was found along that diameter. Move its ends to the lesion's edge, or draw it.")
    return fill_holes(tumour)


def _render_prompt(grid: Grid, ends_lps_mm: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each voxel's distances to the midpoint and to the nearer end, in half lengths."""
    points_lps_mm = grid.map_kji_to_lps(np.moveaxis(np.indices(grid.shape_kji), 0, -1))
    half_length_mm = np.linalg.norm(ends_lps_mm[0] - ends_lps_mm[1]) / 2
    first, second, midpoint = (
        np.linalg.norm(points_lps_mm - point_lps_mm, axis=-1) / half_length_mm
        for point_lps_mm in (*ends_lps_mm, ends_lps_mm.mean(0))
    )
    return midpoint, np.minimum(first, second)
