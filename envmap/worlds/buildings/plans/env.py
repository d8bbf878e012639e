"""Plans as MiniGrid envs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Wall, WorldObj
from minigrid.minigrid_env import MiniGridEnv

from envmap.errors import require
from envmap.grid.world.cells import CODES, EMPTY, ENDS_WALK, IS_WALL, OUTSIDE, SAFE, UNSEEN, WALL, to_kinds
from envmap.grid.world.layouts import Layout
from envmap.grid.world.paths import largest_floor
from envmap.grid.world.sight import Pose
from envmap.worlds.buildings.plans.plan import Plan
from envmap.worlds.buildings.plans.scaling import add_outer_walls

LONGEST_BY_DEFAULT = 2000  # steps

_NEVER_CHANGES = IS_WALL | ENDS_WALK | np.isin(np.arange(len(CODES)), (OUTSIDE, EMPTY))


class Outside(Wall):
    """Beyond a building's walls."""

    def encode(self) -> tuple[int, int, int]:
        return 0, 0, 0


class ArrayGrid(Grid):
    """A grid that knows its kinds until something is put into it, so that reading a large plan costs nothing."""

    def __init__(self, kinds: np.ndarray) -> None:
        super().__init__(*kinds.shape)
        flat = kinds.T.ravel()
        shared = np.full(len(CODES), None)
        for kind in np.flatnonzero(np.bincount(flat)).tolist():
            shared[kind] = _thing(kind)
        self.grid = shared[flat].tolist()
        for place in np.flatnonzero(~_NEVER_CHANGES[flat]):
            self.grid[place] = _thing(flat[place])
        self.kinds = kinds if _NEVER_CHANGES[kinds].all() else None

    def set(self, i: int, j: int, v: WorldObj | None) -> None:
        self.kinds = None
        super().set(i, j, v)


def _thing(kind: int) -> WorldObj | None:
    return Outside() if kind == OUTSIDE else WorldObj.decode(*CODES[kind].tolist())


class _KindsEnv(MiniGridEnv):
    def __init__(self, size: tuple[int, ...], **kwargs: Any) -> None:
        kwargs.setdefault("max_steps", min(4 * size[0] * size[1], LONGEST_BY_DEFAULT))
        super().__init__(MissionSpace(_mission), width=size[0], height=size[1], **kwargs)

    def _lay_out(self, kinds: np.ndarray, start: Pose) -> None:
        self.grid = ArrayGrid(kinds)
        self.agent_pos = start[:2]
        self.agent_dir = start[2]
        self.mission = _mission()


def _mission() -> str:
    return "explore"


class PlanEnv(_KindsEnv):
    """A MiniGrid env with a cell for each of the plan's, in which unknown cells are walls.

    It gets a wall all round if floor touches the plan's edge. The agent starts where the plan says, or else anywhere in
    its largest connected part. Further keywords are `MiniGridEnv`'s.
    """

    def __init__(self, plan: Plan, **kwargs: Any) -> None:
        require(isinstance(plan, Plan), "Expected a plan. Get one from envmap.read_plan(path).")
        kinds = to_kinds(plan.grid)
        require(SAFE[kinds].any(), "This plan has no floor to stand on.")
        kinds, shift = add_outer_walls(kinds)
        self._kinds = np.where(kinds == UNSEEN, np.uint8(WALL), kinds)
        self._start = plan.start and (plan.start[0] + shift, plan.start[1] + shift, plan.start[2])
        super().__init__(kinds.shape, **kwargs)

    def _gen_grid(self, width: int, height: int) -> None:
        self._lay_out(self._kinds, self._start or random_start(self._kinds, self.np_random))


class SourceEnv(_KindsEnv):
    """A reset with a seed gives that seed's layout."""

    def __init__(self, layout_at: Callable[[int], Layout], size: tuple[int, int], **kwargs: Any) -> None:
        self._layout_at = layout_at
        super().__init__(size, **kwargs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._seed = int(self.np_random.integers(2**31)) if seed is None else seed
        return super().reset(seed=seed, options=options)

    def _gen_grid(self, width: int, height: int) -> None:
        layout = self._layout_at(self._seed)
        self._lay_out(to_kinds(layout.grid), layout.start)


def random_start(kinds: np.ndarray, rng: np.random.Generator) -> Pose:
    x, y = rng.choice(np.argwhere(largest_floor(kinds))).tolist()
    return x, y, int(rng.integers(4))
