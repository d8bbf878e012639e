"""Mending a whole map in which the goal cannot be reached, by the likeliest changes to its unseen cells."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from envmap.grid.world.cells import EMPTY, GOAL, IS_GOAL
from envmap.grid.world.paths import GIVES_WAY

EXPECTED_GOALS = 0.5  # with fewer, the world is taken to have none
LEAST_CHANCE = 1e-9
STEP = 1e-6  # nats; a graph takes no edge for free


def open_way(
    kinds: np.ndarray, chances: np.ndarray, palette: np.ndarray, seen: np.ndarray, stood: np.ndarray
) -> np.ndarray:
    """`kinds` [x, y] with a way from the cells that were `stood` on to a goal. No `seen` cell changes.

    Opening a cell, or putting the goal in one, costs minus the log of its chance, by `chances` [x, y, palette].
    """
    goal_chances = np.where(seen, IS_GOAL[kinds], chances @ IS_GOAL[palette])
    if goal_chances.sum() < EXPECTED_GOALS or not stood.any():
        return kinds
    passable = chances * GIVES_WAY[palette]
    is_open = (GIVES_WAY[kinds] > 0) | IS_GOAL[kinds]
    opening = np.select([is_open, seen], [STEP, np.inf], STEP + _nats(passable.sum(axis=2)))
    may_move = not (IS_GOAL[kinds] & seen).any()
    placing = np.select([IS_GOAL[kinds], ~seen & may_move], [0, _nats(goal_chances)], np.inf)
    costs, came_from, _ = dijkstra(
        _graph(opening), indices=np.flatnonzero(stood), min_only=True, return_predecessors=True
    )
    totals = costs + placing.ravel()
    if not np.isfinite(totals.min()) or (costs[IS_GOAL[kinds].ravel()] < STEP * kinds.size).any():
        return kinds

    mended = kinds.ravel().copy()
    opened = palette[passable.argmax(axis=2)].ravel()
    cell = end = totals.argmin()
    while (cell := came_from[cell]) >= 0:
        mended[cell] = mended[cell] if is_open.flat[cell] else opened[cell]
    if not IS_GOAL[mended[end]]:
        mended[IS_GOAL[mended]] = EMPTY
        mended[end] = GOAL
    return mended.reshape(kinds.shape)


def _nats(chances: np.ndarray) -> np.ndarray:
    return -np.log(chances.clip(LEAST_CHANCE, 1))


def _graph(entering: np.ndarray) -> csr_array:
    """The graph of the cells [x, y], with an edge to each neighbour that costs what `entering` it does."""
    cells = np.arange(entering.size, dtype=np.int32).reshape(entering.shape)
    first = np.append(cells[:-1], cells[:, :-1])
    second = np.append(cells[1:], cells[:, 1:])
    sources, targets = np.append(first, second), np.append(second, first)
    return csr_array((entering.ravel()[targets], (sources, targets)), (entering.size, entering.size))
