"""What a `World` and a folder of its episodes have in common, as sources of walks."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from envmap.config import LARGEST_VIEW
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError
from envmap.grid.data.walks import Walk
from envmap.grid.sensors.registry import make_sensor
from envmap.grid.world.layouts import Layout, LayoutSource
from envmap.grid.world.own import OwnFacts
from envmap.grid.world.splits import draw_layouts
from envmap.grid.world.worlds import WorldSpec

SAMPLED_WALKS = 8

OwnPolicy = Callable[[Any], Any]
"""From an env's own observation to its own action."""
PolicyMaker = Callable[[gym.Env, np.random.Generator], OwnPolicy]
"""Makes the policy of one walk, in an env that has been reset."""


class OwnSource(LayoutSource):
    """It also walks its layouts, since nobody else knows its rules."""

    walker: str  # the name of whoever walks by default
    digest: str | None = None  # of the user's code

    @property
    def keeps_basic_rules(self) -> bool:
        return False

    def make_env(self) -> gym.Env:
        raise EnvmapError("This job needs a MiniGrid env. See docs/own-world.md.")

    @abstractmethod
    def walk(
        self, layout: Layout, rng: np.random.Generator, limit: int | None, make_policy: PolicyMaker | None = None
    ) -> Walk:
        """Of at most `limit` steps."""


@dataclass(frozen=True)
class OpenWorld(WorldSpec):
    """One that is not MiniGrid, with its source. Files keep its facts alone."""

    opened: OwnSource = field(compare=False)

    @property
    def source(self) -> OwnSource:
        return self.opened

    @cached_property
    def samples(self) -> list[Walk]:
        """A few walks on training layouts."""
        return self.draw_walks(SAMPLED_WALKS)

    def draw_walks(self, count: int, limit: int | None = None) -> list[Walk]:
        """On training layouts, and the same at every call."""
        rng = rng_for("sampled walks")
        return [self.opened.walk(layout, rng, limit) for layout in draw_layouts(self, "train", count, rng)]


def describe_world(name: str, arguments: dict[str, Any], size: tuple[int, int], steps: int, own: OwnFacts) -> WorldSpec:
    """Its `view_size` is that of a MiniGrid view which reaches as far as its sensor does."""
    window = make_sensor(own.sensor, own.sensor_args).window  # type: ignore[attr-defined]
    return WorldSpec(name, arguments, size, min(max(window.reach + 1 | 1, 3), LARGEST_VIEW), False, steps, own=own)


@contextmanager
def naming(episode: str) -> Iterator[None]:
    """Inside, an error's message starts with this."""
    try:
        yield
    except EnvmapError as error:
        raise EnvmapError(f"{episode}: {error}") from error
