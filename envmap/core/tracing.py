"""Running a small network without Python between its operations, which is most of its cost."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class _Bound(nn.Module):
    def __init__(self, function: Callable[..., Any], owner: nn.Module) -> None:
        super().__init__()
        self.function, self.owner = function, owner

    def forward(self, *tensors: Tensor) -> Any:
        return self.function(*tensors)


def traced(function: Callable[..., Any], owner: nn.Module, *example: Tensor) -> Callable[..., Any]:
    """`function`, recorded once with the present weights of `owner`; or as it is, if it cannot be recorded.

    TorchScript does this in milliseconds and needs no compiler, where torch.compile takes many seconds.
    """
    try:
        with warnings.catch_warnings(), torch.inference_mode(False), torch.no_grad():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", torch.jit.TracerWarning)  # the record would hold for the example only
            inputs = tuple(tensor.clone() for tensor in example)
            recording = torch.jit.freeze(torch.jit.trace(_Bound(function, owner).eval(), inputs, check_trace=False))
    except Exception:  # whatever the cause, the function itself gives the same answer, or its own error
        return function

    def run(*tensors: Tensor) -> Any:
        with torch.jit.optimized_execution(False):  # the optimiser would pause to compile on each new shape
            return recording.forward(*tensors)

    return run
