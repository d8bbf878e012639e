"""Following a MiniGrid env that the user steps, with the env at hand or from its observations alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.wrappers import (
    FullyObsWrapper,
    RGBImgObsWrapper,
    RGBImgPartialObsWrapper,
    StochasticActionWrapper,
    SymbolicObsWrapper,
)

from envmap.config import LARGEST_STOCK_GRID, LONGEST_EPISODE
from envmap.core.arrays import whole_numbers
from envmap.errors import require
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.sensors.truth import image_in, kinds_in, truth_in_env, unwrap_minigrid
from envmap.grid.world.actions import ALL_ACTIONS, FORWARD
from envmap.grid.world.batch import FIRST_ENV
from envmap.grid.world.cells import AGENT, IS_BOX, IS_CUSTOM, IS_KEY, IS_WALL, PORTABLE, UNSEEN, WALKABLE, to_kinds
from envmap.grid.world.gym_api import iter_wrappers
from envmap.grid.world.layouts import Layout
from envmap.grid.world.sight import HEADINGS, faced, is_view_size
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.tiles import draw_views
from envmap.worlds.minigrid.simulator import StockBatch

LEAVE_THE_VIEW = (
    "OrderEnforcing",
    "PassiveEnvChecker",
    "TimeLimit",
    "RecordEpisodeStatistics",
    "Monitor",
    "ImgObsWrapper",
)
_STAYS_PUT = ~IS_CUSTOM & (IS_KEY | IS_BOX | ~PORTABLE)
_STAYS_PUT[[UNSEEN, AGENT]] = False
START_FRAME = 2 * LARGEST_STOCK_GRID + 1  # cells a side, with the start in the middle


def shows_true_view(env: gym.Env) -> bool:
    """Whether `image_in` its observations is surely MiniGrid's own view, which then need not be made again."""
    inner = type(unwrap_minigrid(env))
    is_stock = all(method.__module__.startswith("minigrid.") for method in (inner.step, inner.reset))
    return is_stock and all(type(each).__name__ in LEAVE_THE_VIEW for each in iter_wrappers(env))


def motion_beneath(env: gym.Env) -> np.ndarray | None:
    """The table of the env's `StochasticActionWrapper`s, or None if it has none."""
    table = None
    for wrapper in iter_wrappers(env):
        if isinstance(wrapper, StochasticActionWrapper):
            actions = np.arange(wrapper.action_space.n) if wrapper.random_action is None else [wrapper.random_action]
            replaced = wrapper.prob * np.eye(ALL_ACTIONS) + (1 - wrapper.prob) * np.eye(ALL_ACTIONS)[actions].mean(
                axis=0
            )
            table = replaced if table is None else table @ replaced
    return table


class FollowedEnv(StockBatch):
    """One episode of the user's env. Its grid is read only when a sensor or an oracle asks for it."""

    def __init__(self, world: WorldSpec, env: gym.Env) -> None:
        self.inner = inner = unwrap_minigrid(env)
        self.shows_view = shows_true_view(env)
        blank = Layout(0, np.zeros((1, 1, 3), np.uint8), (0, 0, 0), mission=str(inner.mission))
        super().__init__(replace(world.spec, view_size=inner.agent_view_size), [blank], 1)
        self.world = world
        self.size = (inner.width, inner.height)
        self.envs[0] = env

    @property
    def grids(self) -> np.ndarray:
        return kinds_in(self.inner.grid)[None]

    @grids.setter
    def grids(self, ignored: np.ndarray) -> None:
        """The env has the only grid."""

    def has_restarted(self) -> bool:
        return self.inner.step_count == 0

    def read(self, env: int, observation: Any, reads_pose: bool = True) -> None:
        truth = truth_in_env(self.inner, image_in(observation) if self.shows_view else None)
        self.readings = truth.views.copy()
        self.poses = truth.poses

    def alters_view(self, observation: Any) -> bool:
        """Whether a wrapper has made the observation a view that shows other cells than MiniGrid's own."""
        image = image_in(observation)
        if self.shows_view or not isinstance(image, np.ndarray) or image.shape != (len(image), len(image), 3):
            return False
        wrappers = list(iter_wrappers(self.envs[0]))
        if any(isinstance(each, FullyObsWrapper | SymbolicObsWrapper | RGBImgObsWrapper) for each in wrappers):
            return False
        tile_size = next((each.tile_size for each in wrappers if isinstance(each, RGBImgPartialObsWrapper)), None)
        return not np.array_equal(image, (draw_views(self.readings, tile_size) if tile_size else self.readings)[0])


class ReckonedWalk(StockBatch):
    """One episode of an env that is not at hand. Poses are in the frame of the start.

    An action may have been replaced, so a step is taken to be whichever fits the cells that were seen before.
    """

    def __init__(self, observation: Any) -> None:
        side = len(_parse_observation(observation)["image"])
        world = WorldSpec("", {}, (START_FRAME, START_FRAME), side, False, LONGEST_EPISODE)
        mission = str(observation.get("mission", ""))
        super().__init__(world, [Layout(0, np.zeros((*world.size, 3), np.uint8), (0, 0, 0), mission=mission)], 1)
        self.poses[0, :2] = START_FRAME // 2
        self.seen = SeenRecord.blank(1, self.size)

    def read(self, env: int, observation: Any, reads_pose: bool = True) -> None:
        observation = _parse_observation(observation)
        view = observation["image"].astype(np.uint8)[None]
        stayed = np.array([[*self.poses[0, :2], observation["direction"]]])
        poses = [stayed]
        if self.steps[0] and observation["direction"] == self.poses[0, 2] and WALKABLE[faced(self.readings)[0]]:
            moved = stayed + np.append(HEADINGS[self.poses[0, 2]], 0)
            poses = [moved, stayed] if self.actions[0] == FORWARD else [stayed, moved]
        misfits = [self._misfit(Readings.from_views(view, pose)) for pose in poses]
        require(
            not min(misfits)[0],
            "The views and the steps disagree about a wall, as when an action was lost. Pass the env to load_agent.",
        )
        self.poses = poses[misfits.index(min(misfits))]
        self.readings = view
        self.seen.write(FIRST_ENV, Readings.from_views(view, self.poses))
        is_inside = np.abs(self.poses[0, :2] - START_FRAME // 2).max() < LARGEST_STOCK_GRID
        require(is_inside, f"The agent has gone {LARGEST_STOCK_GRID} cells from its start. Pass the env to load_agent.")

    def _misfit(self, reading: Readings) -> tuple[int, int]:
        """The walls that a view contradicts, and the other cells that do not move by themselves."""
        cells = reading.place(self.size)[0]
        is_read = cells < self.seen.cells.size
        before = self.seen.cells.ravel()[cells[is_read]]
        now = reading.patches.ravel()[is_read]
        tells = _STAYS_PUT[before] & _STAYS_PUT[now]
        return int((IS_WALL[before] != IS_WALL[now])[tells].sum()), int((before != now)[tells].sum())


def _parse_observation(observation: Any) -> dict[str, Any]:
    advice = "Pass MiniGrid's own observation, with its image, direction and mission, or give load_agent the env."
    require(isinstance(observation, Mapping) and {"image", "direction"} <= observation.keys(), advice)
    image = whole_numbers(observation["image"], "image")
    is_a_view = image.ndim == 3 and image.shape[1:] == (len(image), 3) and is_view_size(len(image))
    require(is_a_view and np.shape(observation["direction"]) == (), f"This is not one symbolic view. {advice}")
    to_kinds(image)
    return {**observation, "image": image, "direction": int(observation["direction"]) % 4}
