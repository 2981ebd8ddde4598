"""Muon for the hidden convolution kernels and AdamW for the rest, which converges faster than AdamW alone."""

from typing import Any

import torch
from torch import Tensor, nn

_MIN_HIDDEN_CHANNELS = 8


class MuonAdamW:
    def __init__(self, network: nn.Module) -> None:
        """The network must be on its device and in a channels-last layout."""
        self._network = network
        self._kernels = [parameter for parameter in network.parameters() if _is_hidden_kernel(parameter)]
        # Muon takes matrices only. These are views of the kernels.
        self._matrices = [_view_as_matrix(kernel.detach()) for kernel in self._kernels]
        other_parameters = [parameter for parameter in network.parameters() if not _is_hidden_kernel(parameter)]
        self._optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(other_parameters, weight_decay=0)]
        if self._matrices:
            muon = torch.optim.Muon(self._matrices, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
            self._optimisers.insert(0, muon)

    def run_step(self, loss: Tensor, learning_rate: float) -> None:
        self._network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        # Raise on a non-finite gradient: NaN weights would be saved as a model that detects nothing.
        nn.utils.clip_grad_norm_(self._network.parameters(), 2.0, error_if_nonfinite=True)
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _view_as_matrix(kernel.grad)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()

    def get_state(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def load_state(self, state: list[dict[str, Any]]) -> None:
        for optimiser, optimiser_state in zip(self._optimisers, state, strict=True):
            optimiser.load_state_dict(optimiser_state)


def _is_hidden_kernel(weight: Tensor) -> bool:
    return weight.ndim > 2 and min(weight.shape[:2]) >= _MIN_HIDDEN_CHANNELS


def _view_as_matrix(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).view(len(kernel), -1)
