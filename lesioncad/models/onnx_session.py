"""Runs networks with ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from lesioncad.images.grid import FloatArray

_PREFERRED_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider", "CPUExecutionProvider")


class OnnxNetwork:
    """An ONNX model with one input and one output, both shaped (batch, channels, ...)."""

    def __init__(self, path: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Each batch process limits itself to one thread through OMP_NUM_THREADS; 0 selects all cores.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        # Spin-waiting threads would compete with the NumPy work between two runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        available_providers = onnxruntime.get_available_providers()
        providers = [provider for provider in _PREFERRED_PROVIDERS if provider in available_providers]
        self._session = onnxruntime.InferenceSession(path.read_bytes(), options, providers)

    def __call__(self, batch: FloatArray) -> NDArray[np.float32]:
        (input_name,) = (network_input.name for network_input in self._session.get_inputs())
        output: NDArray[np.float32] = self._session.run(None, {input_name: np.ascontiguousarray(batch, np.float32)})[0]
        return output
