"""Worlds that are not MiniGrid: the class by which a user describes one, and what files keep of it."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from annotated_types import Interval

from envmap.config import MOST_READING_NUMBERS, WORLD_STEPS, Config
from envmap.errors import EnvmapError, require
from envmap.grid.world.legend import Legend
from envmap.imports import import_module, is_code_name

SHIPPED_WORLDS = {
    "crafter": "envmap.grid.own.crafter:Crafter",
    "memory-maze-9x9": "envmap.grid.own.memory_maze:MemoryMaze9",
    "memory-maze-15x15": "envmap.grid.own.memory_maze:MemoryMaze15",
}


class World:
    """Says how to make a Gymnasium env, and where its pose, its reading and its classes are.

    Subclass it, and pass an instance wherever a job takes an env. Arrays of cells are [x, y], with y running down.
    """

    classes: Sequence[str] | Mapping[str, Any]
    """The name of each class of cell, in the order of their numbers, or a dict from those names to colours."""
    sensor: Any
    """A `WindowSensor` or a `CameraSensor`."""
    steps: int = WORLD_STEPS
    """A walk that has not ended is stopped after so many."""
    size: tuple[int, int] | None = None
    """The map's (width, height), if there is no `layout` to tell it. By default, as far as the walks see."""

    def make_env(self) -> gym.Env:
        """A new env, in which `reset(seed=...)` fixes the layout."""
        raise EnvmapError(f"{type(self).__name__} has no make_env(). Define it, to return a Gymnasium env.")

    def pose(self, env: Any) -> Any:
        """The agent's (x, y) in that env now, or (x, y, heading)."""
        raise EnvmapError(f"{type(self).__name__} has no pose(env). Define it, to return the agent's (x, y).")

    def layout(self, env: Any) -> Any:
        """The true class numbers [x, y] now. Without them, a mapper learns to predict what its walk sees later."""
        return None

    def reading(self, env: Any, obs: Any) -> Any:
        """What the sensor reads now. By default the observation."""
        return obs


@dataclass(frozen=True)
class ReadingSpec(Config):
    """Of one reading, as its sensor gives it."""

    shape: tuple[Annotated[int, Interval(ge=1, le=2**16)], ...]
    dtype: str

    def __post_init__(self) -> None:
        super().__post_init__()
        require(math.prod(self.shape) <= MOST_READING_NUMBERS, f"A reading has up to {MOST_READING_NUMBERS:,} numbers.")
        require(re.fullmatch(r"bool|u?int(8|16|32|64)|float(16|32|64)", self.dtype), "A reading holds plain numbers.")

    @staticmethod
    def from_examples(readings: np.ndarray) -> "ReadingSpec":
        return ReadingSpec(readings.shape[1:], readings.dtype.name)


@dataclass(frozen=True)
class OwnFacts:
    """All that a mapper needs to know of such a world. It is data, so a run opens without the user's code."""

    legend: Legend
    sensor: str
    sensor_args: dict[str, Any] = field(hash=False)
    reading: ReadingSpec
    has_layouts: bool


def names_own_world(env: object) -> bool:
    """Whether the user gave a `World`, its name or a folder of episodes. This may import the user's module."""
    if isinstance(env, str) and is_code_name(env) and env.rpartition(":")[2] not in gym.registry:
        module, _, name = env.rpartition(":")
        env = getattr(import_module(module), name, None)
    if isinstance(env, str | Path):
        return env in SHIPPED_WORLDS or holds_episodes(env)
    return isinstance(env, World) or (isinstance(env, type) and issubclass(env, World))


def holds_episodes(name: str | Path) -> bool:
    """Whether it is a folder of them, finished or not."""
    return any(os.path.isfile(Path(name, file)) for file in ("episodes.json", "episodes.plan.json"))  # noqa: PTH113


def needs_minigrid(what: str, world: object) -> EnvmapError:
    """The error to raise."""
    return EnvmapError(f"{what} needs MiniGrid's rules, which {world} does not follow. See docs/own-world.md.")
