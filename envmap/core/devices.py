"""Where torch runs, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from envmap.errors import EnvmapError, require

Device = str | torch.device

_SOURCE = "envmap_source"  # the attribute of an uploaded tensor that holds what it came from
_ADAPTING = ContextVar("adapting", default=False)


def best_device() -> str:
    """What `auto` means."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def resolve_device(name: Device) -> torch.device:
    """Under `torchrun`, the processes of a machine take its GPUs in turn."""
    if name == "auto":
        name = best_device()
    if name == "cuda" and os.environ.get("LOCAL_RANK", "").isdecimal():
        name = f"cuda:{int(os.environ['LOCAL_RANK']) % max(1, torch.cuda.device_count())}"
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


def upload(array: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """To a GPU by way of pinned memory, so that the host need not wait for the copy."""
    tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else array
    if device.type == "cpu":
        return tensor
    sent = tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
    if not tensor.is_floating_point():
        vars(sent)[_SOURCE] = tensor
    return sent


def on_host(indices: torch.Tensor) -> torch.Tensor:
    """On the CPU, for working out shapes. What `upload` sent is still there, so the host need not wait for it."""
    return vars(indices)[_SOURCE] if _SOURCE in vars(indices) else indices.cpu()


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """True from NVIDIA's Ampere on."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def backbone_precision(device: torch.device, on_any_device: bool = False) -> AbstractContextManager[object]:
    """For a backbone alone. Make its output `float()`: sums of precisions need more than bfloat16's 8 bits."""
    rough = (on_any_device or has_fast_bfloat16(device)) and not _ADAPTING.get()
    return torch.autocast(device.type, torch.bfloat16) if rough else nullcontext()


@contextmanager
def adapting_backbones() -> Iterator[None]:
    """For inner steps, which bfloat16 would round away, and through which fused attention has no gradient."""
    token = _ADAPTING.set(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        _ADAPTING.reset(token)


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Sums round differently on other thread counts, so a run that must repeat fixes its own."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


# A forked child has none of its parent's threads, and torch would wait for them for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
