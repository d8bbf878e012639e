"""What a sensor makes its readings from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.core.grid import Grid
from minigrid.minigrid_env import MiniGridEnv

from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.world.cells import CODES, CUSTOM_TYPES, EMPTY, to_kinds
from envmap.grid.world.sight import Pose, Window, look
from envmap.grid.world.tiles import note_custom_objects

EXAMPLES = 64
EXAMPLE_SIDE = 11


@dataclass(frozen=True)
class Truth:
    """The world as it is around n poses."""

    views: np.ndarray  # uint8 [n, side, side, 3]: what MiniGrid's `obs["image"]` is there
    poses: np.ndarray  # [n, 3]: x, y and direction
    _find_grids: Callable[[], tuple[np.ndarray, np.ndarray]]  # kinds [grids, x, y], and the one [n] of each pose

    @property
    def grids(self) -> np.ndarray:
        """uint8 [n, x, y, 3], as MiniGrid's `grid.encode()`."""
        grids, which = self._find_grids()
        return CODES[grids[which]]

    def cells(self, side: int, *, centred: bool = False) -> np.ndarray:
        """uint8 [n, side, side, 3]: as views of that side, but with no cell hidden.

        If `centred`, or if the side is even as no view's is, the agent is at [side // 2, side // 2].
        """
        window = Window.around(side) if centred or side % 2 == 0 else Window.ahead(side)
        return look(*self._find_grids(), self.poses, window, see_through=True)


def unwrap_minigrid(env: gym.Env) -> MiniGridEnv:
    """The MiniGrid env beneath all wrappers."""
    inner = getattr(env, "unwrapped", env)
    require(
        isinstance(inner, MiniGridEnv),
        f"{type(inner).__name__} is not a MiniGrid env. Describe it with an envmap.World; see docs/own-world.md.",
    )
    return inner


def pose_of(env: gym.Env) -> Pose:
    """The agent's (x, y, direction) in a MiniGrid env, however it is wrapped."""
    inner = unwrap_minigrid(env)
    require(inner.agent_pos is not None, "The env has no pose yet. Call env.reset() first.")
    return int(inner.agent_pos[0]), int(inner.agent_pos[1]), int(inner.agent_dir)


def kinds_in(grid: Grid) -> np.ndarray:
    """The kinds [x, y] of a MiniGrid env's grid. A plan's grid may know them already."""
    known = getattr(grid, "kinds", None)
    return to_kinds(grid.encode()) if known is None else known


def truth_in_env(env: gym.Env, view: np.ndarray | None = None) -> Truth:
    """The truth at the agent's pose now. Give MiniGrid's `view` if it is at hand, since it costs a step to make."""
    inner = unwrap_minigrid(env)
    poses = np.array([pose_of(inner)])
    view = inner.gen_obs()["image"] if view is None else view
    if view[..., 0].max() in CUSTOM_TYPES:
        note_custom_objects(inner.grid)
    return Truth(view[None], poses, lambda: (kinds_in(inner.grid)[None], np.zeros(1, int)))


def example_truth(palette: np.ndarray, view_size: int) -> Truth:
    """Rooms strewn with the `palette`'s kinds, which tell a sensor's shapes and scale without making an env."""
    rng = rng_for("example")
    half_empty = np.append(palette, [EMPTY] * len(palette)).astype(np.uint8)
    grids = rng.choice(half_empty, (EXAMPLES, EXAMPLE_SIDE, EXAMPLE_SIDE))
    poses = rng.integers((1, 1, 0), (EXAMPLE_SIDE - 1, EXAMPLE_SIDE - 1, 4), (EXAMPLES, 3))
    which = np.arange(EXAMPLES)
    grids[which, poses[:, 0], poses[:, 1]] = EMPTY
    return Truth(look(grids, which, poses, Window.ahead(view_size), see_through=False), poses, lambda: (grids, which))


def image_in(observation: Any) -> Any:
    """`obs["image"]`, or the observation itself if a wrapper has unpacked it."""
    return observation.get("image", observation) if isinstance(observation, Mapping) else observation
