import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import polygon2mask

from lesioncad.algorithms import gvf, snake

Y, X = np.indices((64, 64))
DISC = np.hypot(Y - 38, X - 32) <= 16
# Both are four pixels wide, and cover column 32.
SLOTTED = DISC & ~((abs(X - 31.5) < 2) & (Y < 42))
SPICULATED = DISC | ((abs(X - 31.5) < 2) & (Y >= 6) & (Y < 38))


def build_energies(mask):
    image = ndimage.gaussian_filter(mask.astype(float), 0.8)[None]
    edges = gvf.compute_edge_map(image)
    return {"plain": gvf.build_standard_gvf_energy(edges), "improved": gvf.build_improved_gvf_energy(edges, image)}


def create_circle(radius):
    angles = np.linspace(0, 2 * np.pi, 160, endpoint=False)
    return np.stack([38 + radius * np.sin(angles), 32 + radius * np.cos(angles)], axis=1)[None]


def find_top_row_of_snake(energy):
    (contour,) = snake.evolve_snakes(create_circle(22), energy.minimise_energy(300), 200)
    return polygon2mask((64, 64), contour)[:, 32].argmax()


@pytest.mark.parametrize("kind", ["plain", "improved"])
def test_the_iteration_follows_the_derivative_of_the_energy(kind):
    energy, rng = build_energies(SLOTTED)[kind], np.random.default_rng(0)
    field, perturbation = rng.normal(size=(2, *energy.edge_gradient.shape))
    slope = (
        energy.compute_energy(field + 1e-5 * perturbation) - energy.compute_energy(field - 1e-5 * perturbation)
    ) / 2e-5
    assert 2 * np.vdot(energy.compute_half_gradient(field), perturbation) == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("kind", ["plain", "improved"])
def test_the_energy_falls_at_every_iteration_even_in_noise(kind):
    energy = build_energies(SPICULATED + np.random.default_rng(0).normal(0, 0.3, DISC.shape))[kind]
    assert np.all(np.diff([energy.compute_energy(energy.minimise_energy(iterations)) for iterations in range(25)]) < 0)


def test_the_plain_field_solves_its_euler_equations():
    energy = build_energies(DISC[16:60, 10:54])["plain"]
    field = energy.minimise_energy(2000)
    laplacian = ndimage.laplace(field, mode="nearest", axes=(2, 3))
    np.testing.assert_allclose(
        energy.smoothing_weight * laplacian, energy.fidelity_weight * (field - energy.edge_gradient), atol=1e-5
    )


def test_the_exponent_is_two_in_flat_regions_and_near_one_at_edges():
    exponent = build_energies(DISC)["improved"].exponent[0]
    assert exponent[38, 32] == pytest.approx(2)
    assert exponent.min() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("kind", ["plain", "improved"])
@pytest.mark.parametrize("start_radius", [8, 23])
def test_the_snake_finds_a_disc_from_inside_and_outside(kind, start_radius):
    (contour,) = snake.evolve_snakes(create_circle(start_radius), build_energies(DISC)[kind].minimise_energy(100), 40)
    np.testing.assert_allclose(np.linalg.norm(contour - (38, 32), axis=1), 16, atol=0.6)


@pytest.mark.parametrize(("mask", "end_row"), [(SLOTTED, 42), (SPICULATED, 6)], ids=["concavity", "spicule"])
def test_only_the_improved_field_moves_the_snake_to_the_end_of_a_narrow_structure(mask, end_row):
    fields = build_energies(mask)
    assert abs(find_top_row_of_snake(fields["improved"]) - end_row) <= 1
    assert abs(find_top_row_of_snake(fields["plain"]) - end_row) >= 6


def test_resampling_keeps_each_contour_and_spaces_its_points_evenly():
    angles = 2 * np.pi * np.linspace(0, 1, 200, endpoint=False) ** 2
    contours = snake.resample_contours(np.stack([np.sin(angles), np.cos(angles)], axis=1) * [[[1]], [[5]]])
    np.testing.assert_allclose(np.linalg.norm(contours, axis=2) / [[1], [5]], 1, atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(np.diff(contours[1], axis=0), axis=1), 2 * np.pi * 5 / 200, rtol=0.01)
