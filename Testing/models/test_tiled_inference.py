import numpy as np
import pytest
from scipy import ndimage

from lesioncad.models import tiled_inference


@pytest.mark.parametrize("depth", [8, 32, 40, 48, 104])
@pytest.mark.parametrize("stride", [1, 2])
def test_tiled_output_equals_single_pass_output(monkeypatch, depth, stride):
    depths = []

    def run_network(batch):
        depths.append(batch.shape[2])
        return ndimage.uniform_filter1d(batch, 9, axis=2)[:, :, ::stride]

    monkeypatch.setattr(tiled_inference, "_VOXELS_PER_TILE", 32 * 64)
    voxels = np.random.default_rng(0).random((depth, 8, 8))
    tiled = tiled_inference.run_tiled_inference(run_network, voxels)
    assert max(depths) <= 32
    np.testing.assert_allclose(tiled, run_network(voxels[None, None])[0])
