import numpy as np

from lesioncad.algorithms.crf import refine_with_crf


def create_noisy_step_edge():
    expected_mask = np.broadcast_to(np.arange(20) >= 10, (12, 12, 20))
    noise = np.random.default_rng(0).normal(0, 0.15, expected_mask.shape)
    return expected_mask, (0.35 + 0.3 * expected_mask + noise).clip(0.05, 0.95).astype(np.float32)


def test_a_noisy_segmentation_converges_to_the_image_edge():
    expected_mask, probability = create_noisy_step_edge()
    refined = refine_with_crf(probability, expected_mask * 100.0, (1, 1, 1))
    assert np.mean((probability > 0.5) != expected_mask) > 0.1
    assert np.mean((refined > 0.5) != expected_mask) < 0.01


def test_without_pairwise_terms_nothing_changes():
    expected_mask, probability = create_noisy_step_edge()
    np.testing.assert_allclose(
        refine_with_crf(probability, expected_mask * 100.0, (1, 1, 1), pairwise_weight=0), probability, atol=1e-6
    )


def test_certain_voxels_are_unchanged():
    expected_mask, probability = create_noisy_step_edge()
    probability[5, 5, 15] = 0.001
    refined = refine_with_crf(probability, expected_mask * 100.0, (2, 1, 1))
    assert refined[5, 5, 15] == probability[5, 5, 15]


def test_the_two_labels_are_symmetric():
    expected_mask, probability = create_noisy_step_edge()
    refined = refine_with_crf(probability, expected_mask * 100.0, (2, 1, 1))
    np.testing.assert_allclose(
        refine_with_crf(1 - probability, expected_mask * 100.0, (2, 1, 1)), 1 - refined, atol=1e-5
    )
