"""Telling that two beliefs cannot be of one world. Doors and things may change between walks, but walls do not."""

import numpy as np

from envmap.grid.mapping.fusion import Knowledge
from envmap.grid.model.runner import Runner
from envmap.grid.world.cells import IS_WALL

SURE = 0.99
INNOCENT_MISREADINGS = 2


def plain_conflicts(runner: Runner, known: Knowledge, other: Knowledge) -> int:
    """The most cells of any item that one surely saw as a wall and the other as none, or 0 if noise explains them."""
    apart = np.abs(_seen_walls(runner, known) - _seen_walls(runner, other)) > SURE
    most = int(apart.sum(axis=(1, 2)).max())
    return most if runner.network.sensor.exact or most > INNOCENT_MISREADINGS else 0


def _seen_walls(runner: Runner, known: Knowledge) -> np.ndarray:
    """[items, x, y]: the chance of a wall in each seen cell, and NaN in the others."""
    state, record = known
    if record.pastes:
        chances = IS_WALL[record.cells]
    else:
        by_kind = runner.probabilities(state, record.size)
        chances = by_kind[:, IS_WALL[runner.network.palette]].sum(axis=1).reshape(record.cells.shape)
    return np.where(record.seen, chances, np.nan)
