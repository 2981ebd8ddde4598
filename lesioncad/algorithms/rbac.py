"""Localised region-based active contour: Lankton and Tannenbaum, IEEE Trans Image Process 2008;17(11).

The contour is the zero level of a function that is negative inside. Each point of a narrow band
around it compares the mean brightness inside and outside the contour within its own disc.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

LevelSet = NDArray[np.float32]
Indices = NDArray[np.intp]
CountSumPairs = NDArray[np.complexfloating]
"""A count of pixels, plus i times the sum of some value over them."""

_BAND_PX = 1.2
# Under half a pixel, the contour cannot jump out of the band.
_MAX_STEP_PX = 0.45
_IDENTITY, _FIRST, _SECOND = np.array([[0, 1, 0], [-0.5, 0, 0.5], [1, -2, 1]], np.float32)
_DERIVATIVE_STENCILS = np.array(
    [
        np.outer(along_y, along_x).ravel()
        for along_y, along_x in [
            (_IDENTITY, _FIRST),
            (_FIRST, _IDENTITY),
            (_IDENTITY, _SECOND),
            (_SECOND, _IDENTITY),
            (_FIRST, _FIRST),
        ]
    ]
)


class RbacEnergy(StrEnum):
    UNIFORM_MODELLING = "uniform-modelling"
    """Minimises the variance of each side: Chan and Vese's energy, in a disc."""
    MEAN_SEPARATION = "mean-separation"
    """Maximises the difference between the means of the two sides: Yezzi's energy, in a disc."""


@dataclass(frozen=True)
class RbacSettings:
    """Forces are in pixels per iteration, for an image whose values run from 0 to 1."""

    energy: RbacEnergy = RbacEnergy.UNIFORM_MODELLING
    radius_px: int = 5
    iterations: int = 50
    image_weight: float = 10.0
    curvature_weight: float = 0.3
    """The weight of the contour's length; unstable above 0.5."""
    initial_contour_weight: float = 0.0
    """The restoring force towards the initial contour, per pixel of distance. The paper has none."""
    dark_interior_bias: float = 0.0
    """Contrast added to edges that are darker inside, and subtracted from the others. The paper has none."""


class DiscSummation:
    """Sums over a disc around given pixels, from cumulative row sums, at a cost proportional to the radius.

    Pixels are flat indices into an image of the given width, and lie more than a radius from its edges.
    """

    def __init__(self, width: int, radius_px: int) -> None:
        rows = np.arange(-radius_px, radius_px + 1)
        half_widths = np.sqrt(radius_px**2 - rows**2).astype(np.intp)
        self._run_ends = np.concatenate([rows * width - half_widths - 1, rows * width + half_widths])[:, None]
        self._signs = np.repeat([-1, 1], len(rows)).astype(np.complex64)
        self._width = width

    def compute_sums(self, values: CountSumPairs, centre_indices: Indices) -> CountSumPairs:
        """Return the sum of `values` in the disc around each centre. Complex values give two sums in one pass."""
        return np.asarray(
            self._signs @ values.reshape(-1, self._width).cumsum(axis=1).take(centre_indices + self._run_ends)
        )


def evolve_level_set(image: NDArray[Any], initial_level_set: NDArray[Any], settings: RbacSettings) -> LevelSet:
    """Return the level set after `settings.iterations`.

    `initial_level_set` is a signed distance in pixels, negative inside.
    """
    margin = settings.radius_px + 1
    initial = np.pad(initial_level_set.astype(np.float32), margin, "edge")
    width, level_set = initial.shape[1], initial.flatten()
    # Outside the image, area and intensity are zero, and the contour does not move.
    pixels = np.pad(1 + 1j * image, margin).astype(np.complex64).ravel()
    is_in_image = pixels.real > 0
    discs = DiscSummation(width, settings.radius_px)
    disc_sums = np.zeros_like(pixels)
    disc_sums[is_in_image] = discs.compute_sums(pixels, np.flatnonzero(is_in_image))
    neighbour_offsets = np.add.outer([-width, 0, width], [-1, 0, 1]).reshape(9, 1)
    for _ in range(settings.iterations):
        (band,) = ((np.abs(level_set) <= _BAND_PX) & is_in_image).nonzero()
        inside_sums = discs.compute_sums(pixels * (level_set < 0), band)
        point_forces = np.zeros(len(pixels), np.complex64)
        point_forces[band] = 1 + 1j * compute_image_force(
            settings, pixels.imag[band], inside_sums, disc_sums[band] - inside_sums
        )
        # The flow integrates the force along the contour, within the disc.
        force_sums = discs.compute_sums(point_forces, band)
        force = (
            settings.image_weight * force_sums.imag / force_sums.real
            + settings.initial_contour_weight * initial.take(band)
        )
        force += settings.curvature_weight * _compute_curvature(level_set.take(band + neighbour_offsets))
        level_set[band] += np.minimum(np.maximum(force, -_MAX_STEP_PX), _MAX_STEP_PX)
        _reinitialise_level_set(level_set, width)
    return level_set.reshape(initial.shape)[margin:-margin, margin:-margin]


def compute_image_force(
    settings: RbacSettings, brightness: NDArray[Any], inside_sums: CountSumPairs, outside_sums: CountSumPairs
) -> LevelSet:
    """Return the fall in local energy if a pixel leaves the interior; 0 if its disc contains only one side."""
    area_in, area_out = np.maximum(inside_sums.real, 1), np.maximum(outside_sums.real, 1)
    mean_in, mean_out = inside_sums.imag / area_in, outside_sums.imag / area_out
    if settings.energy is RbacEnergy.UNIFORM_MODELLING:
        residual = 2 * brightness - mean_in - mean_out
    else:
        # Scaled by half the disc, which makes the two energies' weights comparable.
        residual = ((brightness - mean_in) / area_in + (brightness - mean_out) / area_out) * (area_in + area_out) / 2
    return np.asarray(
        (mean_out - mean_in + settings.dark_interior_bias) * residual * (inside_sums.real * outside_sums.real > 0)
    )


def _compute_curvature(neighbourhoods: LevelSet) -> LevelSet:
    """Return the curvature times the gradient magnitude, from the 3 x 3 values around each point."""
    dx, dy, dxx, dyy, dxy = _DERIVATIVE_STENCILS @ neighbourhoods
    dx2, dy2 = dx * dx, dy * dy
    return np.asarray((dxx * dy2 + dyy * dx2 - 2 * dx * dy * dxy) / (dx2 + dy2 + 1e-6))


def _reinitialise_level_set(level_set: LevelSet, width: int) -> None:
    """Take one upwind step towards a signed distance, in place: Sussman et al. 1994, doi:10.1006/jcph.1994.1155."""
    centre, sign = level_set[width:-width], np.sign(level_set[width:-width])
    distance = centre * sign
    min_horizontal = np.minimum(level_set[width - 1 : -width - 1] * sign, level_set[width + 1 : 1 - width] * sign)
    min_vertical = np.minimum(level_set[: -2 * width] * sign, level_set[2 * width :] * sign)
    gradient_norm = np.sqrt(np.maximum(distance - min_horizontal, 0) ** 2 + np.maximum(distance - min_vertical, 0) ** 2)
    centre += centre / np.sqrt(centre * centre + 1) * (1 - gradient_norm) / 2
