"""A belief, and its file."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from envmap import storage
from envmap.arguments import checked
from envmap.core.placement import Parts
from envmap.errors import EnvmapError, require
from envmap.grid.mapping.fusion import Knowledge
from envmap.grid.sensors.record import NOTHING_HIDDEN
from envmap.grid.world.cells import AGENT, CODES, UNSEEN, kinds_of
from envmap.grid.world.envs import is_view_size


class BeliefContents(NamedTuple):
    """What envmap's own code may read of a belief; see `contents_of`."""

    known: Knowledge
    batched: bool
    mapper: str  # the fingerprint of the weights that made it

    def arrays(self) -> dict[str, np.ndarray]:
        """As the file holds them."""
        state, record = self.known
        return {
            "local": state.local.cpu().numpy(),
            "global": state.global_.cpu().numpy(),
            **vars(record),
            "cells": CODES[record.cells],
        }


@dataclass(frozen=True, eq=False, repr=False)
class Belief:
    """What a mapper knows of one world, or of a batch of them. A value: nothing changes it.

    Make one with `Mapper.prior`.
    """

    _contents: BeliefContents

    def __len__(self) -> int:
        if not self._contents.batched:
            raise TypeError("A single belief has no length. Use prior(batch=n) for a batch.")
        return self._contents.known.items

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> "Belief":
        item = range(len(self))[operator.index(index)]
        return Belief(self._contents._replace(known=self._contents.known.take(np.array([item])), batched=False))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Belief):
            return NotImplemented
        ours, theirs = self._contents, other._contents
        same_arrays = map(np.array_equal, ours.arrays().values(), theirs.arrays().values())
        return ours.batched == theirs.batched and ours.mapper == theirs.mapper and all(same_arrays)

    def __repr__(self) -> str:
        record = self._contents.known.record
        batch = f"batch={len(self)}, " if self._contents.batched else ""
        return f"Belief({batch}size={record.size}, poses={record.visited.sum()})"

    @checked
    def save(self, path: storage.PathLike) -> None:
        """Write one safetensors file, which `Mapper.load_belief` reads."""
        contents = self._contents
        storage.write_tensors(Path(path), "belief", contents.arrays(), batched=contents.batched, mapper=contents.mapper)


def contents_of(belief: Belief) -> BeliefContents:
    """A function and not a property, so that it is no part of the public class."""
    return belief._contents  # noqa: SLF001


def read_belief(
    path: Path, mapper: str, replaced: list[str], prior: Callable[[tuple[int, int]], Belief], window: int | None
) -> BeliefContents:
    """It must come from the `mapper` with this fingerprint, `prior(size)` and side of window, or one it `replaced`."""
    arrays, header = storage.read_tensors(path, "belief")
    maker = str(header.get("mapper"))
    require(maker in (mapper, *replaced), f"{path} was made by another mapper. Open it with that one.")
    batched = header.get("batched") is True
    shape = arrays.get("sights", np.empty(0)).shape
    try:
        like = contents_of(prior((shape[1], shape[2])))
    except (IndexError, EnvmapError) as error:
        raise storage.damaged(path, "its grid does not fit the mapper") from error
    expected = {name: ((shape[0], *array.shape[1:]), array.dtype) for name, array in like.arrays().items()}
    if maker != mapper:  # its state means nothing to this one
        arrays |= {name: np.zeros(*expected[name]) for name in ("local", "global")}
    if {name: (a.shape, a.dtype) for name, a in arrays.items()} != expected or not (batched or shape[0] == 1):
        raise storage.damaged(path, "its arrays do not fit the mapper")
    if not (np.isfinite(arrays["local"]).all() and np.isfinite(arrays["global"]).all()):
        raise storage.damaged(path, "its numbers are not finite")
    sides = {sight % NOTHING_HIDDEN for sight in np.unique(arrays["sights"]).tolist() if sight}
    if not all(is_view_size(side) and window in (None, side) for side in sides):
        raise storage.damaged(path, "impossible view sizes")

    stood = (arrays["cells"] == CODES[AGENT]).all(axis=-1)
    try:
        cells = kinds_of(np.where(stood[..., None], CODES[UNSEEN], arrays["cells"]))
    except EnvmapError as error:
        raise storage.damaged(path, "unknown cell codes") from error
    cells[stood] = AGENT
    device = like.known.state.global_.device
    state = Parts(*(torch.from_numpy(arrays[name]).to(device) for name in ("local", "global")))
    record = type(like.known.record)(**{name: arrays[name] for name in vars(like.known.record)} | {"cells": cells})
    return BeliefContents(Knowledge(state, record), batched, maker)
