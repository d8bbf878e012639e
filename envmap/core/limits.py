"""A network's sizes may come from a file, so building one must not allocate without bound."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.randn)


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
