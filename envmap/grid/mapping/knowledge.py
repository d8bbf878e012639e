"""What a belief holds, in memory and in its file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from envmap import storage
from envmap.config import LARGEST_GRID
from envmap.core.devices import upload
from envmap.core.placement import Parts
from envmap.errors import EnvmapError
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.record import NOTHING_HIDDEN, SeenRecord
from envmap.grid.world.cells import AGENT, CODES, UNSEEN, to_kinds
from envmap.grid.world.sight import is_view_size


class Knowledge(NamedTuple):
    """What a batch of beliefs holds. Both have a leading axis of items."""

    state: Parts
    record: SeenRecord

    @staticmethod
    def prior(network: MapNetwork, items: int, size: tuple[int, int]) -> "Knowledge":
        """What is known before any view."""
        learner, _ = network.live_parts()
        return Knowledge(learner.prior(items, size[0] * size[1]), network.inputs.blank_record(items, size))

    @property
    def items(self) -> int:
        return len(self.record.cells)

    @staticmethod
    def joined(parts: Sequence["Knowledge"]) -> "Knowledge":
        """The items of all, in order."""
        states, records = zip(*parts, strict=True)
        arrays = zip(*(vars(record).values() for record in records), strict=True)
        return Knowledge(
            Parts(*map(torch.cat, zip(*states, strict=True))), type(records[0])(*map(np.concatenate, arrays))
        )

    def take(self, items: np.ndarray) -> "Knowledge":
        """A copy of these items."""
        index = upload(items, self.state.global_.device)
        return Knowledge(self.state.map(lambda part: part[index]), self.record[items])

    def grown(self, size: Sequence[int] | np.ndarray) -> "Knowledge":
        """The beliefs on a grid of at least this size, whose new cells lie to the right and below."""
        width, height = np.subtract(size, self.record.size).clip(min=0).tolist()
        local = torch.nn.functional.pad(self.state.local.unflatten(1, self.record.size), (0, 0, 0, height, 0, width))
        margins = [(0, 0), (0, width), (0, height)]
        arrays = (np.pad(array, margins + [(0, 0)] * (array.ndim - 3)) for array in vars(self.record).values())
        return Knowledge(self.state._replace(local=local.flatten(1, 2)), type(self.record)(*arrays))

    def forget(self, items: np.ndarray) -> None:
        """Put these items back to the prior, in place."""
        self.record.forget(items)
        for part in self.state:
            part[upload(items, part.device)] = 0

    def arrays(self) -> dict[str, np.ndarray]:
        """As a belief's file holds them."""
        state = {"local": self.state.local.cpu().numpy(), "global": self.state.global_.cpu().numpy()}
        return state | vars(self.record) | {"cells": CODES[self.record.cells]}


def parse_knowledge(arrays: dict[str, np.ndarray], network: MapNetwork, path: Path, keeps_state: bool) -> Knowledge:
    """Knowledge from the `arrays` of the file `path`, which must fit. Another network's state is not kept."""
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
    return Knowledge(state, record)
