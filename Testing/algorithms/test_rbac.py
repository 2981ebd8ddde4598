from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lesioncad.algorithms.rbac import DiscSummation, RbacEnergy, RbacSettings, compute_image_force, evolve_level_set
from lesioncad.algorithms.speckle import apply_lee_filter
from lesioncad.evaluation.metrics import compute_dice

Y, X = np.indices((64, 72))


def create_circle_level_set(radius, x=36, y=32):
    return np.hypot(X - x, Y - y) - radius


@pytest.mark.parametrize("radius", [1, 4, 9])
def test_running_sums_equal_a_convolution_with_the_disc(radius):
    values = np.random.default_rng(0).random((*X.shape, 2)) @ [1, 1j]
    disc_kernel = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
    centres = np.flatnonzero(create_circle_level_set(20) < 0)
    expected = ndimage.convolve(values, disc_kernel.astype(float)).ravel()[centres]
    np.testing.assert_allclose(DiscSummation(72, radius).compute_sums(values.ravel(), centres), expected, rtol=1e-5)


@pytest.mark.parametrize("energy", RbacEnergy)
def test_the_force_is_the_fall_in_energy_when_a_pixel_leaves_the_inside(energy):
    rng = np.random.default_rng(1)
    inside, outside = rng.normal(0.3, 0.1, 3000), rng.normal(0.6, 0.1, 5000)

    def compute_energy(inner, outer):
        if energy is RbacEnergy.UNIFORM_MODELLING:
            return inner.var() * inner.size + outer.var() * outer.size
        return -((inner.mean() - outer.mean()) ** 2) / 2 * (inner.size + outer.size) / 2

    energy_decreases = [
        compute_energy(inside, outside) - compute_energy(np.delete(inside, i), np.append(outside, inside[i]))
        for i in range(20)
    ]
    sides = (np.array(side.size + 1j * side.sum()) for side in (inside, outside))
    np.testing.assert_allclose(
        compute_image_force(RbacSettings(energy), inside[:20], *sides), energy_decreases, atol=2e-4
    )


def test_without_an_image_a_circle_shrinks_by_its_curvature():
    settings = RbacSettings(image_weight=0, curvature_weight=0.4, iterations=200)
    area = np.count_nonzero(evolve_level_set(np.zeros(X.shape), create_circle_level_set(22), settings) < 0)
    assert area == pytest.approx(np.pi * (22**2 - 2 * 0.4 * 200), rel=0.12)


@pytest.mark.parametrize("energy", RbacEnergy)
@pytest.mark.parametrize("contrast", [-0.3, 0.3])
@pytest.mark.parametrize("start_radius", [12, 20])
def test_it_finds_a_disc_on_a_ramp_that_no_threshold_separates(energy, contrast, start_radius):
    disc = create_circle_level_set(16) < 0
    image = 0.3 + X / 100 + contrast * disc + np.random.default_rng(0).normal(0, 0.05, X.shape)
    level_set = evolve_level_set(
        image, create_circle_level_set(start_radius, x=37), RbacSettings(energy, radius_px=7, iterations=120)
    )
    assert compute_dice(level_set < 0, disc) > 0.93
    assert np.median(np.hypot(*np.gradient(level_set))[np.abs(level_set) < 2]) == pytest.approx(1, abs=0.25)


def test_the_local_energy_falls():
    image = ndimage.gaussian_filter(0.7 - 0.4 * (create_circle_level_set(18) < 0), 1)

    def compute_local_energy(iterations):
        inside = (
            evolve_level_set(image, create_circle_level_set(14), RbacSettings(radius_px=7, iterations=iterations)) < 0
        )
        discs = [
            create_circle_level_set(7, x, y) <= 0 for y, x in np.argwhere(inside ^ ndimage.binary_erosion(inside))[::5]
        ]
        return np.mean(
            [
                image[disc_kernel & side].var() * np.sum(disc_kernel & side)
                for disc_kernel in discs
                for side in (inside, ~inside)
            ]
        )

    assert compute_local_energy(0) > compute_local_energy(15) > compute_local_energy(60)


def test_initial_contour_weight_prevents_shrinkage_in_a_flat_image():
    settings = RbacSettings(iterations=300, curvature_weight=0.5)
    unconstrained, constrained = (
        evolve_level_set(
            np.ones(X.shape), create_circle_level_set(18), replace(settings, initial_contour_weight=weight)
        )
        < 0
        for weight in (0, 0.05)
    )
    assert compute_dice(unconstrained, create_circle_level_set(18) < 0) < 0.6
    assert compute_dice(constrained, create_circle_level_set(18) < 0) > 0.95


def test_dark_interior_bias_selects_the_outer_edge_of_a_dark_halo():
    halo = 0.6 - 0.3 * (np.abs(create_circle_level_set(17)) < 2)
    level_set = evolve_level_set(
        halo, create_circle_level_set(17), RbacSettings(radius_px=4, dark_interior_bias=0.1, iterations=80)
    )
    assert compute_dice(level_set < 0, create_circle_level_set(19) < 0) > 0.97


def test_a_small_contour_collapses_without_error():
    assert np.count_nonzero(evolve_level_set(np.ones(X.shape), create_circle_level_set(3), RbacSettings()) < 0) <= 1


def test_a_contour_can_cross_the_image_border():
    half = create_circle_level_set(16, x=2) < 0
    assert (
        compute_dice(evolve_level_set(1.0 - 0.5 * half, create_circle_level_set(13, x=2), RbacSettings()) < 0, half)
        > 0.96
    )


def test_the_speckle_filter_smooths_flat_tissue_and_keeps_an_edge():
    clean = 60.0 + 100 * (X >= 36)
    noisy = clean + np.random.default_rng(0).normal(0, 10, X.shape)
    filtered, blurred = apply_lee_filter(noisy), ndimage.uniform_filter(noisy, 5)
    assert filtered[:, :30].std() < 0.35 * noisy[:, :30].std()
    assert np.abs(filtered - clean)[:, 34:38].mean() < 0.4 * np.abs(blurred - clean)[:, 34:38].mean()
    np.testing.assert_allclose(apply_lee_filter(2 * noisy), 2 * filtered, rtol=1e-5)
    np.testing.assert_array_equal(apply_lee_filter(np.full((9, 9), 7)), 7)
