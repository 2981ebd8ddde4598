import math

import numpy as np
import pytest

from lesioncad.evaluation import liver
from lesioncad.evaluation.metrics import compute_segmentation_metrics
from lesioncad.experiments.fuzzy_clustering import compute_fuzzy_memberships
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume

GRID = create_scan_grid((20, 40, 40), (2, 1, 1))


def create_box_mask(*ranges):
    voxels = np.zeros(GRID.shape_kji, bool)
    voxels[tuple(slice(*bounds) for bounds in ranges)] = True
    return voxels


def test_metrics_of_two_boxes_match_hand_calculation():
    metrics = compute_segmentation_metrics(
        create_box_mask((2, 8), (5, 15), (5, 15)), create_box_mask((4, 8), (5, 15), (5, 15)), GRID
    )
    assert metrics.dice == pytest.approx(0.8)
    assert metrics.voe == pytest.approx(1 / 3)
    assert metrics.rvd == pytest.approx(0.5)
    assert metrics.msd_mm == pytest.approx(4)


def test_surface_distance_of_concentric_spheres_is_their_radius_difference():
    grid = create_scan_grid((60, 60, 60), (0.5, 0.6, 0.5))
    large, small = (create_ellipsoid_mask(grid, (0, 0, 0), [diameter_mm] * 3).voxels_kji for diameter_mm in (26, 18))
    assert compute_segmentation_metrics(large, small, grid).asd_mm == pytest.approx(4, abs=0.3)
    assert compute_segmentation_metrics(small, large, grid).asd_mm == pytest.approx(
        compute_segmentation_metrics(large, small, grid).asd_mm
    )


def test_empty_prediction_has_zero_dice_and_no_surface_distance():
    metrics = compute_segmentation_metrics(create_box_mask((0, 0)), create_box_mask((4, 8)), GRID)
    assert metrics.dice == 0
    assert metrics.voe == 1
    assert metrics.rvd == -1
    assert math.isnan(metrics.asd_mm)


def test_mask_dice_is_independent_of_cropping_and_orientation():
    one, other, disjoint = (
        crop_to_bounding_box(Mask(create_box_mask(k, (5, 15)), GRID.ijk_to_lps)) for k in [(2, 8), (4, 8), (12, 15)]
    )
    assert compute_mask_dice(one, reorient_volume(other, (2, 0, 1), (1,))) == pytest.approx(0.8)
    assert compute_mask_dice(one, disjoint) == 0


def test_lesions_count_from_10_mm_and_are_detected_from_10_percent_overlap():
    truth = np.ones(GRID.shape_kji, np.uint8)
    predicted = truth.copy()
    truth[
        create_box_mask((0, 5), (0, 10), (0, 10))
        | create_box_mask((0, 5), (20, 30), (0, 10))
        | create_box_mask((10, 12), (0, 4), (0, 4))
    ] = 2
    predicted[create_box_mask((0, 5), (0, 1), (0, 10))] = 2
    predicted[create_box_mask((0, 5), (20, 21), (0, 9))] = 3
    predicted[create_box_mask((10, 15), (20, 30), (20, 30)) | create_box_mask((18, 19), (0, 2), (0, 2))] = 4
    row = liver.score_label_maps(*(Volume(labels, GRID.ijk_to_lps) for labels in (predicted, truth)))
    assert row.items() >= {"lesions": 2, "lesions_found": 1, "false_lesions": 1, "false_of_any_size": 2}.items()
    assert row["liver_dice"] == 1


def test_flicm_removes_the_salt_and_pepper_that_fcm_keeps():
    truth = np.indices((1, 40, 40))[2] >= 20
    grey = np.where(truth ^ (np.random.default_rng(0).random(truth.shape) < 0.05), 0.9, 0.1)
    fcm, flicm = (
        compute_fuzzy_memberships(grey, np.ones_like(truth), (0.3, 0.7), use_local_information=local)
        for local in (False, True)
    )
    np.testing.assert_allclose(flicm.sum(axis=0), 1)
    np.testing.assert_array_equal(fcm[1] > 0.5, grey > 0.5)
    assert np.mean((flicm[1] > 0.5) != truth) < 0.01
