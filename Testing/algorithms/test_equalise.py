import numpy as np
import pytest

from lesioncad.algorithms.equalise import equalise_histogram

SKEWED = np.random.default_rng(0).beta(2, 8, (96, 128))


def test_equalised_values_are_uniform_and_keep_their_order():
    result = equalise_histogram(SKEWED).ravel()[SKEWED.ravel().argsort()]
    np.testing.assert_allclose(result, np.linspace(0, 1, result.size), atol=0.005)
    assert np.diff(result).min() > -1e-6


def test_adaptive_equalisation_gives_a_dark_and_a_bright_half_the_whole_range_each():
    result = equalise_histogram(np.hstack([SKEWED / 2, SKEWED / 2 + 0.5]), (1, 4))
    for outer_tile in (result[:, :64], result[:, -64:]):
        assert np.percentile(outer_tile, [10, 50, 90]) == pytest.approx([0.1, 0.5, 0.9], abs=0.03)


def test_a_contrast_limit_keeps_noise_in_a_flat_region_small():
    flat = 0.3 + 0.01 * np.random.default_rng(1).standard_normal((64, 64))
    assert equalise_histogram(flat, (2, 2), max_slope=2).std() < 3 * flat.std() < equalise_histogram(flat, (2, 2)).std()


def test_more_tiles_than_pixels_gives_finite_values():
    assert np.isfinite(equalise_histogram(SKEWED[:2, :3], (8, 8))).all()
