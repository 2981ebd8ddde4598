"""Conversion between torch weights and ONNX files."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

_FLOAT16_SUFFIX = ".half"


def export_onnx(network: nn.Module, example_input: Tensor, path: Path, *, dynamic_shape: bool = False) -> None:
    """Write a network with one input and one output, for any batch size.

    Kernels are stored in 16 bits, which halves the file, and computed in 32. Weights keep
    their torch names and batch normalisation stays unfolded, so `load_onnx_weights` can read them.
    """
    dynamic_axes = {
        axis: f"axis{axis}" for axis in range(example_input.ndim) if axis == 0 or (dynamic_shape and axis > 1)
    }
    exported = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            (example_input,),
            exported,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": dynamic_axes, "output": {0: dynamic_axes[0]}},
            do_constant_folding=False,
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(exported.getvalue())
    for weight in model.graph.initializer:
        if len(weight.dims) > 1 and weight.data_type == onnx.TensorProto.FLOAT:
            name = weight.name
            weight.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), name + _FLOAT16_SUFFIX)
            )
            model.graph.node.insert(
                0, helper.make_node("Cast", [name + _FLOAT16_SUFFIX], [name], to=onnx.TensorProto.FLOAT)
            )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)


def load_onnx_weights(network: nn.Module, path: Path) -> None:
    """Load the weights that `export_onnx` wrote to `path` into a `network` of the same architecture."""
    stored_weights = {
        weight.name.removesuffix(_FLOAT16_SUFFIX): torch.tensor(numpy_helper.to_array(weight))
        for weight in onnx.load(path).graph.initializer
    }
    counters = {name: value for name, value in network.state_dict().items() if name.endswith("num_batches_tracked")}
    network.load_state_dict(counters | stored_weights)
