import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from lesioncad.algorithms.mem import fit_gaussian_mixture

RNG = np.random.default_rng(0)
GREY = np.concatenate([RNG.normal(0.25, 0.06, 6000), RNG.normal(0.55, 0.1, 3000)]).clip(0, 1)


@pytest.mark.parametrize("shared_variance", [False, True])
@pytest.mark.parametrize("means", [(0.1, 0.9), (0.3, 0.32), (0.2, 0.5, 0.8)])
def test_the_likelihood_rises_at_every_iteration(means, shared_variance):
    history = fit_gaussian_mixture(
        GREY, means, shared_variance=shared_variance, tolerance=-1, max_iterations=30
    ).log_likelihoods
    assert np.diff(history).min() > -1e-12
    assert history[-1] > history[0]


@pytest.mark.parametrize(("shared_variance", "covariance"), [(False, "full"), (True, "tied")])
def test_the_histogram_gives_the_mixture_that_scikit_learn_fits_to_every_pixel(shared_variance, covariance):
    fit = fit_gaussian_mixture(GREY, (0.2, 0.7), shared_variance=shared_variance, tolerance=1e-8, max_iterations=500)
    reference = GaussianMixture(2, covariance_type=covariance, tol=1e-8, max_iter=500, means_init=[[0.2], [0.7]])
    reference.fit(GREY[:, None])
    np.testing.assert_allclose(fit.mixture.means, reference.means_.ravel(), atol=1e-3)
    np.testing.assert_allclose(fit.mixture.weights, reference.weights_, atol=2e-3)
    np.testing.assert_allclose(fit.mixture.variances, np.broadcast_to(reference.covariances_.ravel(), 2), rtol=0.02)
    assert fit.log_likelihoods[-1] == pytest.approx(reference.score(GREY[:, None]), abs=1e-3)


@pytest.mark.parametrize("image", [np.full(50, 0.4), np.repeat([0.0, 1.0], 25)])
def test_a_noiseless_image_gives_a_finite_mixture(image):
    mixture = fit_gaussian_mixture(image, (0.2, 0.8)).mixture
    assert np.isfinite(mixture.compute_log_densities(image)).all()
    assert mixture.weights @ mixture.means == pytest.approx(image.mean(), abs=0.01)
