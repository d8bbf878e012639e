"""The ceiling for Crossing worlds: the exact posterior over every layout that stock MiniGrid can draw.

The generator picks some of the even rows and columns as rivers, then a monotone route through the rooms
between them, then one gap in each river where the route crosses it. Every pick is uniform.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations, product
from math import comb, prod
from typing import Any

import numpy as np
from minigrid.envs.crossing import CrossingEnv

from envmap.errors import require
from envmap.grid.data.walk_readings import WalkReadings
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import Maps
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.cells import EMPTY, IS_GOAL, WALL, to_kinds
from envmap.grid.world.paths import reachable_cells
from envmap.grid.world.source import LayoutSource
from envmap.grid.world.splits import layouts_at
from envmap.worlds.minigrid.references.baselines import Reference

LARGEST_SIDE = 11  # 37,128 layouts at most; the next size has millions

Cell = tuple[int, int]


def is_crossing(world: Any) -> bool:
    """Whether it is a stock Crossing world that is small enough to list."""
    return type(world.make()) is CrossingEnv and world.size[0] <= LARGEST_SIDE


@cache
def all_layouts(world: Any) -> tuple[np.ndarray, np.ndarray]:
    """Kinds [layouts, x, y] and their probabilities [layouts]."""
    require(is_crossing(world), f"bayes knows Crossing worlds up to side {LARGEST_SIDE} only. Use occupancy.")
    env = world.make()
    side = world.size[0]
    obstacle = to_kinds(np.array([env.obstacle_type().encode()]))[0]
    example = to_kinds(layouts_at(world, [0])[0].grid)
    bare = np.pad(np.where(IS_GOAL[example], example, EMPTY)[1:-1, 1:-1], 1, constant_values=WALL)

    rivers = list(product(("column", "row"), range(2, side - 2, 2)))
    choices = list(combinations(rivers, min(env.num_crossings, len(rivers))))
    weights: dict[bytes, float] = defaultdict(float)
    for choice in choices:
        columns, rows = ([at for axis, at in choice if axis == wanted] for wanted in ("column", "row"))
        walled = bare.copy()
        walled[columns, 1:-1] = walled[1:-1, rows] = obstacle
        for options in _routes([0, *columns, side - 1], [0, *rows, side - 1]):
            weight = 1 / (len(choices) * comb(len(choice), len(rows)) * prod(map(len, options)))
            for gaps in product(*options):
                grid = walled.copy()
                for gap in gaps:
                    grid[gap] = EMPTY
                weights[grid.tobytes()] += weight
    grids = np.frombuffer(b"".join(weights), np.uint8).reshape(-1, side, side)
    return grids, np.array(list(weights.values()))


def pick_whole_maps(posteriors: Iterable[np.ndarray], grids: np.ndarray, rng: np.random.Generator) -> WholeMaps:
    """Whole maps from each walk's weights over the layouts `grids`. Of equally likely ones, the first wins."""
    picks = [(each.argmax(), np.searchsorted(sums := each.cumsum(), sums[-1] * rng.random())) for each in posteriors]
    return WholeMaps(*grids[np.transpose(picks)])


def _routes(xs: list[int], ys: list[int]) -> Iterator[list[list[Cell]]]:
    """For each route from the first room to the last, the cells that each of its gaps may be in."""
    if len(xs) == len(ys) == 2:
        yield []
    if len(xs) > 2:
        eastward = [(xs[1], y) for y in range(ys[0] + 1, ys[1])]
        yield from ([eastward, *rest] for rest in _routes(xs[1:], ys))
    if len(ys) > 2:
        southward = [(x, ys[1]) for x in range(xs[0] + 1, xs[1])]
        yield from ([southward, *rest] for rest in _routes(xs, ys[1:]))


class Bayes(Reference):
    """Reads nothing from a policy's choices, and takes a query's pose to be uniform over the reachable
    poses outside the support walk."""

    def __init__(self, world: LayoutSource, sensor: Sensor | None = None) -> None:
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
        seen = self.summarise(WalkReadings.read(walks, self.sensor))
        posteriors = (self.weights * self._fits(seen[n : n + 1], self.free)[0] for n in range(len(walks)))
        return pick_whole_maps(posteriors, self.grids, rng)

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
