"""Building blocks. LayerNorm and never BatchNorm, so that nothing depends on the rest of a batch."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.randn)


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers through `widths`, with LayerNorm and SiLU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.SiLU()]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))


def soft_maximum(a: Tensor, b: Tensor) -> Tensor:
    """log(exp(a) + exp(b)), in a form that is several times faster on a CPU than `torch.logaddexp`."""
    return torch.maximum(a, b) - (a - b).abs().sigmoid().log()


class LineMlp(nn.Module):
    """An MLP that reads one line of a canvas and the `reach` lines to each side, shared among the lines.

    It learns what a line implies wherever the line lies, and has no room to memorise whole canvases.
    """

    def __init__(self, lines: int, inputs: int, hidden: int, outputs: int, reach: int) -> None:
        super().__init__()
        self.lines = lines
        self.reach = reach
        self.layers = mlp((2 * reach + 1) * inputs, hidden, outputs)
        self.position = nn.Parameter(torch.zeros(lines, hidden))

    def forward(self, lines: Tensor) -> Tensor:
        """[n, lines, ...] -> [n, lines, outputs]."""
        first, *rest = self.layers
        flat = lines.flatten(2)
        if self.reach:
            padded = nn.functional.pad(flat, (0, 0, self.reach, self.reach))
            flat = torch.cat([padded[:, shift : shift + self.lines] for shift in range(2 * self.reach + 1)], dim=2)
        hidden = first(flat) + self.position
        for layer in rest:
            hidden = layer(hidden)
        return hidden


class SizeLimit(TorchFunctionMode):
    """Inside, `error` is raised before new tensors hold more than `numbers` in all."""

    def __init__(self, numbers: int, error: Exception) -> None:
        super().__init__()
        self.left = numbers
        self.error = error

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _FACTORIES and args:
            self.left -= math.prod(args if isinstance(args[0], int) else args[0])
            if self.left < 0:
                raise self.error
        return function(*args, **kwargs or {})
