"""Plans as a source of layouts."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import gymnasium as gym
import numpy as np
from annotated_types import Interval

from envmap.config import (
    BUILDINGS_MAPPER,
    CELL_METRES,
    EXPLORED_BUILDINGS,
    LONGEST_EPISODE,
    SCORED_SURVEY,
    Config,
    Positive,
    Split,
)
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.rl.agents import Agent
from envmap.grid.sensors.base import Sensor
from envmap.grid.world.cells import CODES, EMPTY, OUTSIDE, WALL
from envmap.grid.world.layouts import Layout, choose_split
from envmap.grid.world.sight import Pose
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.buildings.plans import offices
from envmap.worlds.buildings.plans.env import LONGEST_BY_DEFAULT, SourceEnv, random_start
from envmap.worlds.buildings.plans.mixed_floors import mixed_floor
from envmap.worlds.buildings.survey import Striding, Survey
from envmap.worlds.minigrid.adapter import MiniGridAdapter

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


class PlanAdapter(MiniGridAdapter):
    """A world of plans, each of which lies at the top left of a grid of one `size`."""

    keeps_basic_rules = True
    has_targets = False
    digest = None

    def __init__(self, name: str, given: Mapping[str, Any], size: tuple[int, int], is_a_building: bool) -> None:
        arguments = PlanArguments(**given)
        max_steps = arguments.max_steps or min(4 * math.prod(size), LONGEST_BY_DEFAULT)
        super().__init__(
            WorldSpec(name, dict(given), size, arguments.agent_view_size, False, max_steps), self._make_env
        )
        self.cell_metres = arguments.cell if is_a_building else None
        if is_a_building:
            self.palette = np.array([OUTSIDE, EMPTY, WALL])
            self.explored_episodes = EXPLORED_BUILDINGS

    @abstractmethod
    def floor_at(self, seed: int) -> Floor: ...

    def layout_maker(self) -> Callable[[int], Layout]:
        return self._layout_at

    def _layout_at(self, seed: int) -> Layout:
        seed = int(seed)
        kinds, start = self.floor_at(seed)
        padding = [(0, side - length) for side, length in zip(self.size, kinds.shape, strict=True)]
        grid = CODES.take(np.pad(kinds, padding, constant_values=OUTSIDE if self.cell_metres else WALL), axis=0)
        start = start or random_start(kinds, rng_for(seed, "start"))
        return Layout(seed, grid, start, self.split_at(seed), self.cell_metres)

    def _make_env(self) -> gym.Env:
        return SourceEnv(self._layout_at, self.size, max_steps=self.max_steps, agent_view_size=self.view_size)

    def _is_surveyed(self, sensor: Sensor | None) -> bool:
        """Whether this is a building, and the sensor a scanner."""
        if not (self.cell_metres and sensor and sensor.scan_cell):
            return False
        require(
            sensor.scan_cell == self.cell_metres,
            f"This world's cells are {self.cell_metres} m, but the scanner's are {sensor.scan_cell} m. "
            "Give both the same cell.",
        )
        return True

    def walker(self, sensor: Sensor | None = None, is_scored: bool = False) -> str:
        return (SCORED_SURVEY if is_scored else Survey().name) if self._is_surveyed(sensor) else super().walker()

    def paced(self, agent: Agent, sensor: Sensor) -> Agent:
        return Striding(agent) if self._is_surveyed(sensor) and agent.takes_actions else agent

    @property
    def explorers(self) -> list[str]:
        return super().explorers[1:] if self.cell_metres else super().explorers  # `random` would stay in one room

    def holds_out(self, split: Split, trained_in: Sequence[WorldSpec] = ()) -> bool:
        return bool(self.files and trained_in and self.spec not in trained_in) or super().holds_out(split)

    @property
    def demo(self) -> dict[str, Any]:
        return {"model": BUILDINGS_MAPPER} if self.cell_metres else super().demo


class GeneratedFloors(PlanAdapter):
    """A new floor for each seed."""

    def __init__(self, name: str, arguments: Mapping[str, Any]) -> None:
        self.cell = PlanArguments(**arguments).cell
        side = math.ceil(offices.LARGEST_SIDE / self.cell)
        super().__init__(name, arguments, (side, side), is_a_building=True)

    def floor_at(self, seed: int) -> Floor:
        return Floor(GENERATORS[self.env_id](rng_for(seed, self.env_id), self.cell))

    def split_at(self, seed: int) -> Split:
        return choose_split(seed)
