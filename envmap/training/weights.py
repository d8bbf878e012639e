"""A network's weights on disk."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from envmap import storage
from envmap.core.layers import SizeLimit
from envmap.errors import EnvmapError

WEIGHTS = "weights.safetensors"
SPARE_NUMBERS = 2**23

Network = TypeVar("Network", bound=nn.Module)


def to_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """On the CPU, as files hold them."""
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def save_weights(network: nn.Module, folder: Path) -> None:
    storage.write_tensors(folder / WEIGHTS, "weights", to_arrays(network.state_dict()))


def rebuild(build: Callable[[], Network], folder: Path) -> Network:
    """The network that `build` makes, with the folder's weights. It may not grow much larger than they are."""
    arrays, _ = storage.read_tensors(folder / WEIGHTS, "weights")
    most = 2 * sum(array.size for array in arrays.values()) + SPARE_NUMBERS
    with SizeLimit(most, storage.damaged(folder / WEIGHTS, "it does not fit the far larger network of its manifest")):
        network = build()
    fill(network, arrays, folder / WEIGHTS)
    return network.eval()


def fill(network: nn.Module, arrays: Mapping[str, np.ndarray], source: Path) -> None:
    """Load `arrays` as the weights, which must fit exactly. `source` names them for the user."""
    expected = {name: (tuple(t.shape), t.is_floating_point()) for name, t in network.state_dict().items()}
    found = {name: (array.shape, array.dtype.kind == "f") for name, array in arrays.items()}
    if misfits := sorted(expected.items() ^ found.items()):
        raise storage.damaged(source, f"'{misfits[0][0]}' does not fit the network")
    if spoilt := [name for name, array in arrays.items() if np.isnan(array).any()]:
        raise storage.damaged(source, f"'{spoilt[0]}' holds a NaN")
    network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def fingerprint(network: nn.Module) -> str:
    """Equal for equal weights, on any device."""
    digest = hashlib.sha256()
    for _, array in sorted(to_arrays(network.state_dict()).items()):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def check_weights(folder: Path) -> None:
    """Fail unless the finished run in `folder` still has its weights, whole."""
    try:
        storage.read_tensors(folder / WEIGHTS, "weights")
    except EnvmapError as error:
        raise EnvmapError(f"{error} The run had finished, so only --force can train it again.") from error


def inherit(network: nn.Module, earlier: nn.Module) -> float:
    """Copy each of `earlier`'s tensors that `network` has too, by name and shape. Returns the share that is copied."""
    current = network.state_dict()
    shared = {name: tensor for name, tensor in earlier.state_dict().items() if name in current}
    fitting = {name: tensor for name, tensor in shared.items() if tensor.shape == current[name].shape}
    network.load_state_dict(fitting, strict=False)
    return sum(map(torch.numel, fitting.values())) / sum(map(torch.numel, current.values()))
