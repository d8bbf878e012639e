"""MiniHack's navigation tasks (Samvelyan et al., 2021), read through a window of 9x9 cells.

NetHack's screen remembers what was seen, and published agents read all of it. Here the agent's map must do that.
"""

import warnings
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from envmap.errors import did_you_mean, require, require_extra
from envmap.grid.sensors.windows import WindowSensor
from envmap.grid.world.description import World

REACH = 4
HIDDEN = -1  # NetHack draws rock as it draws the unknown
FULL_HEALTH = 11  # its place in `blstats`
SCREEN = (79, 21)
COLOURS = {
    "floor": "#d9d2c0",
    "corridor": "#a89f8c",
    "wall": "#5b6478",
    "doorway": "#e0a458",
    "closed door": "#8a4b14",
    "stairs down": "#2fbf4f",
    "stairs up": "#7fb2d9",
    "lava": "#f2571d",
    "water": "#3f76e4",
    "tree": "#1c5a22",
    "cloud": "#f4f4f8",
    "trap": "#b03fb0",
    "boulder": "#2a2a2a",
    "key": "#ffe119",
    "item": "#76b7b2",
    "monster": "#a01d3c",
}
# The classes of NetHack 3.6's map symbols, by their numbers. The others, but for rock, are floor.
SYMBOLS = {
    "wall": [*range(1, 12), 17],
    "doorway": [12, 13, 14],
    "closed door": [15, 16],
    "tree": [18],
    "corridor": [21, 22],
    "stairs up": [23, 25],
    "stairs down": [24, 26],
    "water": [32, 41],
    "lava": [34],
    "cloud": [40],
    "trap": list(range(42, 65)),
}
NUMBERS = {name: number for number, name in enumerate(COLOURS)}


@cache
def classes_of_glyphs() -> np.ndarray:
    """[glyphs]: each one's class number."""
    from nle import nethack

    classes = np.full(nethack.MAX_GLYPH + 1, NUMBERS["item"], np.int16)
    classes[: nethack.GLYPH_BODY_OFF] = NUMBERS["monster"]
    symbols = classes[nethack.GLYPH_CMAP_OFF : nethack.GLYPH_EXPLODE_OFF]
    symbols[:] = NUMBERS["floor"]
    symbols[0] = HIDDEN
    for name, numbers in SYMBOLS.items():
        symbols[numbers] = NUMBERS[name]
    things = [nethack.OBJ_NAME(nethack.objclass(number)) for number in range(nethack.NUM_OBJECTS)]
    for name, thing in (("boulder", "boulder"), ("key", "skeleton key")):
        classes[nethack.GLYPH_OBJ_OFF + things.index(thing)] = NUMBERS[name]
    return classes


def import_tasks() -> dict[str, str]:
    """The id of each of MiniHack's tasks, by its short name."""
    require_extra("minihack", "minihack", "pkg_resources")
    with warnings.catch_warnings(action="ignore"):  # of its old ways of packaging
        import minihack  # noqa: F401
    return {
        name.removeprefix("MiniHack-").rpartition("-v")[0]: name
        for name in gym.registry
        if name.startswith("MiniHack-")
    }


class Seeded(gym.Wrapper):
    """MiniHack ignores the seed of a reset."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.unwrapped.seed(seed, seed, False)  # type: ignore[attr-defined]
        return self.env.reset(seed=seed, options=options)


class MiniHack(World):
    """One task. Its `task` is whether the agent holds a key. Nobody can read its true layout."""

    classes = COLOURS
    sensor = WindowSensor(2 * REACH + 1, hidden=HIDDEN)
    size = SCREEN
    steps = 1000  # the longest of its navigation tasks' own limits

    def __init__(self, name: str) -> None:
        tasks = import_tasks()
        by_lower_case = {task.lower(): env_id for task, env_id in tasks.items()}
        require(name.lower() in by_lower_case, f"MiniHack has no task {name}.{did_you_mean(name, tasks)}")
        self.env_id = by_lower_case[name.lower()]

    def make_env(self) -> gym.Env:
        return Seeded(gym.make(self.env_id, observation_keys=("glyphs", "blstats"), disable_env_checker=True))

    def pose(self, env: Any) -> Any:
        return _latest(env, "blstats")[:2]

    def reading(self, env: Any, obs: Any) -> Any:
        x, y = self.pose(env).tolist()
        left, top = max(x - REACH, 0), max(y - REACH, 0)
        shown = classes_of_glyphs().take(_latest(env, "glyphs")[top : y + REACH + 1, left : x + REACH + 1]).T
        window = np.full(self.sensor.size, HIDDEN, np.int16)
        window[left - x + REACH :, top - y + REACH :][: shown.shape[0], : shown.shape[1]] = shown
        window[REACH, REACH] = HIDDEN  # the agent stands there
        return window

    def task(self, env: Any, obs: Any) -> Any:
        return NUMBERS["key"] in classes_of_glyphs().take(_latest(env, "inv_glyphs")).tolist()

    def success(self, env: Any, reward: float) -> bool:
        return reward > 0.5


def _latest(env: Any, key: str) -> np.ndarray:
    """A part of NetHack's observation. An episode's last is blank, so the one before stands in."""
    game = env.unwrapped
    keys, previous = game._observation_keys, game._previous_obs  # noqa: SLF001
    is_blank = not game.last_observation[keys.index("blstats")][FULL_HEALTH]
    return (previous if is_blank else game.last_observation)[keys.index(key)]
