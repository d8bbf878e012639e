"""Where torch runs, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import numpy as np
import torch

from envmap.errors import EnvmapError, require

Device = str | torch.device


def resolve_device(name: Device) -> torch.device:
    """`auto` is CUDA where there is one, else the CPU. Under `torchrun`, each process of a machine takes its own."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    unknown = f"Unknown device '{name}'. Use auto, cpu, cuda or mps."
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise EnvmapError(unknown) from error
    require(device.type in ("cpu", "cuda", "mps"), unknown)
    if device.type != "cpu":
        count = torch.cuda.device_count() if device.type == "cuda" else int(torch.backends.mps.is_available())
        require((device.index or 0) < count, f"This machine has no '{name}' device. Use cpu or auto.")
    return device


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """To a GPU by way of pinned memory, so that the host need not wait for the copy."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """True from NVIDIA's Ampere on."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def backbone_precision(device: torch.device) -> AbstractContextManager[object]:
    """For a backbone alone. Make its output `float()`: sums of precisions need more than bfloat16's 8 bits."""
    return torch.autocast(device.type, torch.bfloat16) if has_fast_bfloat16(device) else nullcontext()


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Sums round differently on other thread counts, so a run that must repeat fixes its own."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
