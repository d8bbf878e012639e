"""Scoring an agent's walks: whether they arrive, how directly, and how much they cover."""

from collections.abc import Sequence

import numpy as np

from envmap.grid.data.walks import Walk
from envmap.grid.world.cells import ENDS_WALK
from envmap.grid.world.layouts import Bank
from envmap.grid.world.paths import UNREACHABLE, actions_through_doors, reachable_cells


def walk_scores(walks: Sequence[Walk]) -> list[dict[str, float]]:
    """`success`, `path_ratio` and `coverage` of each walk. The ratio is NaN for one that does not arrive."""
    bank = Bank.of([walk.layout for walk in walks])
    facts = (bank.grids, actions_through_doors(bank.grids), reachable_cells(bank.grids, bank.starts))
    scores = []
    for walk, grid, distances, reachable in zip(walks, *facts, strict=True):
        arrived = walk.terminated and walk.rewards[-1] > 0
        fewest = distances[walk.layout.start]
        x, y, _ = walk.poses[walk.first_visits].T
        coverage = (reachable & ~ENDS_WALK[grid])[x, y].sum() / (4 * reachable.sum())
        path_ratio = len(walk.actions) / fewest if arrived and fewest < UNREACHABLE else np.nan
        scores.append({"success": arrived, "path_ratio": path_ratio, "coverage": coverage})
    return scores
