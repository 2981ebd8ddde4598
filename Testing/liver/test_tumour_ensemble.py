from types import SimpleNamespace

import numpy as np
import pytest

from lesioncad.liver.segmentation.tumour_ensemble import predict_tumour_ensemble
from lesioncad.progress import ignore_progress

# A model store whose network predicts tumour where a voxel is over 25 HU darker than the parenchyma.
HYPODENSITY_MODELS = SimpleNamespace(load_network=lambda _: lambda batch: batch[:, 1:] - batch[:, :1] - 25)


def test_a_tumour_that_fills_most_of_the_liver_is_excluded_from_the_parenchyma_median():
    hu = np.full((8, 8, 8), 100.0)
    hu[:7, :7, :7] = 50
    result = predict_tumour_ensemble(0.6 * (hu < 100), hu, hu > 0, HYPODENSITY_MODELS, ignore_progress)
    np.testing.assert_allclose(result, (0.2 * 0.6 + 0.8) * (hu < 100), atol=1e-6)


def test_a_liver_predicted_as_all_tumour_gives_a_finite_probability():
    hu = np.full((8, 8, 8), 50.0)
    assert predict_tumour_ensemble(np.ones_like(hu), hu, hu > 0, HYPODENSITY_MODELS, ignore_progress) == pytest.approx(
        0.2
    )
