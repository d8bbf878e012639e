"""The class by which a user describes a world."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym

from envmap.config import WORLD_STEPS
from envmap.errors import EnvmapError


class World:
    """Says how to make a Gymnasium env, and where its pose, its reading and its classes are.

    Subclass it, and pass an instance wherever a job takes an env. Arrays of cells are [x, y], with y running down.
    """

    classes: Sequence[str] | Mapping[str, Any]
    """The name of each class of cell, in the order of their numbers, or a dict from those names to colours.

    Pictures with no `layout` need none: their classes are `free` and `blocked`.
    """
    sensor: Any
    """A `WindowSensor` or a `CameraSensor`."""
    steps: int = WORLD_STEPS
    """A walk that has not ended is stopped after so many."""
    size: tuple[int, int] | None = None
    """The map's (width, height), if there is no `layout` to tell it. By default, as far as the walks see."""
    passable: Sequence[str] | None = None
    """The names of the classes that an agent can stand on. By default they are learnt from its own steps."""

    def make_env(self) -> gym.Env:
        """A new env, in which `reset(seed=...)` fixes the layout."""
        raise EnvmapError(f"{type(self).__name__} has no make_env(). Define it, to return a Gymnasium env.")

    def pose(self, env: Any) -> Any:
        """The agent's (x, y) in that env now, or (x, y, heading)."""
        raise EnvmapError(f"{type(self).__name__} has no pose(env). Define it, to return the agent's (x, y).")

    def layout(self, env: Any) -> Any:
        """The true class numbers [x, y] now.

        Without them, a mapper learns to predict what its walk sees later, or from pictures where it can go.
        """
        return None

    def reading(self, env: Any, obs: Any) -> Any:
        """What the sensor reads now. By default the observation."""
        return obs

    def task(self, env: Any, obs: Any) -> Any:
        """Floats that a policy also sees, such as what the agent holds or is asked for. By default none."""
        return ()

    def success(self, env: Any, reward: float) -> bool | None:
        """At an episode's last step, whether the task was done. By default, if it terminated with a positive reward."""
        return None
