"""Many worlds stepped at once: the batched simulator, and stock MiniGrid behind the same interface."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import NO_ACTION
from envmap.errors import require
from envmap.grid.world.cells import (
    CODES,
    EMPTY,
    ENDS_WALK,
    IS_BOX,
    IS_DOOR,
    IS_GOAL,
    IS_LOCKED,
    IS_OWN,
    PORTABLE,
    SAFE,
    TOGGLED,
    WALKABLE,
    to_kinds,
    unlocks,
)
from envmap.grid.world.envs import (
    ALL_ACTIONS,
    DONE,
    DROP,
    FORWARD,
    PICK_UP,
    RIGHT,
    TOGGLE,
    pose_of,
    reset,
    symbolic_view,
    unwrap_minigrid,
)
from envmap.grid.world.jit import compiled
from envmap.grid.world.layouts import NO_TARGET, Bank
from envmap.grid.world.sight import HEADINGS, Window, look, own_cell
from envmap.grid.world.tiles import note_own_objects
from envmap.grid.world.worlds import WorldSpec, read_layout


class Outcome(NamedTuple):
    """Of one step, each [envs]. Rewards are the env's own."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Batch(ABC):
    """Envs of one world. `step` and `reset` replace `poses`, `views` and `grids`, and never write into them."""

    def __init__(self, world: WorldSpec, bank: Bank, layouts: np.ndarray) -> None:
        count = len(layouts)
        self.world = world
        self.bank = bank
        self.poses = bank.starts[layouts]  # [envs, 3]
        self.views = np.zeros((count, world.view_size, world.view_size, 3), np.uint8)
        self.grids = bank.grids[layouts]  # kinds [envs, x, y]: the truth as it is now
        self.steps = np.zeros(count, np.int64)  # since the reset
        self.actions = np.full(count, NO_ACTION)  # the latest, or NO_ACTION after a reset
        self.ended = np.zeros(count, bool)
        self.wanted = bank.wanted[layouts]  # kinds: what each mission asks for
        self.reset(np.arange(count), layouts)

    def reset(self, envs: np.ndarray, layouts: np.ndarray) -> None:
        """Start these envs again, on these layouts of the bank."""
        self._copy_arrays()
        self.grids[envs] = self.bank.grids[layouts]
        self.poses[envs] = self.bank.starts[layouts]
        self.steps[envs] = 0
        self.ended[envs] = False
        self.actions[envs] = NO_ACTION
        self.wanted[envs] = self.bank.wanted[layouts]

    @abstractmethod
    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        """Step the envs where `active` is true. The others' outcomes mean nothing."""

    @abstractmethod
    def secrets(self, env: int) -> tuple[np.ndarray, tuple[int, int]]:
        """For oracles: what the boxes hold now, as kinds [x, y], and where the target is."""

    def _copy_arrays(self) -> None:
        self.grids = self.grids.copy()
        self.poses = self.poses.copy()
        self.views = self.views.copy()


class Believed:
    """A batch as its agents know it who are not told their poses."""

    def __init__(self, real: Batch) -> None:
        self.real = real
        self.poses = real.poses

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


def real_batch(batch: Batch) -> Batch:
    """With its true poses, for making readings and for oracles."""
    return batch.real if isinstance(batch, Believed) else batch


def start_batch(world: WorldSpec, bank: Bank, layouts: np.ndarray | None = None, stock: bool = False) -> Batch:
    """An env for each of `layouts`, or of the whole bank, on the fastest engine that is exact for this world."""
    engine = Simulator if world.source.keeps_basic_rules and not stock else StockBatch
    return engine(world, bank, np.arange(len(bank.seeds)) if layouts is None else layouts)


