"""A policy's input: what is known of the cells around the agent, as float32 numbers from 0 to 1."""

import numpy as np

from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.cells import (
    AGENT,
    CODES,
    IS_DOOR,
    IS_GOAL,
    IS_KEY,
    IS_LAVA,
    IS_LOCKED,
    PORTABLE,
    SAFE,
    UNSEEN,
    WALKABLE,
    to_kinds,
)
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import Window

# By kind. An unseen cell is all zeros.
_OBSTACLE = ~WALKABLE & ~np.isin(np.arange(len(CODES)), (UNSEEN, AGENT))
_TERRAIN = np.column_stack([SAFE, _OBSTACLE, IS_GOAL, IS_LAVA]).astype(np.float32)
_CARGO = np.column_stack([IS_KEY, PORTABLE & ~IS_KEY]).astype(np.float32)
_WITH_OBJECTS = np.column_stack([_TERRAIN, _CARGO, IS_DOOR & ~SAFE, IS_LOCKED])
_HEADINGS = np.eye(4, dtype=np.float32)
_NO_VISITS = np.zeros((0, 0, 0, 0), np.int32)


def kind_features(objects: bool) -> np.ndarray:
    """[kind, features]."""
    return _WITH_OBJECTS if objects else _TERRAIN


def agent_count(objects: bool) -> int:
    """How many numbers `with_agent` adds."""
    return _CARGO.shape[1] * objects + 2 + len(_HEADINGS)


def view_cells(views: np.ndarray, objects: bool) -> np.ndarray:
    """Views [n, side, side, 3] -> [n, side * side * features]."""
    return kind_features(objects).take(to_kinds(views), axis=0).reshape(len(views), -1)


def expectations(table: np.ndarray, maps: DecodedMaps, known: SeenRecord) -> np.ndarray:
    """[items, cells, c]: each cell's expected row of `table` [kind, c]. Seen cells are as last seen."""
    return _expectations(table, maps.probabilities, maps.palette, known.last_seen.reshape(len(known.cells), -1))


def belief_cells(maps: DecodedMaps, known: SeenRecord, objects: bool) -> tuple[np.ndarray, np.ndarray]:
    """The `rows` and `table` of `window`: a cell's expected features, whether it was seen, and its bits up to 1."""
    table = expectations(np.pad(kind_features(objects), ((0, 0), (0, 2))), maps, known)
    table = table.reshape(known.cells.size, -1)
    table[:, -2] = known.seen.ravel()
    table[:, -1] = np.minimum(maps.entropy.ravel() / np.log(2), 1)
    return np.arange(len(table)).reshape(known.cells.shape), table


def window(
    rows: np.ndarray, table: np.ndarray, poses: np.ndarray, side: int, visits: np.ndarray | None = None
) -> np.ndarray:
    """[n, side * side * c]: a square that is centred on the agent and turns with it; zeros outside the grid.

    A cell's features are its row [n, x, y] of `table`. With `visits` [n, x, y, direction], 1 / (1 + N) for each of a
    free cell's four poses follows.
    """
    return _window(rows, table, poses, Window.around(side).offsets, _NO_VISITS if visits is None else visits)


def with_agent(
    cells: np.ndarray, held: np.ndarray, poses: np.ndarray, size: tuple[int, int], objects: bool
) -> np.ndarray:
    """`cells` [n, features], then what each agent carries if there are `objects`, then its pose."""
    cargo = [_CARGO[held]] if objects else []
    return np.concatenate([cells, *cargo, poses[:, :2] / size, _HEADINGS[poses[:, 2]]], axis=1, dtype=np.float32)


@compiled
def _expectations(table: np.ndarray, probabilities: np.ndarray, palette: np.ndarray, known: np.ndarray) -> np.ndarray:
    items, cells = known.shape
    columns = table.shape[1]
    out = np.empty((items, cells, columns), np.float32)
    for n in range(items):
        for cell in range(cells):
            for c in range(columns):
                expected = table[known[n, cell], c]
                if known[n, cell] == UNSEEN:
                    expected = 0
                    for k in range(len(palette)):
                        expected += probabilities[n, k, cell] * table[palette[k], c]
                out[n, cell, c] = min(expected, 1)  # rounding may pass it
    return out


@compiled
def _window(
    rows: np.ndarray, table: np.ndarray, poses: np.ndarray, steps: np.ndarray, visits: np.ndarray
) -> np.ndarray:
    count, width, height = rows.shape
    side = steps.shape[1]
    plain = table.shape[1]
    turns = visits.shape[3]
    out = np.zeros((count, side, side, plain + turns), np.float32)
    for n in range(count):
        direction = poses[n, 2]
        for i in range(side):
            for j in range(side):
                x = poses[n, 0] + steps[direction, i, j, 0]
                y = poses[n, 1] + steps[direction, i, j, 1]
                if 0 <= x < width and 0 <= y < height:
                    for k in range(plain):
                        out[n, i, j, k] = table[rows[n, x, y], k]
                    for turn in range(turns):
                        out[n, i, j, plain + turn] = out[n, i, j, 0] / (1 + visits[n, x, y, (direction + turn) % 4])
    return out.reshape(count, -1)
