"""What files keep of a world. It is data, so a run opens without the world's code."""

import math
import re
from dataclasses import dataclass, field, fields
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval
from pydantic import Field

from envmap.config import DEFAULT_SENSOR, LARGEST_GRID, LARGEST_VIEW, MOST_READING_NUMBERS, Config
from envmap.errors import require
from envmap.grid.world.legend import Legend
from envmap.grid.world.sight import is_view_size
from envmap.grid.world.tiles import TILES


@dataclass(frozen=True)
class ReadingSpec(Config):
    """The shape and type of one reading, as its sensor gives it."""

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
class WorldFacts:
    """The classes and the sensor of a world."""

    legend: Legend
    sensor: str
    sensor_args: dict[str, Any] = field(hash=False)
    reading: ReadingSpec
    has_layouts: bool

    @property
    def has_only_steps(self) -> bool:
        """Whether nothing tells what its pictures show, but where walks trod and where their moves failed."""
        return not self.has_layouts and len(self.reading.shape) == 3


MINIGRID_FACTS = WorldFacts(TILES, DEFAULT_SENSOR, {}, ReadingSpec((7, 7, 3), "uint8"), has_layouts=True)


@dataclass(frozen=True)
class WorldSpec:
    """A world's name and sizes, and the facts that its `World` described."""

    env_id: str  # perhaps `my_package:MyMaze-v0`, `offices`, or the path of plans
    env_args: dict[str, Any] = field(hash=False)
    size: tuple[int, int]  # a usual one, if its layouts differ
    view_size: int
    see_through: bool
    max_steps: int
    described: Annotated[WorldFacts | None, Field(alias="own")] = None  # files of MiniGrid and plans have none

    def __post_init__(self) -> None:
        check_grid_size(self.size)
        require(
            is_view_size(self.view_size),
            f"A view's side is odd, from 3 to {LARGEST_VIEW}, not {self.view_size}. Change agent_view_size.",
        )

    @property
    def facts(self) -> WorldFacts:
        return self.described or MINIGRID_FACTS

    @property
    def legend(self) -> Legend:
        return self.facts.legend

    @property
    def spec(self) -> "WorldSpec":
        """Only what files keep, also of a world that is loaded."""
        return WorldSpec(*(getattr(self, each.name) for each in fields(WorldSpec)))


def check_grid_size(size: tuple[int, int]) -> None:
    """Fail unless (width, height) is within envmap's limits."""
    require(
        min(size) >= 3 and max(size) <= LARGEST_GRID,
        f"Each side of a grid must be from 3 to {LARGEST_GRID} cells, not {size[0]}x{size[1]}. "
        "Use a world within that limit, or map it in parts.",
    )
