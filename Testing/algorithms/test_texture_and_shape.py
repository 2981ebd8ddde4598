import numpy as np
import pytest
from skimage.draw import ellipse
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops

from lesioncad.algorithms.glcm import compute_cooccurrence_matrix, compute_texture_features
from lesioncad.algorithms.shape import compute_shape_features

LEVELS = (np.random.default_rng(0).gamma(2, 1, (30, 40)) + np.arange(40) / 12).clip(0, 7).astype(np.uint8)
FULL_MASK = np.ones(LEVELS.shape, bool)


def create_ellipse_mask(radius_y, radius_x, degrees=0):
    mask = np.zeros((200, 200), bool)
    mask[ellipse(100.3, 100.2, radius_y, radius_x, rotation=np.radians(degrees))] = True
    return mask


def test_matrix_and_features_equal_scikit_images():
    counts = graycomatrix(LEVELS, [1], np.arange(4) * np.pi / 4, 8, symmetric=True).sum(axis=3, keepdims=True)
    matrix = compute_cooccurrence_matrix(LEVELS, FULL_MASK, 8)
    np.testing.assert_allclose(matrix, counts[..., 0, 0] / counts.sum())
    features = compute_texture_features(matrix)
    skimage_names = {name: name for name in ("correlation", "contrast", "homogeneity", "entropy")}
    for feature_name, name in (skimage_names | {"energy": "ASM", "sum_of_squares": "variance"}).items():
        assert features[feature_name] == pytest.approx(graycoprops(counts, name).item())


def test_the_other_features_are_moments_of_the_pairs_sums_and_differences():
    row = LEVELS[:1].astype(int) + 1
    sums, differences = (row[0, 1:] + row[0, :-1]), np.abs(np.diff(row[0]))

    def compute_entropy(values):
        probabilities = np.unique(values, return_counts=True)[1] / len(values)
        return -np.sum(probabilities * np.log(probabilities))

    expected = {
        "sum_average": sums.mean(),
        "sum_variance": sums.var(),
        "sum_entropy": compute_entropy(sums),
        "difference_variance": differences.var(),
        "difference_entropy": compute_entropy(differences),
        "cluster_shade": np.mean((sums - sums.mean()) ** 3),
        "cluster_prominence": np.mean((sums - sums.mean()) ** 4),
    }
    features = compute_texture_features(compute_cooccurrence_matrix(LEVELS[:1], FULL_MASK[:1], 8))
    assert len(features) == 13
    assert {name: features[name] for name in expected} == pytest.approx(expected)


def test_nothing_outside_the_mask_counts():
    mask = np.pad(np.ones((10, 20), bool), 10)
    inner = compute_cooccurrence_matrix(LEVELS[10:20, 10:30], mask[10:20, 10:30], 8, distance_px=2)
    np.testing.assert_allclose(compute_cooccurrence_matrix(LEVELS, mask, 8, distance_px=2), inner)


def test_a_flat_region_has_no_texture():
    features = compute_texture_features(compute_cooccurrence_matrix(np.full((5, 5), 3), np.ones((5, 5), bool), 8))
    expected = {"energy": 1, "homogeneity": 1, "correlation": 1, "contrast": 0, "entropy": 0}
    assert {name: features[name] for name in expected} == expected


@pytest.mark.parametrize("radius", [20, 80])
def test_a_disc_has_a_circles_shape_at_any_size(radius):
    features = compute_shape_features(create_ellipse_mask(radius, radius))
    assert features["perimeter_px"] == pytest.approx(2 * np.pi * radius, rel=0.025)
    assert features["compactness"] == pytest.approx(4 * np.pi, rel=0.05)
    assert [features[name] for name in ("solidity", "axis_ratio")] == pytest.approx([1, 1], abs=0.02)


def test_a_tilted_ellipse_agrees_with_scikit_image():
    mask = create_ellipse_mask(30, 70, 25)
    features, (region,) = compute_shape_features(mask), regionprops(mask.astype(int))
    actual = [features[name] for name in ("area_px2", "major_axis_px", "minor_axis_px", "eccentricity", "extent")]
    expected = [region.area, region.axis_major_length, region.axis_minor_length, region.eccentricity, region.extent]
    assert actual == pytest.approx(expected, rel=2e-3)
    assert features["orientation_degrees"] == pytest.approx(25, abs=0.5)


def test_non_square_pixels_give_the_true_shape():
    square, anisotropic = (
        compute_shape_features(create_ellipse_mask(60, 40, 20)),
        compute_shape_features(create_ellipse_mask(60, 40, 20)[::2], pixel_aspect=2),
    )
    assert anisotropic == pytest.approx(square, rel=0.03)


def test_a_concavity_lowers_solidity():
    assert (
        compute_shape_features(create_ellipse_mask(60, 60) & ~np.roll(create_ellipse_mask(30, 30), 50, axis=1))[
            "solidity"
        ]
        < 0.9
    )
