"""The walks that mappers of buildings are trained and scored on: a scanner that is put down here and there."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from envmap.config import ACTIONS_PER_SCAN, CELL_METRES, NEAR_METRES
from envmap.errors import EnvmapError
from envmap.grid.data.walks import Policy, Walk, jump_along
from envmap.grid.rl.agents import WrappedAgent
from envmap.grid.sensors.range import Range
from envmap.grid.world.batch import Batch
from envmap.grid.world.cells import SAFE, to_kinds
from envmap.grid.world.jit import compiled
from envmap.grid.world.layouts import Layout
from envmap.grid.world.paths import largest_floor
from envmap.grid.world.source import LayoutSource
from envmap.worlds.minigrid.agents.base import MiniGridAgent

MOST_SCANS = 1000
NEARBY = 3.0  # cells: the least reach of a survey that stays near its last scan


class Survey(MiniGridAgent):
    """Scans from seen floor beside unseen cells, until `percent` of the largest connected floor is seen.

    It reads the true grid to know when that is. Without `percent` it is for training: it stops at a random share, and
    half of its walks stay near their last scan, as a robot would. If it `may_finish`, one in seven sees it all.
    """

    takes_actions = False

    def __init__(self, percent: int | None = None, may_finish: bool = False) -> None:
        self.name = f"survey-{percent}" if percent else "survey-any" if may_finish else "survey"
        self.percent = percent
        self.shares = (0.1, 1.15 if may_finish else 0.9)

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        raise EnvmapError(f"{self.name} jumps from scan to scan, so it takes no actions. Use frontier here.")

    def walk(
        self,
        world: LayoutSource,
        layouts: Sequence[Layout],
        rng: np.random.Generator,
        limit: int | None = None,
        intents: Any = None,
    ) -> list[Walk]:
        cell = layouts[0].cell_metres or CELL_METRES
        paths = Range(cell=cell).paths
        walks = []
        for whole in layouts:
            layout = _with_margin(whole.trim(), round(NEAR_METRES / cell))
            kinds = to_kinds(layout.grid)
            reach = NEARBY * np.exp(rng.uniform(0, 2)) if not self.percent and rng.random() < 0.5 else np.inf
            draws = rng.random(MOST_SCANS if limit is None else min(limit + 1, MOST_SCANS))
            wanted = self.percent / 100 if self.percent else rng.uniform(*self.shares)
            places = _survey(SAFE[kinds], largest_floor(kinds), layout.start[:2], paths, wanted, reach, draws)
            walks.append(
                jump_along(layout, np.pad(places, ((0, 0), (0, 1)), constant_values=layout.start[2]), world.view_size)
            )
        return walks


def _with_margin(layout: Layout, cells: int) -> Layout:
    """The plan with outside all round, or the grid's edge would give away which walls are outer ones."""
    x, y, direction = layout.start
    grid = np.pad(layout.grid, ((cells, cells), (cells, cells), (0, 0)))
    return replace(layout, grid=grid, start=(x + cells, y + cells, direction))


@compiled
def _survey(
    clear: np.ndarray,
    floor: np.ndarray,
    start: tuple[int, int],
    paths: np.ndarray,
    wanted: float,
    reach: float,
    draws: np.ndarray,
) -> np.ndarray:
    """[scans, 2]. A floor cell is never on the grid's edge."""
    seen = np.zeros(clear.shape, np.bool_)
    left = wanted * floor.sum()
    places = [start]
    edge = [start][:0]
    for draw in draws[1:]:
        x, y = places[-1]
        for ray in paths:
            for step in ray:
                i = x + step.ahead
                j = y + step.right
                if step.far == np.inf or not (0 <= i < clear.shape[0] and 0 <= j < clear.shape[1]):
                    break
                if floor[i, j] and not seen[i, j]:
                    left -= 1
                    edge.append((i, j))
                seen[i, j] = True
                if not clear[i, j]:
                    break
        edge = [
            (i, j) for i, j in edge if not (seen[i - 1, j] and seen[i + 1, j] and seen[i, j - 1] and seen[i, j + 1])
        ]
        if left <= 0 or not edge:
            break
        weights = np.array([(1 + np.hypot(i - x, j - y) / reach) ** -6 for i, j in edge]).cumsum()
        places.append(edge[np.searchsorted(weights, draw * weights[-1])])
    return np.array(places)


class Striding(WrappedAgent):
    """Another agent, of whose walk only the poses that it scans at are kept. Those are then its steps."""

    def walk(
        self,
        world: LayoutSource,
        layouts: Sequence[Layout],
        rng: np.random.Generator,
        limit: int | None = None,
        intents: Any = None,
    ) -> list[Walk]:
        actions = ACTIONS_PER_SCAN * limit if limit else world.max_steps
        walks = []
        for whole in layouts:
            layout = whole if self.reads_envs else whole.trim()
            (walk,) = self.agent.walk(world, [replace(layout, step_limit=actions)], rng, actions)
            walks.append(jump_along(layout, walk.poses[::ACTIONS_PER_SCAN], world.view_size))
        return walks
