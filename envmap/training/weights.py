"""A network's weights on disk."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import nn

from envmap import storage

WEIGHTS = "weights.safetensors"


def arrays_of(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def save_weights(network: nn.Module, folder: Path) -> None:
    storage.write_tensors(folder / WEIGHTS, "weights", arrays_of(network.state_dict()))


def load_weights(network: nn.Module, folder: Path) -> None:
    fill(network, storage.read_tensors(folder / WEIGHTS, "weights")[0], folder / WEIGHTS)


def fill(network: nn.Module, arrays: Mapping[str, np.ndarray], source: Path) -> None:
    expected = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    found = {name: array.shape for name, array in arrays.items()}
    if misfits := sorted(expected.items() ^ found.items()):
        raise storage.damaged(source, f"'{misfits[0][0]}' does not fit the network")
    network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def fingerprint(network: nn.Module) -> str:
    """Equal for equal weights, on any device."""
    digest = hashlib.sha256()
    for _, array in sorted(arrays_of(network.state_dict()).items()):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]
