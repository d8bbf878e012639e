"""Memory Maze as a `World`: with its walls alone, or as the game with its targets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from envmap.config import MAZE_EPISODES, TARGETS_MAPPER
from envmap.grid.data.walks import Walk
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.first_person import CameraSensor
from envmap.grid.world.cells import CODES, FIRST_CLASS, to_kinds
from envmap.grid.world.description import World
from envmap.grid.world.layouts import Layout
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.gym import GymAdapter
from envmap.worlds.memory_maze.agent import TargetSeeker
from envmap.worlds.memory_maze.env import MemoryMazeEnv
from envmap.worlds.memory_maze.layouts import CLASSES, DESIGNS, TARGETS, draw_layout
from envmap.worlds.memory_maze.walker import TouringWalker
from envmap.worlds.recorded import RecordedAdapter

OFFLINE_STEPS = 1000
SHOWN_STEPS = 600
WALKER = TouringWalker("walker")
TARGET_WALKER = TouringWalker("target-walker", visits_targets=True)
CLUMSY_WALKER = TouringWalker("clumsy-walker", visits_targets=True, lurches=0.12)


class MazeAdapter(GymAdapter):
    """Memory Maze, whose layouts need no reset, with the walker of the benchmark's data."""

    most_envs = 1  # each takes seconds to make
    scored_episodes = MAZE_EPISODES
    walks_per_batch = 1
    roamer = WALKER.name
    world: "MemoryMaze"

    def __init__(self, spec: WorldSpec, world: World, idle_envs: Sequence[gym.Env] = ()) -> None:
        super().__init__(spec, world, idle_envs)
        self.agents = {each.name: each for each in (WALKER, TARGET_WALKER, CLUMSY_WALKER)} | dict(self.agents)

    def walker(self, sensor: Sensor | None = None, is_scored: bool = False) -> str:
        return WALKER.name

    @property
    def demo(self) -> dict[str, Any]:
        played = {"model": TARGETS_MAPPER, "agent": TargetSeeker.name, "steps": SHOWN_STEPS, "show": "0-last:3"}
        return played if self.world.has_targets else super().demo

    def score_walks(self, walks: Sequence[Walk]) -> list[dict[str, float]]:
        """The game has a score, but no end at which it is won."""
        return [{name: value for name, value in row.items() if name != "success"} for row in super().score_walks(walks)]

    def classes_at(self, seed: int) -> Any:
        return draw_layout(self.world.side, seed, self.world.has_targets)

    def layout_maker(self) -> Callable[[int], Layout]:
        layout_at = super().layout_maker()
        return lambda seed: split_by_walls(layout_at(seed))


def without_targets(layout: Layout) -> Layout:
    kinds = to_kinds(layout.grid)
    return replace(layout, grid=CODES[np.where(kinds == FIRST_CLASS + 1, kinds, FIRST_CLASS)])


def split_by_walls(layout: Layout) -> Layout:
    """The layout, in the split of its walls. Other places for the targets do not make it a new maze."""
    return replace(layout, given_split=without_targets(layout).split)


class MemoryMaze(World):
    """The maze of the offline benchmark's first score."""

    envmap_adapter = MazeAdapter
    classes = CLASSES
    sensor = CameraSensor(80, 9)
    steps = OFFLINE_STEPS
    has_targets = False

    def __init__(self, side: int) -> None:
        self.side = side

    def make_env(self) -> gym.Env:
        return MemoryMazeEnv(self.side, self.has_targets)

    def pose(self, env: Any) -> Any:
        return env.unwrapped.pose

    def layout(self, env: Any) -> Any:
        return env.unwrapped.layout


class MemoryMazeGame(MemoryMaze):
    """The maze with a class for each target, for as many steps as the game lasts."""

    classes = CLASSES | TARGETS
    passable = ("floor", *TARGETS)
    has_targets = True

    def __init__(self, side: int) -> None:
        super().__init__(side)
        self.steps = DESIGNS[side].steps


class WallsOnly(RecordedAdapter):
    """Episodes of the game, for a mapper that knows no targets. Their cells are floor."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder, Legend.from_classes(CLASSES))

    def walk_at(self, number: int) -> Walk:
        walk = super().walk_at(number)
        return replace(walk, layout=without_targets(walk.layout))
