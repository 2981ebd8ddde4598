"""Training from random weights: these tests fail if nothing is learned."""

import numpy as np
import pytest
import torch
from torch import nn

from lesioncad.evaluation.metrics import compute_dice
from lesioncad.models.card import NETWORK_FILE
from lesioncad.models.names import MODEL_NAMES_BY_TASK
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY, ModelStore
from lesioncad.training import loop, trainer
from lesioncad.training.config import TrainingConfig
from lesioncad.training.losses import compute_dice_bce_loss
from lesioncad.training.networks import build_convolution
from lesioncad.training.onnx_export import load_onnx_weights
from lesioncad.training.registry import TRAINERS

pytestmark = pytest.mark.usefixtures("step_clock", "small_batches")

NETWORK_MODELS = [
    (task, name)
    for task, names in MODEL_NAMES_BY_TASK.items()
    for name in names
    if [path.name for path in sorted((SHIPPED_MODEL_DIRECTORY / name).iterdir())] == ["card.json", NETWORK_FILE]
]


class TrainingFinishedError(Exception):
    """Stops a trainer before it exports its network."""


@pytest.mark.parametrize(("task", "model_name"), NETWORK_MODELS)
def test_trainer_reduces_its_loss_on_a_fixed_batch(task, model_name, request, tmp_path, monkeypatch):
    dataset, losses, shipped_losses = request.getfixturevalue(f"{task}_dataset"), [], []

    def train_on_fixed_batch(network, compute_batch_loss, config, gpu_minutes):
        def compute_fixed_batch_loss(predict):
            torch.manual_seed(0)
            losses.append((loss := compute_batch_loss(predict)).item())
            return loss

        loop.train_network(network, compute_fixed_batch_loss, config, gpu_minutes)
        load_onnx_weights(network, SHIPPED_MODEL_DIRECTORY / model_name / NETWORK_FILE)
        with torch.no_grad():
            torch.manual_seed(0)
            shipped_losses.append(compute_batch_loss(network.eval()).item())
        raise TrainingFinishedError

    monkeypatch.setattr(trainer, "train_network", train_on_fixed_batch)
    config = TrainingConfig(
        dataset.table_path,
        tmp_path / model_name,
        "",
        scans_table_path=dataset.scans_table_path,
        training_minutes=6 / 60,
        shared_work_directory=dataset.table_path.with_name("cases.work"),
    )
    torch.manual_seed(0)
    with pytest.raises(TrainingFinishedError):
        TRAINERS[model_name](config)
    assert losses[-1] < 0.95 * losses[0]
    assert shipped_losses[0] < losses[0], "the trainer's targets disagree with what the shipped network predicts"


def test_exported_network_has_learned_to_threshold_unseen_images(tmp_path):
    def compute_batch_loss(predict):
        images = torch.randn(4, 1, 8, 8, device=loop.DEVICE)
        return compute_dice_bce_loss(predict(images), (images > 0.5).float())

    torch.manual_seed(0)
    network = nn.Sequential(build_convolution(2, 1, 16, 1), build_convolution(2, 16, 16, 1), nn.Conv2d(16, 1, 1))
    (tmp_path / "cases.csv").write_text("id")
    config = TrainingConfig(tmp_path / "cases.csv", tmp_path / "threshold", "", training_minutes=2)
    trainer.train_network_model(
        config, network, compute_batch_loss, [], gpu_minutes=1, input_shape=(8, 8), predicts="", method="A test."
    )
    models, images = ModelStore(tmp_path), np.random.default_rng(0).normal(size=(16, 1, 8, 8))
    assert compute_dice(models.load_network("threshold")(images) > 0, images > 0.5) > 0.9
    assert (
        models.load_card("threshold").method == "A test. Trained by Muon and AdamW for 121 steps from random weights."
    )
