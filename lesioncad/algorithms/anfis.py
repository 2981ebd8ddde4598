"""An adaptive neuro-fuzzy inference system: Gaussian memberships, first-order Sugeno rules, hybrid learning.

Jang, IEEE Trans Syst Man Cybern 1993;23:665, as used by Lavanya et al., Biomed Res 2018;29(14).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from lesioncad.algorithms.arrays import FloatArray

_RIDGE = 1e-6
_INITIAL_STEP = 0.1
_MIN_WIDTH_FRACTION = 0.05


@dataclass(frozen=True)
class Anfis:
    """A system with one rule for every combination of one fuzzy set per input."""

    centres: FloatArray
    """Shaped (input, set), like `widths`."""
    widths: FloatArray
    consequents: FloatArray
    """Shaped (rule, input + 1, output): each rule's linear function, its constant last."""

    def __call__(self, inputs: FloatArray) -> FloatArray:
        """Return the outputs (case, output) for `inputs` (case, input): layer 5."""
        return np.asarray(
            np.einsum("cr,cro->co", self.compute_firing_strengths(inputs), self.compute_rule_outputs(inputs))
        )

    def compute_firing_strengths(self, inputs: FloatArray) -> FloatArray:
        """Return each rule's normalised firing strength: layers 1 to 3.

        Memberships exp(-((x - c) / a)^2) are multiplied as logarithms, so that far inputs do not underflow.
        """
        return np.asarray(
            softmax(
                -(self._compute_normalised_distances(inputs) ** 2).reshape(len(inputs), -1) @ self._rule_incidence,
                axis=1,
            )
        )

    def compute_rule_outputs(self, inputs: FloatArray) -> FloatArray:
        """Return layer 4 before weighting, shaped (case, rule, output)."""
        return np.asarray(np.einsum("ci,rio->cro", _append_constant_column(inputs), self.consequents))

    def compute_mean_squared_error(self, inputs: FloatArray, targets: FloatArray) -> float:
        return float(np.sum((self(inputs) - targets) ** 2) / len(inputs))

    def compute_error_gradient(self, inputs: FloatArray, targets: FloatArray) -> FloatArray:
        """Return the gradients of the mean squared error with respect to the centres and the widths, stacked."""
        outputs = self(inputs)
        strength_gradient = np.einsum(
            "co,cro->cr", outputs - targets, self.compute_rule_outputs(inputs) - outputs[:, None]
        )
        distances = self._compute_normalised_distances(inputs)
        log_membership_gradient = (
            (2 * strength_gradient * self.compute_firing_strengths(inputs)) @ self._rule_incidence.T
        ).reshape(distances.shape)
        centre_gradient = log_membership_gradient * 2 * distances / self.widths
        return np.stack([centre_gradient.mean(axis=0), (centre_gradient * distances).mean(axis=0)])

    def _compute_normalised_distances(self, inputs: FloatArray) -> FloatArray:
        return (inputs[:, :, None] - self.centres) / self.widths

    @property
    def _rule_incidence(self) -> FloatArray:
        """Shaped (input x set, rule): 1 where the rule uses the set."""
        input_count, set_count = self.centres.shape
        set_indices = np.indices((set_count,) * input_count).reshape(input_count, 1, -1)
        return np.asarray(set_indices == np.arange(set_count)[:, None], float).reshape(input_count * set_count, -1)


def fit_anfis(
    inputs: FloatArray, targets: FloatArray, set_count: int = 3, epoch_count: int = 60
) -> tuple[Anfis, list[float]]:
    """Fit a system by hybrid learning, and return it with the error after each epoch.

    Least squares gives the consequents, and gradient descent updates the memberships. The step grows while the
    error falls; otherwise the update is discarded and the step is halved.
    """
    input_ranges = np.ptp(inputs, axis=0)[:, None].clip(1e-9)
    centres = inputs.min(axis=0)[:, None] + input_ranges * np.linspace(0, 1, set_count)
    # Neighbouring sets start out crossing at a membership of one half.
    widths = np.tile(input_ranges / (set_count - 1) / 2 / np.sqrt(np.log(2)), set_count)
    system = _fit_consequents(Anfis(centres, widths, np.empty(0)), inputs, targets)
    errors, step = [system.compute_mean_squared_error(inputs, targets)], _INITIAL_STEP
    for _ in range(epoch_count):
        gradient = system.compute_error_gradient(inputs, targets) * input_ranges
        update = step * input_ranges * gradient / max(float(np.linalg.norm(gradient)), 1e-12)
        candidate = replace(
            system,
            centres=system.centres - update[0],
            widths=np.maximum(system.widths - update[1], _MIN_WIDTH_FRACTION * input_ranges),
        )
        candidate = _fit_consequents(candidate, inputs, targets)
        if (error := candidate.compute_mean_squared_error(inputs, targets)) < errors[-1]:
            system, step = candidate, step * 1.2
        else:
            step /= 2
        errors.append(min(error, errors[-1]))
    return system, errors


def _fit_consequents(system: Anfis, inputs: FloatArray, targets: FloatArray) -> Anfis:
    """Return `system` with the consequents that ridge regression gives for its memberships."""
    terms = system.compute_firing_strengths(inputs)[:, :, None] * _append_constant_column(inputs)[:, None]
    design = terms.reshape(len(inputs), -1)
    # Area and perimeter are correlated, so some rules rarely fire; the ridge keeps their consequents near zero.
    normal_matrix = design.T @ design + _RIDGE * len(inputs) * np.eye(design.shape[1])
    return replace(system, consequents=np.linalg.solve(normal_matrix, design.T @ targets).reshape(*terms.shape[1:], -1))


def _append_constant_column(inputs: FloatArray) -> FloatArray:
    return np.column_stack([inputs, np.ones(len(inputs))])
