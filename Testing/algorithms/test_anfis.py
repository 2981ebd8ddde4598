from dataclasses import replace

import numpy as np
import pytest

from lesioncad.algorithms import anfis

INPUTS = np.random.default_rng(0).uniform(-1, 1, (300, 2))
STEP_TARGETS = np.tanh(12 * (INPUTS[:, :1] - 0.55)) + INPUTS[:, 1:]


def test_two_rules_give_the_analytic_output():
    system = anfis.Anfis(np.array([[0.0, 2.0]]), np.array([[1.0, 2.0]]), np.array([[[1.0], [0.0]], [[-1.0], [5.0]]]))
    low, high = np.exp(-1), np.exp(-0.25)
    assert system(np.array([[1.0]]))[0, 0] == pytest.approx((low * 1 + high * 4) / (low + high))


def test_firing_strength_is_the_normalised_product_of_memberships():
    system, _ = anfis.fit_anfis(INPUTS, STEP_TARGETS, epoch_count=3)
    first, second = np.exp(-(((INPUTS[0, :, None] - system.centres) / system.widths) ** 2))
    products = np.outer(first, second).ravel()
    np.testing.assert_allclose(system.compute_firing_strengths(INPUTS[:1])[0], products / products.sum())


def test_strengths_sum_to_one_far_outside_every_set():
    system, _ = anfis.fit_anfis(INPUTS, STEP_TARGETS, epoch_count=0)
    assert system.compute_firing_strengths(np.array([[1e3, -1e3]])).sum() == pytest.approx(1)


def test_least_squares_alone_fits_a_linear_function():
    targets = INPUTS @ [[2], [-3]] + 1
    np.testing.assert_allclose(anfis.fit_anfis(INPUTS, targets, epoch_count=0)[0](INPUTS), targets, atol=0.01)


@pytest.mark.parametrize(("parameter_index", "name"), [(0, "centres"), (1, "widths")])
def test_the_gradient_matches_finite_differences(parameter_index, name):
    system, _ = anfis.fit_anfis(INPUTS, STEP_TARGETS, epoch_count=0)
    for index in np.ndindex(2, 3):
        perturbed = getattr(system, name).copy()
        perturbed[index] += 1e-7
        slope = (
            replace(system, **{name: perturbed}).compute_mean_squared_error(INPUTS, STEP_TARGETS)
            - system.compute_mean_squared_error(INPUTS, STEP_TARGETS)
        ) / 1e-7
        assert system.compute_error_gradient(INPUTS, STEP_TARGETS)[parameter_index][index] == pytest.approx(
            slope, rel=1e-2, abs=1e-6
        )


def test_hybrid_learning_has_lower_error_than_least_squares_alone():
    system, errors = anfis.fit_anfis(INPUTS, STEP_TARGETS)
    assert system.compute_mean_squared_error(INPUTS, STEP_TARGETS) == errors[-1] < errors[0] / 10
