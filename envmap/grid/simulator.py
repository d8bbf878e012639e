"""Many worlds stepped at once: the batched simulator, and stock MiniGrid behind the same interface."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from minigrid.core.actions import Actions
from minigrid.minigrid_env import MiniGridEnv

from envmap.errors import require
from envmap.grid.cells import ENDS_WALK, IS_GOAL, WALKABLE, kinds_of
from envmap.grid.layouts import Bank, Layout
from envmap.grid.sight import HEADINGS, look
from envmap.grid.worlds import World, pose_of, reset

LEFT, RIGHT, FORWARD = int(Actions.left), int(Actions.right), int(Actions.forward)
NAVIGATION_ACTIONS = 3


class Outcome(NamedTuple):
    """Of one step, each [envs]. Rewards are the env's own."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Batch(Protocol):
    """Envs of one world. `step` replaces `poses` and `views`, and never writes into them."""

    world: World
    poses: np.ndarray  # [envs, 3]
    views: np.ndarray  # [envs, side, side, 3]
    changing: bool  # whether a step may change a grid

    @property
    def grids(self) -> np.ndarray:
        """The true grids as they are now: kinds [envs, x, y]."""

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        """Step the envs where `active` is true. The others' outcomes mean nothing."""


def can_simulate(world: World) -> bool:
    """Whether the world keeps MiniGrid's basic rules, under which walking changes no grid."""
    env_class = type(world.make())
    rules = ("step", "gen_obs", "gen_obs_grid", "_reward")
    return all(getattr(env_class, rule) is getattr(MiniGridEnv, rule) for rule in rules)


def start_batch(world: World, layouts: Sequence[Layout]) -> Batch:
    """One env per layout, on the fastest engine that is exact for turning and moving in this world."""
    if can_simulate(world):
        return Simulator(world, Bank.of(layouts), np.arange(len(layouts)))
    return StockBatch(world, layouts)


class Simulator:
    """Navigation in unchanging worlds, over a bank of layouts."""

    changing = False

    def __init__(self, world: World, bank: Bank, layouts: np.ndarray) -> None:
        self.world, self.bank = world, bank
        self.layouts = np.array(layouts, dtype=np.int64)
        self.poses = bank.starts[self.layouts]
        self.steps = np.zeros(len(self.layouts), dtype=np.int64)
        self.views = self._look(slice(None))

    @property
    def grids(self) -> np.ndarray:
        return self.bank.grids[self.layouts]

    def reset(self, envs: np.ndarray, layouts: np.ndarray) -> None:
        self.poses, self.views = self.poses.copy(), self.views.copy()
        self.layouts[envs], self.poses[envs], self.steps[envs] = layouts, self.bank.starts[layouts], 0
        self.views[envs] = self._look(envs)

    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        require(((actions >= 0) & (actions <= FORWARD)).all(), "The simulator takes only actions 0, 1 and 2.")
        places, directions = self.poses[:, :2], self.poses[:, 2]
        ahead = (places + HEADINGS[directions]).clip(0, np.subtract(self.world.size, 1))
        facing = self.bank.grids[self.layouts, ahead[:, 0], ahead[:, 1]]
        moves = (actions == FORWARD) & WALKABLE[facing] & active
        turns = ((actions == RIGHT).astype(np.int64) - (actions == LEFT)) * active

        self.poses = np.column_stack([np.where(moves[:, None], ahead, places), (directions + turns) % 4])
        self.steps += active
        self.views = self._look(slice(None))
        rewards = (moves & IS_GOAL[facing]) * (1 - 0.9 * self.steps / self.world.max_steps)
        return Outcome(rewards, moves & ENDS_WALK[facing], self.steps >= self.world.max_steps)

    def _look(self, envs: np.ndarray | slice) -> np.ndarray:
        world = self.world
        return look(self.bank.grids, self.layouts[envs], self.poses[envs], world.view_size, world.see_through)


class StockBatch:
    """Stock MiniGrid envs stepped one by one, for worlds with rules of their own."""

    changing = True

    def __init__(self, world: World, layouts: Sequence[Layout]) -> None:
        self.world = world
        self.envs = [world.make() for _ in layouts]
        self.views = np.stack([reset(env, layout.seed) for env, layout in zip(self.envs, layouts, strict=True)])
        self.poses = np.array([pose_of(env) for env in self.envs])
        self.grids = Bank.of(layouts).grids

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        self.views, self.poses, self.grids = self.views.copy(), self.poses.copy(), self.grids.copy()
        outcome = Outcome(np.zeros(len(active)), np.zeros_like(active), np.zeros_like(active))
        for n in np.flatnonzero(active):
            env = self.envs[n]
            obs, outcome.rewards[n], outcome.terminated[n], outcome.truncated[n], _ = env.step(int(actions[n]))
            self.views[n], self.poses[n], self.grids[n] = (obs["image"], pose_of(env), kinds_of(env.grid.encode()))
        return outcome
