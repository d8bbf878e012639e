"""A belief, and its file."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from envmap import storage
from envmap.core.placement import Parts
from envmap.errors import EnvmapError, require
from envmap.grid.sensors.record import NOTHING_HIDDEN, SeenRecord
from envmap.grid.world.cells import AGENT, CODES, UNSEEN, kinds_of
from envmap.grid.world.worlds import is_view_size


@dataclass(frozen=True, eq=False, repr=False)
class Belief:
    """What a mapper knows of one world, or of a batch of them. A value: nothing changes it.

    Make one with `Mapper.prior`. Its fields are private.
    """

    _state: Parts  # always with a leading axis of items
    _record: SeenRecord
    _batched: bool
    _mapper: str  # the fingerprint of the weights that made it

    def __len__(self) -> int:
        if not self._batched:
            raise TypeError("A single belief has no length. Use prior(batch=n) for a batch.")
        return len(self._record.cells)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> "Belief":
        return replace(self._take(np.array([range(len(self))[operator.index(index)]])), _batched=False)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Belief):
            return NotImplemented
        same_arrays = map(np.array_equal, self._arrays().values(), other._arrays().values())
        return (self._batched, self._mapper) == (other._batched, other._mapper) and all(same_arrays)

    def __repr__(self) -> str:
        items, width, height = self._record.cells.shape
        batch = f"batch={items}, " if self._batched else ""
        return f"Belief({batch}size=({width}, {height}), poses={self._record.visited.sum()})"

    def save(self, path: storage.PathLike) -> None:
        """Write one safetensors file, which `Mapper.load_belief` reads."""
        storage.write_tensors(Path(path), "belief", self._arrays(), batched=self._batched, mapper=self._mapper)

    def _take(self, items: np.ndarray) -> "Belief":
        index = torch.from_numpy(items).to(self._state.global_.device)
        return replace(self, _state=self._state.map(lambda part: part[index]), _record=self._record[items])

    def _arrays(self) -> dict[str, np.ndarray]:
        local, global_ = (part.cpu().numpy() for part in self._state)
        record = self._record
        return {"local": local, "global": global_, "cells": CODES[record.cells], "sights": record.sights}


def read_belief(path: Path, mapper: str, prior: Callable[[tuple[int, int]], Belief], view_size: int | None) -> Belief:
    """The belief in `path`, which must come from the mapper with this fingerprint, `prior(size)` and view size."""
    arrays, header = storage.read_tensors(path, "belief")
    require(header.get("mapper") == mapper, f"{path} was made by another mapper. Open it with that one.")
    batched, shape = header.get("batched") is True, arrays.get("sights", np.empty(0)).shape
    try:
        items, like = shape[:1], prior((shape[1], shape[2]))
    except (IndexError, EnvmapError) as error:
        raise storage.damaged(path, "its grid does not fit the mapper") from error
    expected = {name: ((*items, *array.shape[1:]), array.dtype) for name, array in like._arrays().items()}
    if {name: (a.shape, a.dtype) for name, a in arrays.items()} != expected or not (batched or items == (1,)):
        raise storage.damaged(path, "its arrays do not fit the mapper")
    if not (np.isfinite(arrays["local"]).all() and np.isfinite(arrays["global"]).all()):
        raise storage.damaged(path, "its numbers are not finite")
    sides = {sight % NOTHING_HIDDEN for sight in np.unique(arrays["sights"]).tolist() if sight}
    if not all(is_view_size(side) and view_size in (None, side) for side in sides):
        raise storage.damaged(path, "impossible view sizes")

    stood = (arrays["cells"] == CODES[AGENT]).all(axis=-1)
    try:
        cells = kinds_of(np.where(stood[..., None], CODES[UNSEEN], arrays["cells"]))
    except EnvmapError as error:
        raise storage.damaged(path, "unknown cell codes") from error
    cells[stood] = AGENT
    state = Parts(*(torch.from_numpy(arrays[name]).to(like._state.global_.device) for name in ("local", "global")))
    return Belief(state, SeenRecord(cells, arrays["sights"]), batched, mapper)
