"""The ceiling for Crossing worlds: the exact posterior over every layout that the generator can make."""

from collections.abc import Sequence

import numpy as np

from envmap.grid.data.sensing import WalkReadings
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import Maps
from envmap.grid.evaluation.references.base import Reference
from envmap.grid.evaluation.references.crossing import all_layouts, whole_maps_of
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.cells import EMPTY, IS_GOAL
from envmap.grid.world.paths import reachable_cells
from envmap.grid.world.splits import layouts_at
from envmap.grid.world.worlds import World


class Bayes(Reference):
    """Reads nothing from a policy's choices, and takes a query's pose to be uniform over the reachable
    poses outside the support walk."""

    def __init__(self, world: World, sensor: Sensor | None = None) -> None:
        super().__init__(world, sensor)
        self.grids, self.weights = all_layouts(world)
        starts = np.tile(layouts_at(world, [0])[0].start, (len(self.grids), 1))
        self.reachable = reachable_cells(self.grids, starts).reshape(len(self.grids), -1)
        self.kinds = np.unique(self.grids)
        # Border and goal never vary, so one bit a cell tells layouts apart.
        self.varies = (self.grids != self.grids[0]).any(axis=0)
        self.free = _bits((self.grids == EMPTY) & self.varies)

    def draw(self, walks: SeenRecord) -> Maps:
        # Short walks often saw the same things, and those are the costly ones.
        distinct, first, which = np.unique(walks.cells, axis=0, return_index=True, return_inverse=True)
        shares = np.empty((len(distinct), len(self.kinds), *distinct.shape[1:]))
        for n, walk in enumerate(first):
            possible = np.flatnonzero(self._fits(walks[walk : walk + 1], self.free)[0])
            posterior = self.weights[possible] / self.weights[possible].sum()
            grids = self.grids[possible]
            shares[n] = [np.tensordot(posterior, grids == kind, axes=1) for kind in self.kinds]
        return Maps(self.kinds[shares.argmax(axis=1)][which.ravel()], shares.max(axis=1)[which.ravel()])

    def whole_maps(self, walks: Sequence[Walk], rng: np.random.Generator) -> WholeMaps:
        seen = self.summarise(WalkReadings.of(walks, self.sensor))
        posteriors = (self.weights * self._fits(seen[n : n + 1], self.free)[0] for n in range(len(walks)))
        return whole_maps_of(posteriors, self.grids, rng)

    def score(self, walks: SeenRecord, queries: SeenRecord) -> np.ndarray:
        pose = queries.visited.reshape(len(queries.cells), -1).argmax(axis=1)
        likelihoods = np.empty((len(pose), len(walks.cells)))
        for way, fits in enumerate(self._fits(walks, self.free)):
            possible = np.flatnonzero(fits)
            visited = walks.visited[way]
            reachable = self.reachable[possible]
            poses_left = 4 * reachable.sum(axis=1) - visited[~IS_GOAL[self.grids[0]]].sum()
            chance = self.weights[possible] / self.weights[possible].sum() / np.maximum(poses_left, 1)
            shows = self._fits(queries, self.free[:, possible]) & reachable[:, pose // 4].T
            likelihoods[:, way] = (shows @ chance) * ~visited.ravel()[pose]
        return likelihoods

    def _fits(self, records: SeenRecord, free: np.ndarray) -> np.ndarray:
        """[records, layouts]: whether each of the layouts `free` agrees with every cell seen."""
        seen = _bits(records.seen & self.varies)
        seen_free = _bits(records.last_seen == EMPTY)
        return ~((free[:, None] ^ seen_free[..., None]) & seen[..., None]).any(axis=0)


def _bits(masks: np.ndarray) -> np.ndarray:
    """bool [n, x, y] -> uint64 [words, n]."""
    flat = masks.reshape(len(masks), -1)
    padded = np.pad(flat, ((0, 0), (0, -flat.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1).view(np.uint64).T)