class Simulator(Batch):
    """MiniGrid's basic rules on arrays, over a bank of layouts."""

    def __init__(self, world: WorldSpec, bank: Bank, layouts: np.ndarray) -> None:
        self.envs = np.arange(len(layouts))
        self.held = np.empty(len(layouts), np.uint8)
        self.boxed = bank.boxed[layouts]
        self.boxed_in_hand = np.empty_like(self.held)
        self.targets = bank.targets[layouts]
        self.limits = np.full(len(layouts), world.max_steps)
        super().__init__(world, bank, layouts)

    def reset(self, envs: np.ndarray, layouts: np.ndarray) -> None:
        super().reset(envs, layouts)
        self.held[envs] = self.boxed_in_hand[envs] = EMPTY
        self.boxed[envs] = self.bank.boxed[layouts]
        self.targets[envs] = self.bank.targets[layouts]
        if self.bank.step_limits is not None:
            self.limits[envs] = self.bank.step_limits[layouts]
        self.views[envs] = self._look(envs)

    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        highest = actions.max()
        require(actions.min() >= 0 and highest < ALL_ACTIONS, "MiniGrid's actions are 0 to 6.")
        self.actions = actions.astype(np.int64)
        actions = np.where(active, actions, np.int64(DONE))
        self.poses, ahead, facing, moves = _move(self.grids, self.poses, actions)
        wins = moves & IS_GOAL[facing]
        if highest > FORWARD:
            wins |= self._handle(actions, ahead, facing)

        self.steps += active
        self.views = self._look(self.envs)
        rewards = wins * (1 - 0.9 * (self.steps / self.limits))
        outcome = Outcome(rewards, wins | (moves & ENDS_WALK[facing]), self.steps >= self.limits)
        self.ended |= outcome.terminated | outcome.truncated
        return outcome

    def secrets(self, env: int) -> tuple[np.ndarray, tuple[int, int]]:
        x, y = self.targets[env].tolist()
        return self.boxed[env], (x, y)

    def _handle(self, actions: np.ndarray, ahead: np.ndarray, facing: np.ndarray) -> np.ndarray:
        """Picks up, drops and toggles. Returns whether that has done each env's task."""
        picks = (actions == PICK_UP) & PORTABLE[facing] & (self.held == EMPTY)
        swaps = picks | ((actions == DROP) & (facing == EMPTY))
        toggles = (actions == TOGGLE) & (~IS_LOCKED[facing] | unlocks(self.held, facing))
        opens_a_box = toggles & IS_BOX[facing]
        cell = (self.envs, ahead[:, 0], ahead[:, 1])
        inside = self.boxed[cell]
        after = np.where(swaps, self.held, np.where(opens_a_box, inside, np.where(toggles, TOGGLED[facing], facing)))
        if not (opens_a_box | (after != facing)).any():
            return np.zeros_like(picks)
        self.grids = self.grids.copy()
        self.grids[cell] = after
        self.held = np.where(swaps, facing, self.held)
        self.boxed[cell] = np.where(swaps, self.boxed_in_hand, np.where(opens_a_box, EMPTY, inside))
        self.boxed_in_hand = np.where(swaps, inside, self.boxed_in_hand)
        at_the_target = (ahead == self.targets).all(axis=1)
        self.targets[at_the_target & opens_a_box] = NO_TARGET  # an opened box is gone
        return at_the_target & (picks | (toggles & IS_DOOR[after] & SAFE[after]))

    def _look(self, envs: np.ndarray) -> np.ndarray:
        views = look(self.grids, envs, self.poses[envs], Window.ahead(self.world.view_size), self.world.see_through)
        views[:, *own_cell(self.world.view_size)] = CODES[self.held[envs]]
        return views


@compiled
def _move(
    grids: np.ndarray, poses: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per env: the next pose, the place and kind of the cell that it faced, and whether it stepped there."""
    envs, width, height = grids.shape
    after = poses.copy()
    ahead = np.empty((envs, 2), np.int64)
    facing = np.empty(envs, np.uint8)
    moves = np.zeros(envs, np.bool_)
    for n in range(envs):
        x = ahead[n, 0] = min(max(poses[n, 0] + HEADINGS[poses[n, 2], 0], 0), width - 1)
        y = ahead[n, 1] = min(max(poses[n, 1] + HEADINGS[poses[n, 2], 1], 0), height - 1)
        facing[n] = grids[n, x, y]
        if actions[n] == FORWARD and WALKABLE[facing[n]]:
            after[n, 0] = x
            after[n, 1] = y
            moves[n] = True
        elif actions[n] < FORWARD:
            after[n, 2] = (poses[n, 2] + (1 if actions[n] == RIGHT else 3)) % 4
    return after, ahead, facing, moves


class StockBatch(Batch):
    """Stock MiniGrid envs stepped one by one, for worlds with rules of their own."""

    def __init__(self, world: WorldSpec, bank: Bank, layouts: np.ndarray) -> None:
        self.envs: dict[int, gym.Env] = {}
        self.contents: list[list[object]] = [[]] * len(layouts)
        super().__init__(world, bank, layouts)

    def reset(self, envs: np.ndarray, layouts: np.ndarray) -> None:
        super().reset(envs, layouts)
        for n, layout in zip(envs.tolist(), layouts, strict=True):
            self.envs[n] = self.world.make_with_rules()  # a used env may remember its last layout
            self.contents[n] = []
            self._read(n, reset(self.envs[n], self.bank.seeds[layout]))
            require(
                np.array_equal(self.grids[n], self.bank.grids[layout]),
                f"{self.world.env_id} made two layouts from one seed. Draw its random numbers from self.np_random.",
            )

    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        self._copy_arrays()
        self.actions = actions.astype(np.int64)
        rewards = np.zeros(len(actions))
        terminated, truncated = np.zeros((2, len(actions)), bool)
        for n in np.flatnonzero(np.broadcast_to(active, len(actions))).tolist():
            observation, rewards[n], terminated[n], truncated[n], _ = self.envs[n].step(int(actions[n]))
            self._read(n, observation)
        self.steps += active
        self.ended |= terminated | truncated
        return Outcome(rewards, terminated, truncated)

    def secrets(self, env: int) -> tuple[np.ndarray, tuple[int, int]]:
        now = read_layout(unwrap_minigrid(self.envs[env]), 0, CODES[self.grids[env]])
        return Bank.stack([now]).boxed[0], now.target

    def unwrapped(self) -> list[MiniGridEnv]:
        """The envs as they are now, for whoever reads their observations."""
        return [unwrap_minigrid(env) for env in self.envs.values()]

    def _read(self, n: int, observation: Any) -> None:
        env = unwrap_minigrid(self.envs[n])
        self.views[n] = symbolic_view(self.envs[n], observation)
        self.poses[n] = pose_of(env)
        # Encoding a whole grid costs several steps, and most steps change nothing.
        contents = [thing and thing.encode() for thing in env.grid.grid]
        if contents != self.contents[n]:
            self.grids[n] = to_kinds(env.grid.encode())
            self.contents[n] = contents
            if IS_OWN[self.grids[n]].any():
                note_own_objects(env.grid)
