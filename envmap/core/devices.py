"""Choosing where torch runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from envmap.errors import EnvmapError, require


def resolve_device(name: str | torch.device) -> torch.device:
    """`auto` is CUDA where there is one, else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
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


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Sums round differently on other thread counts, so a run that must repeat fixes its own."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
