"""Running a small network in ONNX Runtime, since torch's overhead per operation is most of its cost."""

import io
import os
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

OPSET = 17

ArrayFunction = Callable[..., Sequence[np.ndarray]]


class _Bound(nn.Module):
    def __init__(self, function: Callable[..., Sequence[Tensor]], owner: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.owner = owner

    def forward(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self.function(*tensors)


def exported(
    function: Callable[..., Sequence[Tensor]], owner: nn.Module, example: Sequence[np.ndarray], ragged: Collection[int]
) -> ArrayFunction | None:
    """`function` on arrays, with the present weights of `owner`; None if it cannot be exported.

    Arguments keep the shapes of `example`, but those numbered in `ragged` may change their one shared length.
    """
    names = [f"argument{number}" for number in range(len(example))]
    try:
        session = _session(_graph(_Bound(function, owner).eval(), names, example, ragged))
    except Exception:  # whatever the cause, the function itself gives the same answer, or its own error
        return None
    used = [(given.name, names.index(given.name)) for given in session.get_inputs()]
    outputs = [output.name for output in session.get_outputs()]
    return lambda *arrays: session.run(outputs, {name: arrays[number] for name, number in used})


def _graph(module: nn.Module, names: list[str], example: Sequence[np.ndarray], ragged: Collection[int]) -> bytes:
    graph: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.inference_mode(False), torch.no_grad():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", torch.jit.TracerWarning)  # the graph would hold for the example only
        torch._C._jit_set_onnx_log_enabled(False)  # noqa: SLF001  # a failure would print the whole graph
        lengths = {names[number]: {0: "length"} for number in ragged}
        tensors = tuple(torch.tensor(array) for array in example)
        # The tracing exporter, since the newer one takes many seconds.
        torch.onnx.export(
            module, tensors, graph, input_names=names, dynamic_axes=lengths, opset_version=OPSET, dynamo=False
        )
    return graph.getvalue()


def _session(graph: bytes) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import; it would report to its maker
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
