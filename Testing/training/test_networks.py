import copy

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY, SHIPPED_MODELS
from lesioncad.training import loop
from lesioncad.training.augmentation.sampling import (
    DeviceImageStore,
    WeightedPointSampler,
    create_offset_grid,
    to_device_tensor,
)
from lesioncad.training.config import TrainingConfig
from lesioncad.training.liver import segmentation as liver_segmentation
from lesioncad.training.lung import detection, lobes
from lesioncad.training.lung import segmentation as lung_segmentation
from lesioncad.training.networks import build_convolution
from lesioncad.training.onnx_export import load_onnx_weights
from lesioncad.training.optimiser import MuonAdamW
from lesioncad.training.thyroid import segmentation as thyroid_segmentation

NETWORKS = {
    "nodule-outline": (lung_segmentation.build_nodule_segmentation_network, (24, 40, 40), -400),
    "nodule-proposals": (detection.build_proposal_network, (24, 32, 40), -400),
    "nodule-search": (detection.build_scoring_network, (24, 32, 32), -400),
    "lung-lobes": (lobes.build_lobe_network, (80, 64, 96), 0.5),
    "liver": (liver_segmentation.build_liver_network, (24, 32, 40), 80),
    "liver-tumours": (liver_segmentation.build_tumour_network, (24, 32, 40), 80),
    "liver-locator": (liver_segmentation.build_locator_network, (24, 32, 40), 80),
    "thyroid-outline": (thyroid_segmentation.build_box_network, (128, 128), 100),
    "thyroid-search": (thyroid_segmentation.build_detection_network, (192, 256), 100),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_onnx_output_equals_torch_output(name):
    build_network, shape, mean_intensity = NETWORKS[name]
    network = build_network().eval()
    load_onnx_weights(network, SHIPPED_MODEL_DIRECTORY / name / "network.onnx")
    channels = {"liver-tumours": 2, "lung-lobes": 3}.get(name, 1)
    batch = (
        np.random.default_rng(0)
        .normal(mean_intensity, abs(mean_intensity) / 2, (2, channels, *shape))
        .astype(np.float32)
    )
    with torch.no_grad():
        expected = network(torch.from_numpy(batch)).numpy()
    np.testing.assert_allclose(SHIPPED_MODELS.load_network(name)(batch), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("shape", [(6, 10, 8), (5, 6, 8)])
def test_a_dilated_convolution_trains_as_it_infers(shape):
    layer, features = build_convolution(3, 3, 5, dilation=2)[0], torch.randn(2, 3, *shape)
    torch.testing.assert_close(layer.train()(features), layer.eval()(features))


def test_the_optimiser_fits_every_layer_and_resumes_exactly():
    def build_network():
        torch.manual_seed(0)
        network = nn.Sequential(build_convolution(3, 1, 8), build_convolution(3, 8, 8), nn.Conv3d(8, 1, 1))
        return network.to(memory_format=torch.channels_last_3d), MuonAdamW(network)

    def run_steps(network, optimiser, step_count):
        for _ in range(step_count):
            optimiser.run_step(loss := (network(image) - image.abs()).square().mean(), 0.02)
        return loss.item()

    (network, optimiser), (resumed, resumed_optimiser), image = (
        build_network(),
        build_network(),
        torch.randn(2, 1, 4, 4, 4),
    )
    assert run_steps(network, optimiser, 1) > 10 * run_steps(network, optimiser, 40)
    assert not any(map(torch.equal, network.parameters(), resumed.parameters()))
    resumed.load_state_dict(network.state_dict())
    resumed_optimiser.load_state(copy.deepcopy(optimiser.get_state()))
    assert run_steps(resumed, resumed_optimiser, 3) == run_steps(network, optimiser, 3)


def test_non_finite_gradient_raises_before_the_weights_change():
    network = nn.Conv3d(1, 1, 1)
    with pytest.raises(RuntimeError, match="non-finite"):
        MuonAdamW(network).run_step(network(torch.full((1, 1, 2, 2, 2), torch.nan)).sum(), 0.1)
    assert network.weight.isfinite().all()


def test_image_store_interpolates_each_image_with_its_own_spacing():
    rng = np.random.default_rng(0)
    images = [rng.integers(-999, 999, (2, *shape)) for shape in ((4, 9, 7), (6, 5, 8))]
    offsets_mm, centre_mm, spacing_mm = (
        create_offset_grid((5, 5, 5), (3.1, 0.9, 0.8)),
        (5.0, 1.7, 2.2),
        np.array([2, 0.7, 0.6]),
    )
    image_store = DeviceImageStore(images, [(1, 1, 1), spacing_mm])
    values, inside_fraction = image_store.sample_patches(
        to_device_tensor([1]).long(), to_device_tensor([centre_mm]), offsets_mm
    )
    kji = ((offsets_mm[0].cpu().numpy().T + centre_mm) / spacing_mm).T
    expected = ndimage.map_coordinates(images[1][1].astype(float), kji, order=1, mode="nearest")
    np.testing.assert_allclose(values[0, 1].cpu(), expected, atol=0.01)
    assert inside_fraction[0, 0, 2, 2, 2] == pytest.approx(1)
    assert inside_fraction[0, 0, 0, 2, 2] == pytest.approx(0.4)


def test_images_are_sampled_equally_whatever_their_point_count():
    torch.manual_seed(0)
    sampler = WeightedPointSampler([np.zeros((1, 3)), np.zeros((0, 3)), np.ones((99, 3))])
    assert (sampler.image_indices[sampler.sample_rows(4000)] == 0).float().mean().item() == pytest.approx(0.5, abs=0.03)


def test_an_interrupted_training_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    (tmp_path / "cases.csv").write_text("id")
    config = TrainingConfig(tmp_path / "cases.csv", tmp_path / "model", "", training_minutes=10)
    inputs, weight_history = torch.ones(1, 1, 2, 2), []

    def train_until_interrupt(interrupt_at):
        network = nn.Conv2d(1, 1, 1)

        def compute_batch_loss(predict):
            weight_history.append(network.weight.item())
            if len(weight_history) == interrupt_at:
                raise KeyboardInterrupt
            return predict(inputs.to(loop.DEVICE)).sum()

        with pytest.raises(KeyboardInterrupt):
            loop.train_network(network, compute_batch_loss, config, gpu_minutes=1)

    train_until_interrupt(interrupt_at=5)
    train_until_interrupt(interrupt_at=6)
    assert weight_history[5] == weight_history[4]
    config.table_path.write_text("id\nanother table")
    train_until_interrupt(interrupt_at=7)
    assert weight_history[6] != weight_history[4]
