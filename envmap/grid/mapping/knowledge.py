"""What a belief holds, in memory and in its file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap import storage
from envmap.config import LARGEST_GRID
from envmap.core.devices import upload
from envmap.core.placement import Parts
from envmap.errors import EnvmapError
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import NOTHING_HIDDEN, SeenRecord
from envmap.grid.world.boxes import Box, copy_overlap, reframed
from envmap.grid.world.cells import AGENT, CODES, UNSEEN, to_kinds
from envmap.grid.world.sight import is_view_size

FIRST_BOX = Box.at((-1, -1), (3, 3))  # of a map with no frame, before any view


@dataclass(frozen=True)
class Knowledge:
    """What a batch of beliefs holds. The state and the record have a leading axis of items."""

    state: Parts
    record: SeenRecord
    origin: tuple[int, int] | None = None  # of a map with no given frame: the cell at its corner

    @staticmethod
    def prior(network: MapNetwork, items: int, size: tuple[int, int] | None) -> "Knowledge":
        """What is known before any view. With no size, the map has no frame."""
        learner, _ = network.live_parts()
        width, height = size or FIRST_BOX.size
        record = network.inputs.blank_record(items, (width, height))
        return Knowledge(learner.prior(items, width * height), record, None if size else FIRST_BOX.low)

    @property
    def items(self) -> int:
        return len(self.record.cells)

    @property
    def is_framed(self) -> bool:
        return self.origin is None

    @property
    def frame(self) -> tuple[int, int] | None:
        """The size that bounds its poses, if any does."""
        return self.record.size if self.is_framed else None

    @property
    def box(self) -> Box:
        return Box.at(self.origin or (0, 0), self.record.size)

    @property
    def planes(self) -> list[Any]:
        """The local state and the record's arrays, each as a view [items, x, y, ...]."""
        return [self.state.local.unflatten(1, self.record.size), *vars(self.record).values()]

    @staticmethod
    def joined(parts: Sequence["Knowledge"]) -> "Knowledge":
        """The items of all, in order. They have one box."""
        state = Parts(*map(torch.cat, zip(*(part.state for part in parts), strict=True)))
        arrays = zip(*(vars(part.record).values() for part in parts), strict=True)
        return Knowledge(state, type(parts[0].record)(*map(np.concatenate, arrays)), parts[0].origin)

    def take(self, items: np.ndarray) -> "Knowledge":
        """A copy of these items."""
        index = upload(items, self.state.global_.device)
        return Knowledge(self.state.map(lambda part: part[index]), self.record[items], self.origin)

    def on(self, box: Box) -> "Knowledge":
        """A copy on another box, which is cut or grown. It keeps its frame only if that is the box."""
        local, *arrays = self.planes
        state = Parts(local.new_zeros(self.items, math.prod(box.size), local.shape[3]), self.state.global_.clone())
        copy_overlap(state.local.unflatten(1, box.size), box, local, self.box)
        record = type(self.record)(*(reframed(array, self.box, box) for array in arrays))
        return Knowledge(state, record, self.origin if box == self.box else box.low)

    def holding(self, readings: Readings) -> "Knowledge":
        """Itself, unless it has no frame and must grow to hold these readings."""
        if self.is_framed or not len(readings) or self.box.holds(box := readings.box):
            return self
        return self.on((box | self.box if self.record.visited.any() else box.widened(1)).checked())

    def to_own(self, readings: Readings) -> Readings:
        """The readings, with their poses counted from this map's corner."""
        return readings if self.origin is None else readings.moved(np.negative(self.origin))

    def paste(self, part: "Knowledge") -> None:
        """Write a part that was cut from these beliefs, and has learnt more since, back into them."""
        self.state.global_.copy_(part.state.global_)
        for whole, cut in zip(self.planes, part.planes, strict=True):
            copy_overlap(whole, self.box, cut, part.box)

    def forget(self, items: np.ndarray) -> None:
        """Put these items back to the prior, in place."""
        self.record.forget(items)
        for part in self.state:
            part[upload(items, part.device)] = 0

    def arrays(self) -> dict[str, np.ndarray]:
        """As a belief's file holds them."""
        state = {"local": self.state.local.cpu().numpy(), "global": self.state.global_.cpu().numpy()}
        origin = {} if self.origin is None else {"origin": np.array(self.origin, np.int64)}
        return state | origin | vars(self.record) | {"cells": CODES[self.record.cells]}


def parse_knowledge(arrays: dict[str, np.ndarray], network: MapNetwork, path: Path, keeps_state: bool) -> Knowledge:
    """Knowledge from the `arrays` of the file `path`, which must fit. Another network's state is not kept."""
    origin = arrays.pop("origin", None)
    if not (origin is None or (network.needs_no_frame and origin.shape == (2,) and origin.dtype == np.int64)):
        raise storage.damaged(path, "its origin does not fit the mapper")
    shape = arrays.get("sights", np.empty(0)).shape
    is_a_grid = len(shape) == 4 and all(3 <= side <= LARGEST_GRID for side in shape[1:3])
    if not (is_a_grid and (network.architecture.any_size or shape[1:3] == network.inputs.size)):
        raise storage.damaged(path, "its grid does not fit the mapper")
    like = Knowledge.prior(network, 1, (shape[1], shape[2]))
    expected = {name: ((shape[0], *array.shape[1:]), array.dtype) for name, array in like.arrays().items()}
    if not keeps_state:
        arrays |= {name: np.zeros(*expected[name]) for name in ("local", "global")}
    if {name: (a.shape, a.dtype) for name, a in arrays.items()} != expected:
        raise storage.damaged(path, "its arrays do not fit the mapper")
    if not (np.isfinite(arrays["local"]).all() and np.isfinite(arrays["global"]).all()):
        raise storage.damaged(path, "its numbers are not finite")
    sides = {sight % NOTHING_HIDDEN for sight in np.unique(arrays["sights"]).tolist() if sight}
    takes_any = network.manifest.view_size is None or network.sensor.scan_cell
    if not all(is_view_size(side) and (takes_any or side == network.inputs.window) for side in sides):
        raise storage.damaged(path, "impossible view sizes")

    stood = (arrays["cells"] == CODES[AGENT]).all(axis=-1)
    try:
        cells = to_kinds(np.where(stood[..., None], CODES[UNSEEN], arrays["cells"]))
    except EnvmapError as error:
        raise storage.damaged(path, "unknown cell codes") from error
    cells[stood] = AGENT
    state = Parts(*(torch.from_numpy(arrays[name]).to(network.inputs.device) for name in ("local", "global")))
    record = type(like.record)(**{name: arrays[name] for name in vars(like.record)} | {"cells": cells})
    return Knowledge(state, record, None if origin is None else Box.at(origin, record.size).low)
