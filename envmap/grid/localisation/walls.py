"""How walls stop an agent whose poses are free."""

import math
from typing import NamedTuple

import numpy as np

from envmap.grid.world.jit import compiled


class Walls(NamedTuple):
    """Some cells of a map that are in the way. So is all beyond them."""

    blocked: np.ndarray  # bool [x, y]
    origin: tuple[int, int]
    clearance: float  # that an agent keeps from them, in cells

    def slide(self, places: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Where `moves` take `places`, both [n, 2]. Along each axis, they stop short of a wall."""
        return _slide_all(places - self.origin, moves, self.blocked, self.clearance) + self.origin


@compiled
def _slide_all(places: np.ndarray, moves: np.ndarray, blocked: np.ndarray, clearance: float) -> np.ndarray:
    for place, move in zip(places, moves):  # noqa: B905
        parts = 1 + int(2 * np.abs(move).max())  # so that none jumps a wall
        for _ in range(parts):
            place[0] = _slide(place[0], place[1], move[0] / parts, blocked, clearance)
            place[1] = _slide(place[1], place[0], move[1] / parts, blocked.T, clearance)
    return places


@compiled
def _slide(along: float, across: float, move: float, blocked: np.ndarray, clearance: float) -> float:
    """A place along the first axis, after a move of under half a cell."""
    cell, row = math.floor(along), math.floor(across)
    ahead = cell + (1 if move > 0 else -1)
    if 0 <= ahead < blocked.shape[0] and 0 <= row < blocked.shape[1] and not blocked[ahead, row]:
        return along + move
    gap = clearance + 1e-3
    return min(along + move, max(cell + 1 - gap, along)) if move > 0 else max(along + move, min(cell + gap, along))
