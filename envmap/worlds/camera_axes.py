"""Catching a camera's mixed-up axes. Its agent mostly moves the way that it looks, and never stands in a wall."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from envmap.grid.data.walks import Walk
from envmap.grid.world.cells import CODES, to_kinds

CLEARLY_FORWARD = 0.4  # by which another reading of the headings must raise the mean cosine between gaze and move
COMMON = 0.05  # of the cells, from which a class tells something by being avoided
AVOIDED = 0.02  # the share of the poses in a class over its share of the cells, under which it is an obstacle
ENTERED = 0.15  # and over which it is none
UNITS = {"": 1, "in degrees": np.pi / 180, "in quarter turns": np.pi / 2}
SENSES = {"": 1, "negated": -1}
ZEROS = {"": 0, "measured from north": -np.pi / 2, "measured from south": np.pi / 2, "measured from west": np.pi}

Change = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a layout [x, y] and places [n, 2] to those that may have been meant."""

CHANGES: dict[str, Change] = {
    "the layout were transposed (it is [x, y])": lambda grid, places: (grid.T, places),
    "the layout were flipped top to bottom (y runs down)": lambda grid, places: (grid[:, ::-1], places),
    "the layout were flipped left to right": lambda grid, places: (grid[::-1], places),
    "the layout were transposed, and flipped top to bottom": lambda grid, places: (grid.T[:, ::-1], places),
    "the layout were transposed, and flipped left to right": lambda grid, places: (grid.T[::-1], places),
    "the layout were turned half round": lambda grid, places: (grid[::-1, ::-1], places),
    "positions were doubled (they are in cells)": lambda grid, places: (grid, 2 * places),
    "positions were halved (they are in cells)": lambda grid, places: (grid, places / 2),
    "0.5 were added to positions (cell i spans i to i + 1)": lambda grid, places: (grid, places + 0.5),
    "1 were added to positions": lambda grid, places: (grid, places + 1),
    "1 were taken from positions": lambda grid, places: (grid, places - 1),
}


def find_heading_fault(walks: Sequence[Walk]) -> str | None:
    headings = np.concatenate([walk.sensor_poses[:-1, 2] for walk in walks])
    moves = np.concatenate([np.diff(walk.sensor_poses[:, :2], axis=0) for walk in walks]) @ (1, 1j)

    def forward(unit: str, sense: str, zero: str) -> float:
        gazes = np.exp(1j * (UNITS[unit] * SENSES[sense] * headings + ZEROS[zero]))
        return float((moves / gazes).real.sum() / (np.abs(moves).sum() + 1e-9))

    best = max(product(UNITS, SENSES, ZEROS), key=lambda choice: forward(*choice))
    if forward(*best) <= max(forward("", "", ""), 0) + CLEARLY_FORWARD:
        return None
    swapped = ", or else x and y are swapped" * (best[1:] == ("negated", "measured from south"))
    return (
        f"the agent does not move the way that it looks. Its headings seem to be {' and '.join(filter(None, best))}"
        f"{swapped}. Give radians from +x towards +y, with y running down"
    )


def find_place_fault(walks: Sequence[Walk]) -> str | None:
    if _least_entered(walks, lambda grid, places: (grid, places)) < ENTERED:
        return None
    fault = min(CHANGES, key=lambda words: _least_entered(walks, CHANGES[words]))
    return (
        f"the agent stands in walls, but would not if {fault}"
        if _least_entered(walks, CHANGES[fault]) < AVOIDED
        else None
    )


def _least_entered(walks: Sequence[Walk], change: Change) -> float:
    """Of the common class that is most avoided: its share of the poses over its share of the cells within the rim."""
    stood_in, cells = np.zeros((2, len(CODES)))
    for walk in walks:
        grid, places = change(to_kinds(walk.layout.grid), walk.sensor_poses[:, :2])
        if ((places < 0) | (places >= grid.shape)).any():
            return np.inf
        stood_in += np.bincount(grid[*places.astype(int).T], minlength=len(CODES))
        cells += np.bincount(grid[1:-1, 1:-1].ravel(), minlength=len(CODES))
    is_common = cells >= COMMON * cells.sum()
    return float((stood_in[is_common] / stood_in.sum() / (cells[is_common] / cells.sum())).min(initial=np.inf))
