"""Every layout of a Crossing world, with the probability that stock MiniGrid draws it.

The generator picks some of the even rows and columns as rivers, then a monotone route through the rooms
between them, then one gap in each river where the route crosses it. Every pick is uniform.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations, product
from math import comb, prod

import numpy as np
from minigrid.envs.crossing import CrossingEnv

from envmap.errors import require
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.world.cells import EMPTY, IS_GOAL, WALL, kinds_of
from envmap.grid.world.splits import layouts_at
from envmap.grid.world.worlds import World

LARGEST_SIDE = 11  # 37,128 layouts at most; the next size has millions

Cell = tuple[int, int]


def is_crossing(world: World) -> bool:
    """Whether it is a stock Crossing world that is small enough to list."""
    return type(world.make()) is CrossingEnv and world.size[0] <= LARGEST_SIDE


@cache
def all_layouts(world: World) -> tuple[np.ndarray, np.ndarray]:
    """Kinds [layouts, x, y] and their probabilities [layouts]."""
    require(is_crossing(world), f"bayes knows Crossing worlds up to side {LARGEST_SIDE} only. Use occupancy.")
    env = world.make()
    side = world.size[0]
    obstacle = kinds_of(np.array([env.obstacle_type().encode()]))[0]
    example = kinds_of(layouts_at(world, [0])[0].grid)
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


def whole_maps_of(posteriors: Iterable[np.ndarray], grids: np.ndarray, rng: np.random.Generator) -> WholeMaps:
    """From each walk's weights over the layouts `grids`. Of equally likely layouts, the first is the likeliest."""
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
