import numpy as np
import pytest
from scipy.special import expit

from lesioncad.images.volume import Volume
from lesioncad.liver.segmentation.boundary_refinement import refine_tumour_boundary

MATRIX = np.diag([1.5, 1.5, 2, 1])
RADIUS_MM = np.linalg.norm((np.indices((32, 40, 40)).T - (15.5, 19.5, 19.5)) * (2, 1.5, 1.5), axis=-1).T


def refine_oversegmented_tumour(hu):
    """Return the refined mask of a 30 mm tumour that the network segmented as 34 mm."""
    noisy = hu + np.random.default_rng(0).normal(0, 5, hu.shape)
    probability, liver, image = (Volume(voxels, MATRIX) for voxels in (expit(17 - RADIUS_MM), np.ones_like(hu), noisy))
    return refine_tumour_boundary(probability, liver, image).voxels_kji > 0.5


def compute_equivalent_diameter_mm(mask):
    return np.cbrt(6 / np.pi * mask.sum() * 4.5)


@pytest.mark.parametrize("tumour_hu", [40, 160])
def test_a_dark_or_bright_tumour_is_trimmed_to_its_edge(tumour_hu):
    assert compute_equivalent_diameter_mm(
        refine_oversegmented_tumour(np.where(RADIUS_MM < 15, tumour_hu, 100.0))
    ) == pytest.approx(30, abs=0.6)


def test_a_tumour_without_a_visible_edge_keeps_the_networks_boundary():
    assert compute_equivalent_diameter_mm(
        refine_oversegmented_tumour(np.full(RADIUS_MM.shape, 100.0))
    ) == pytest.approx(34, abs=0.3)


def test_a_core_with_the_attenuation_of_liver_stays_in_the_mask():
    assert refine_oversegmented_tumour(np.where((RADIUS_MM > 10) & (RADIUS_MM < 15), 40, 100.0))[RADIUS_MM < 14].all()
