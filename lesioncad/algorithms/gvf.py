"""Gradient vector flow: a force field that attracts a snake to distant edges.

The plain field is Xu and Prince's (1998, doi:10.1109/83.661186). The improved one is eq. 10 of
"Spiculation sign recognition in a pulmonary nodule based on spiking neural P systems" (2020).
Images are shaped (..., rows, columns), and fields (2, ..., rows, columns), rows' component first.
"""

from dataclasses import dataclass

import numpy as np

from lesioncad.algorithms.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class GvfEnergy:
    """The sum over pixels of m (1 + |∇V|²)^(q/2) + h (w |J P|² + |V - ∇f|²).

    The plain field is the case of constant m, q = 2 and w = 0.
    """

    edge_gradient: FloatArray
    """∇f, the gradient of the edge map."""
    smoothing_weight: FloatArray
    """m"""
    fidelity_weight: FloatArray
    """h"""
    exponent: FloatArray | None = None
    """q; None is 2."""
    tangents: FloatArray | None = None
    """P times the square root of h w, shaped like a field; None is 0."""

    def compute_energy(self, field: FloatArray) -> float:
        down, right = _compute_forward_differences(field)
        regularised_norm = 1 + (down**2 + right**2).sum(axis=0)
        smoothness = regularised_norm if self.exponent is None else regularised_norm ** (self.exponent / 2)
        tangential_term = 0 if self.tangents is None else (self.tangents[0] * down + self.tangents[1] * right) ** 2
        other_terms = tangential_term + self.fidelity_weight * (field - self.edge_gradient) ** 2
        return float((self.smoothing_weight * smoothness).sum(dtype=float) + other_terms.sum(dtype=float))

    def compute_half_gradient(self, field: FloatArray) -> FloatArray:
        """Return half the derivative of `compute_energy`: the left side of the Euler equations."""
        down, right = _compute_forward_differences(field)
        diffusivity = self.smoothing_weight
        if self.exponent is not None:
            half_exponent = self.exponent / 2
            diffusivity = diffusivity * half_exponent * (1 + (down**2 + right**2).sum(axis=0)) ** (half_exponent - 1)
        flux_down, flux_right = diffusivity * down, diffusivity * right
        if self.tangents is not None:
            tangential_term = self.tangents[0] * down + self.tangents[1] * right
            flux_down += tangential_term * self.tangents[0]
            flux_right += tangential_term * self.tangents[1]
        result: FloatArray = self.fidelity_weight * (field - self.edge_gradient)
        result[..., :-1, :] -= flux_down[..., :-1, :]
        result[..., 1:, :] += flux_down[..., :-1, :]
        result[..., :-1] -= flux_right[..., :-1]
        result[..., 1:] += flux_right[..., :-1]
        return result

    def minimise_energy(self, iterations: int) -> FloatArray:
        """Return the field after gradient descent from ∇f, in steps short enough that each lowers the energy."""
        tangential_term = 0 if self.tangents is None else (self.tangents**2).sum(axis=0)
        stiffness = self.smoothing_weight + tangential_term
        neighbour_stiffness = np.roll(stiffness, 1, axis=-2) + np.roll(stiffness, 1, axis=-1)
        # The denominator bounds the curvature of half the energy, pixel by pixel.
        step = 1.9 / (4 * stiffness + 2 * neighbour_stiffness + self.fidelity_weight)
        field = self.edge_gradient.copy()
        for _ in range(iterations):
            field -= step * self.compute_half_gradient(field)
        return field


def build_standard_gvf_energy(edge_map: FloatArray, smoothing_weight: float = 0.2) -> GvfEnergy:
    """Return the energy of eq. 5, for an edge map from 0 to 1. The default weight is Xu and Prince's."""
    edge_gradient = _compute_gradient(edge_map)
    return GvfEnergy(edge_gradient, np.full_like(edge_map, smoothing_weight), (edge_gradient**2).sum(axis=0))


def build_improved_gvf_energy(
    edge_map: FloatArray, image: FloatArray, edge_slope: float = 0.05, tangent_weight: float = 3.0
) -> GvfEnergy:
    """Return the energy of eq. 10, for an edge map from 0 to 1 and the smoothed image that it came from.

    The paper leaves its weights and the unit of ∇f open. We measure ∇f in units of `edge_slope`,
    and take m = exp(-|∇f|) and h = 1 - m, as in Xu and Prince's generalised flow.
    """
    edge_gradient = _compute_gradient(edge_map) / edge_slope
    slope = np.hypot(*edge_gradient)
    smoothing = np.exp(-slope)
    # Eq. 8 builds P from second derivatives, which leaves it undefined for the very component that runs
    # along a straight wall. We take the edge's tangent, which eq. 8 equals wherever it is defined there.
    down, right = _compute_gradient(image)
    tangents = np.stack([-right, down]) / (np.hypot(down, right) + 1e-6) * np.sqrt((1 - smoothing) * tangent_weight)
    return GvfEnergy(edge_gradient, smoothing, 1 - smoothing, 1 + 1 / (1 + slope), tangents)


def compute_edge_map(image: FloatArray) -> FloatArray:
    """Return the gradient magnitude, scaled to 1 at each slice's strongest edge."""
    magnitude = np.hypot(*_compute_gradient(image))
    return np.asarray(magnitude / (magnitude.max(axis=(-2, -1), keepdims=True) + 1e-6))


def _compute_gradient(image: FloatArray) -> FloatArray:
    return np.array(np.gradient(image, axis=(-2, -1)))


def _compute_forward_differences(field: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the forward differences down and to the right; zero across the border."""
    down, right = np.zeros_like(field), np.zeros_like(field)
    np.subtract(field[..., 1:, :], field[..., :-1, :], out=down[..., :-1, :])
    np.subtract(field[..., 1:], field[..., :-1], out=right[..., :-1])
    return down, right
