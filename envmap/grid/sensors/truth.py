"""What a sensor makes its readings from."""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.world.cells import CODES, EMPTY, OWN_TYPES
from envmap.grid.world.envs import pose_of, unwrap_minigrid
from envmap.grid.world.plans.env import kinds_in
from envmap.grid.world.sight import Window, look
from envmap.grid.world.simulator import Batch, real_batch
from envmap.grid.world.tiles import note_own_objects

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


def truth_in_env(env: gym.Env, view: np.ndarray | None = None) -> Truth:
    """At the agent's pose now. Give MiniGrid's own `view` there if it is at hand, since it costs a step to make."""
    inner = unwrap_minigrid(env)
    poses = np.array([pose_of(inner)])
    view = inner.gen_obs()["image"] if view is None else view
    if view[..., 0].max() in OWN_TYPES:
        note_own_objects(inner.grid)
    return Truth(view[None], poses, lambda: (kinds_in(inner.grid)[None], np.zeros(1, int)))


def truth_in_batch(batch: Batch, envs: np.ndarray) -> Truth:
    """In these of its envs, now."""
    return Truth(batch.views[envs], real_batch(batch).poses[envs], lambda: (batch.grids, envs))


def example_truth(palette: np.ndarray, view_size: int) -> Truth:
    """In rooms strewn with the `palette`'s kinds. It tells a sensor's shapes and scale without making an env."""
    rng = rng_for("example")
    half_empty = np.append(palette, [EMPTY] * len(palette)).astype(np.uint8)
    grids = rng.choice(half_empty, (EXAMPLES, EXAMPLE_SIDE, EXAMPLE_SIDE))
    poses = rng.integers((1, 1, 0), (EXAMPLE_SIDE - 1, EXAMPLE_SIDE - 1, 4), (EXAMPLES, 3))
    which = np.arange(EXAMPLES)
    grids[which, poses[:, 0], poses[:, 1]] = EMPTY
    return Truth(look(grids, which, poses, Window.ahead(view_size), see_through=False), poses, lambda: (grids, which))
