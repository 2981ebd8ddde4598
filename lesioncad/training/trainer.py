"""Trains a network and writes it as a model directory."""

from collections.abc import Sequence

import torch
from torch import nn

from lesioncad.datasets.manifest import DatasetCase
from lesioncad.models.card import NETWORK_FILE, ModelCard
from lesioncad.models.store import write_model_card
from lesioncad.training.artefacts import append_starting_model, compute_model_version
from lesioncad.training.config import TrainingConfig
from lesioncad.training.loop import BatchLossFunction, train_network
from lesioncad.training.onnx_export import export_onnx


def train_network_model(
    config: TrainingConfig,
    network: nn.Module,
    compute_batch_loss: BatchLossFunction,
    cases: Sequence[DatasetCase],
    *,
    gpu_minutes: float,
    input_shape: Sequence[int],
    predicts: str,
    method: str,
    in_channels: int = 1,
    dynamic_shape: bool = False,
    settings: dict[str, float] | None = None,
) -> None:
    """Train `network`, export it to `config.output_directory`, and write its card.

    `input_shape` is the spatial shape of one patch; with `dynamic_shape`, the exported network accepts other shapes.
    `cases`, `predicts`, `method` and `settings` fill in the card, which is written last because it marks the
    directory as a complete model.
    """
    step_count = train_network(network, compute_batch_loss, config, gpu_minutes)
    example_input = torch.zeros(1, in_channels, *input_shape)
    export_onnx(network, example_input, config.output_directory / NETWORK_FILE, dynamic_shape=dynamic_shape)
    initialisation = "the shipped weights" if config.from_shipped else "random weights"
    card = ModelCard(
        name=config.model_name,
        version=compute_model_version(config.output_directory),
        predicts=predicts,
        method=f"{method} Trained by Muon and AdamW for {step_count} steps from {initialisation}.",
        data=f"{len(cases)} cases of {len({case.patient for case in cases})} patients. {config.data_credit}",
        settings=settings or {},
    )
    write_model_card(config.output_directory, append_starting_model(card) if config.from_shipped else card)
