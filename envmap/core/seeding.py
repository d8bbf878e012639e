"""Random streams named by what they are for, which leave the user's global generators alone."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def rng_for(*key: int | str) -> np.random.Generator:
    """A generator that depends on `key` only, such as (seed, "tasks", step)."""
    return np.random.default_rng([zlib.crc32(k.encode()) if isinstance(k, str) else int(k) for k in key])


def seed_generators(device: torch.device, *key: int | str) -> None:
    """Seed the global generators of Python, numpy and torch. Call it inside `borrowed_generators`."""
    seed = int(rng_for(*key).integers(2**63))
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)  # far cheaper than seeding every backend
    else:
        torch.manual_seed(seed)


@contextmanager
def borrowed_generators(accelerators: bool = False) -> Iterator[None]:
    """Put the global generators of Python, numpy and torch back as they were.

    Reading a GPU's generator starts that GPU, so ask for `accelerators` only if the block may seed them.
    """
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    backend = "mps" if torch.backends.mps.is_available() else "cuda"
    devices = range(1 if backend == "mps" else torch.cuda.device_count()) if accelerators else ()
    try:
        with torch.random.fork_rng(devices=devices, device_type=backend):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def seeded_generators(*key: int | str) -> Iterator[None]:
    """Inside, the CPU's global generators depend on `key` alone."""
    with borrowed_generators():
        seed_generators(torch.device("cpu"), *key)
        yield
