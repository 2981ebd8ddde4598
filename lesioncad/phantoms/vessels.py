"""Branching vessel trees."""

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.images.grid import FloatArray
from lesioncad.phantoms.canvas import CtCanvas

_BIFURCATION_RADIUS_RATIO = 0.74


def paint_vessel_tree(
    canvas: CtCanvas,
    rng: np.random.Generator,
    root_lps_mm: ArrayLike,
    targets_lps_mm: FloatArray,
    radius_mm: float,
    hu: float,
    opacity_map: FloatArray,
) -> None:
    """Paint vessels recursively from a root until a branch ends at each target, so that they fill an organ evenly.

    Each branch runs part of the way to its targets' centre, where they are split along their longest extent.
    """
    centre = targets_lps_mm.mean(axis=0)
    is_terminal = len(targets_lps_mm) < 2
    bifurcation = root_lps_mm + (centre - root_lps_mm) * (1.0 if is_terminal else rng.uniform(0.35, 0.6))
    canvas.paint_tube(root_lps_mm, bifurcation, radius_mm, hu, opacity_map)
    if is_terminal:
        return
    offsets = targets_lps_mm - centre
    is_positive = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1] > 0
    for subset in (is_positive, ~is_positive):
        target_fraction = subset.mean()
        branch_radius_mm = max(0.4, radius_mm * _BIFURCATION_RADIUS_RATIO * (2 * target_fraction) ** 0.35)
        paint_vessel_tree(canvas, rng, bifurcation, targets_lps_mm[subset], float(branch_radius_mm), hu, opacity_map)
