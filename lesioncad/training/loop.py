"""The training loop of all networks."""

import hashlib
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from lesioncad.models.card import NETWORK_FILE
from lesioncad.models.store import SHIPPED_MODEL_DIRECTORY
from lesioncad.training.config import TrainingConfig
from lesioncad.training.onnx_export import load_onnx_weights
from lesioncad.training.optimiser import MuonAdamW

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
type ForwardFunction = Callable[[Tensor], Tensor]
type BatchLossFunction = Callable[[ForwardFunction], Tensor]
"""Samples a batch, runs the given forward function on it, and returns the loss."""

_LEARNING_RATE = 2e-3
_WARM_UP_FRACTION = 0.02
_DECAY_FRACTION = 0.7
_NORMALISATION_FREEZE_FRACTION = 0.85
_CHECKPOINT_SECONDS = 20


def train_network(
    network: nn.Module,
    compute_batch_loss: BatchLossFunction,
    config: TrainingConfig,
    gpu_minutes: float,
) -> int:
    """Train `network` in place, resuming from a checkpoint if there is one, and return the total step count.

    The time budget is `config.training_minutes`, or else `gpu_minutes` on a GPU and 30 times that on a CPU. The
    learning rate is scheduled by elapsed time, so it is fully annealed under any budget and the final weights need no
    checkpoint selection.
    """
    budget_seconds = 60 * (config.training_minutes or gpu_minutes * (1 if DEVICE.type == "cuda" else 30))
    if config.from_shipped:
        load_onnx_weights(network, SHIPPED_MODEL_DIRECTORY / config.model_name / NETWORK_FILE)
    peak_learning_rate = _LEARNING_RATE / (4 if config.from_shipped else 1)
    predict_logits = _build_forward_function(network)
    optimiser = MuonAdamW(network)
    # The checkpoint is keyed by the table's content, so that a run on another table never resumes from it.
    run_digest = hashlib.sha256(config.table_path.read_bytes() + bytes([config.from_shipped])).hexdigest()[:16]
    checkpoint_path, step_count, elapsed_seconds = config.work_directory / f"{run_digest}.pt", 0, 0.0
    if checkpoint_path.exists():
        weights, optimiser_state, step_count, elapsed_seconds = torch.load(checkpoint_path, DEVICE, weights_only=True)
        network.load_state_dict(weights)
        optimiser.load_state(optimiser_state)
    torch.manual_seed(config.seed + step_count)
    first_step, saved_seconds = step_count, elapsed_seconds
    while (progress_fraction := elapsed_seconds / budget_seconds) < 1:
        start_time = time.monotonic()
        if DEVICE.type == "cpu":
            _schedule_batch_normalisation(network, progress_fraction)
        loss = compute_batch_loss(predict_logits)
        schedule = min(progress_fraction / _WARM_UP_FRACTION, (1 - progress_fraction) / _DECAY_FRACTION, 1)
        optimiser.run_step(loss, peak_learning_rate * schedule)
        if step_count > first_step:  # The first step includes compilation, and is not timed.
            elapsed_seconds += time.monotonic() - start_time
        step_count += 1
        if elapsed_seconds >= min(saved_seconds + _CHECKPOINT_SECONDS, budget_seconds):
            config.work_directory.mkdir(parents=True, exist_ok=True)
            torch.save(
                (network.state_dict(), optimiser.get_state(), step_count, elapsed_seconds),
                checkpoint_path.with_suffix(".part"),
            )
            checkpoint_path.with_suffix(".part").replace(checkpoint_path)
            saved_seconds = elapsed_seconds
            config.progress(min(elapsed_seconds / budget_seconds, 1), f"Step {step_count}, loss {loss.item():.3f}")
    return step_count


def _schedule_batch_normalisation(network: nn.Module, progress_fraction: float) -> None:
    """Reduce the momentum, then freeze the running statistics, because those of small batches are noisy."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            layer.momentum = 0.1 if progress_fraction < _NORMALISATION_FREEZE_FRACTION / 2 else 0.015
            layer.train(progress_fraction < _NORMALISATION_FREEZE_FRACTION)


def _build_forward_function(network: nn.Module) -> ForwardFunction:
    """Put `network` in training mode, and return its forward pass in the device's fastest layout and precision."""
    is_3d = any(isinstance(layer, nn.Conv3d) for layer in network.modules())
    layout = torch.channels_last_3d if is_3d else torch.channels_last
    network.train().to(DEVICE, memory_format=layout)  # type: ignore[call-overload]
    on_gpu = DEVICE.type == "cuda"
    torch.backends.cudnn.benchmark = True
    forward = torch.compile(network, dynamic=False) if on_gpu else network
    # Without hardware support, bfloat16 is emulated and far slower than float32.
    use_bfloat16 = torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()

    def predict_logits(batch: Tensor) -> Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=use_bfloat16):
            logits: Tensor = forward(batch.contiguous(memory_format=layout))
        return logits.contiguous().float()

    return predict_logits


def get_batch_size(gpu_batch_size: int) -> int:
    """Return `gpu_batch_size` on a GPU, and a quarter of it on a CPU, where more steps converge faster."""
    return gpu_batch_size if DEVICE.type == "cuda" else max(2, gpu_batch_size // 4)
