"""Plans as a source of layouts."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple, get_args

import gymnasium as gym
import numpy as np
from annotated_types import Interval

from envmap.config import CELL_METRES, LONGEST_EPISODE, Config, Positive, Split
from envmap.core.seeding import rng_for
from envmap.grid.world.cells import CODES, OUTSIDE, WALL
from envmap.grid.world.envs import Pose
from envmap.grid.world.layouts import Layout, LayoutSource, choose_split
from envmap.grid.world.plans import offices
from envmap.grid.world.plans.env import LONGEST_BY_DEFAULT, SourceEnv, random_start
from envmap.grid.world.plans.mixed_floors import mixed_floor

GENERATORS = {"offices": offices.office_floor, "mixed-floors": mixed_floor}


@dataclass(frozen=True)
class PlanArguments(Config):
    """What `--env-args` sets."""

    resolution: Positive | None = None  # metres a pixel, where a file lacks it
    cell: Annotated[float, Interval(ge=0.05, le=2)] = CELL_METRES
    agent_view_size: int = 7
    max_steps: Annotated[int, Interval(ge=1, le=LONGEST_EPISODE)] | None = None


class Floor(NamedTuple):
    """A plan as agents walk it."""

    kinds: np.ndarray  # [x, y]
    start: Pose | None = None  # None for anywhere in its largest connected part


class PlanSource(LayoutSource):
    """Every layout lies at the top left of a grid of one `size`."""

    size: tuple[int, int]
    filled_splits: frozenset[Split] = frozenset(get_args(Split))
    keeps_basic_rules = True

    def __init__(self, arguments: PlanArguments) -> None:
        self.arguments = arguments

    @property
    def max_steps(self) -> int:
        return self.arguments.max_steps or min(4 * math.prod(self.size), LONGEST_BY_DEFAULT)

    @abstractmethod
    def floor_at(self, seed: int) -> Floor: ...

    def layout_maker(self) -> Callable[[int], Layout]:
        return self._layout_at

    def _layout_at(self, seed: int) -> Layout:
        seed = int(seed)
        kinds, start = self.floor_at(seed)
        padding = [(0, side - own) for side, own in zip(self.size, kinds.shape, strict=True)]
        grid = CODES.take(np.pad(kinds, padding, constant_values=OUTSIDE if self.cell_metres else WALL), axis=0)
        start = start or random_start(kinds, rng_for(seed, "start"))
        return Layout(seed, grid, start, self.split_at(seed), self.cell_metres)

    def make_env(self) -> gym.Env:
        view_size = self.arguments.agent_view_size
        return SourceEnv(self._layout_at, self.size, max_steps=self.max_steps, agent_view_size=view_size)


class GeneratedFloors(PlanSource):
    """A new floor for each seed."""

    def __init__(self, name: str, arguments: PlanArguments) -> None:
        super().__init__(arguments)
        self.name = name
        side = math.ceil(offices.LARGEST_SIDE / arguments.cell)
        self.size = (side, side)
        self.cell_metres = arguments.cell

    def floor_at(self, seed: int) -> Floor:
        return Floor(GENERATORS[self.name](rng_for(seed, self.name), self.arguments.cell))

    def split_at(self, seed: int) -> Split:
        return choose_split(seed)
