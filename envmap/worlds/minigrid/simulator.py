"""MiniGrid's batches: a simulator of its basic rules on arrays, and stock envs for worlds with further rules."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from envmap.errors import require
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.truth import Truth, pose_of, unwrap_minigrid
from envmap.grid.world.actions import ALL_ACTIONS, DONE, DROP, FORWARD, PICK_UP, RIGHT, TOGGLE
from envmap.grid.world.batch import Batch, EnvBatch, Outcome
from envmap.grid.world.cells import (
    CODES,
    EMPTY,
    ENDS_WALK,
    IS_BOX,
    IS_CUSTOM,
    IS_DOOR,
    IS_GOAL,
    IS_LOCKED,
    PORTABLE,
    SAFE,
    TOGGLED,
    WALKABLE,
    WALL,
    to_kinds,
    unlocks,
)
from envmap.grid.world.jit import compiled
from envmap.grid.world.layouts import NO_TARGET, Layout
from envmap.grid.world.sight import HEADINGS, Window, agent_cell, look
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.tiles import note_custom_objects
from envmap.worlds.minigrid.envs import read_layout, read_mission, reset, symbolic_view
from envmap.worlds.minigrid.stock_wrappers import KNOWN_WRAPPERS, choose_wrappers, find_wrappers, observer


class MiniGridBatch(Batch):
    """A batch whose readings are MiniGrid's views, from which any other sensor's are simulated."""

    action_space = gym.spaces.Discrete(ALL_ACTIONS)
    margin = WALL

    def __init__(self, world: WorldSpec, bank: Sequence[Layout], count: int) -> None:
        super().__init__(world, bank, count)
        self.readings = np.zeros((count, world.view_size, world.view_size, 3), np.uint8)
        self.poses = np.zeros((count, 3), np.int64)
        self.bank_wanted = np.array([read_mission(layout.mission) for layout in bank], np.uint8)

    @property
    def wanted(self) -> np.ndarray:
        """Kinds [envs]: what each mission asks for."""
        return self.bank_wanted[self.chosen]

    def sense(self, sensor: Sensor, envs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return sensor.sense(Truth(self.readings[envs], self.poses[envs], lambda: (self.grids, envs)), rng)

    @abstractmethod
    def secrets(self, env: int) -> tuple[np.ndarray, tuple[int, int]]:
        """For oracles: what the boxes hold now, as kinds [x, y], and where the target is."""


def find_boxed(layout: Layout, size: tuple[int, ...]) -> np.ndarray:
    """Kinds [x, y]: what the box in each cell holds, or else empty."""
    boxed = np.full(size, EMPTY, np.uint8)
    for x, y, kind in layout.boxed:
        boxed[x, y] = kind
    return boxed


class Simulator(MiniGridBatch):
    """MiniGrid's basic rules on arrays, so that a reset is an index and not a call to MiniGrid."""

    def __init__(self, world: WorldSpec, bank: Sequence[Layout], count: int) -> None:
        super().__init__(world, bank, count)
        self.envs = np.arange(count)
        self.bank_boxed = np.array([find_boxed(layout, self.size) for layout in bank])
        self.bank_facts = np.array([(*each.start, *each.target, each.step_limit or world.max_steps) for each in bank])
        self.held, self.boxed_in_hand = np.empty((2, count), np.uint8)
        self.boxed = self.bank_boxed[self.chosen]
        self.targets = np.empty((count, 2), np.int64)
        self.limits = np.empty(count, np.int64)

    def reset(self, envs: np.ndarray, numbers: np.ndarray) -> None:
        super().reset(envs, numbers)
        facts = self.bank_facts[numbers]
        self.poses[envs] = facts[:, :3]
        self.targets[envs] = facts[:, 3:5]
        self.limits[envs] = facts[:, 5]
        self.held[envs] = self.boxed_in_hand[envs] = EMPTY
        self.boxed[envs] = self.bank_boxed[numbers]
        self.readings[envs] = self._look(envs)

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
        self.readings = self._look(self.envs)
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
        views[:, *agent_cell(self.world.view_size)] = CODES[self.held[envs]]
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


class StockBatch(MiniGridBatch, EnvBatch):
    """Stock MiniGrid envs, for worlds with rules of their own."""

    world: Any

    def __init__(self, world: WorldSpec, bank: Sequence[Layout], count: int) -> None:
        super().__init__(world, bank, count)
        self.contents: list[list[object]] = [[]] * count

    def reset(self, envs: np.ndarray, numbers: np.ndarray) -> None:
        super().reset(envs, numbers)
        for n, number in zip(envs.tolist(), numbers, strict=True):
            self.envs[n] = self.world.make_with_rules()  # a used env may remember its last layout
            self.contents[n] = []
            self.read(n, reset(self.envs[n], self.bank[number].seed))
            require(
                np.array_equal(self.grids[n], self.bank_grids[number]),
                f"{self.world.env_id} made two layouts from one seed. Draw its random numbers from self.np_random.",
            )

    def step_env(self, env: int, action: Any) -> tuple[float, bool, bool]:
        observation, reward, terminated, truncated, _ = self.envs[env].step(action)
        self.read(env, observation)
        return reward, terminated, truncated

    def read(self, env: int, observation: Any, reads_pose: bool = True) -> None:
        inner = unwrap_minigrid(self.envs[env])
        self.readings[env] = symbolic_view(self.envs[env], observation)
        self.poses[env] = pose_of(inner)
        # Encoding a whole grid costs several steps, and most steps change nothing.
        contents = [thing and thing.encode() for thing in inner.grid.grid]
        if contents != self.contents[env]:
            self.grids = self.grids.copy()
            self.grids[env] = to_kinds(inner.grid.encode())
            self.contents[env] = contents
            if IS_CUSTOM[self.grids[env]].any():
                note_custom_objects(inner.grid)

    def secrets(self, env: int) -> tuple[np.ndarray, tuple[int, int]]:
        now = read_layout(unwrap_minigrid(self.envs[env]), 0, CODES[self.grids[env]])
        return find_boxed(now, now.size), now.target

    def unwrapped(self) -> list[MiniGridEnv]:
        """The envs as they are now."""
        return [unwrap_minigrid(env) for env in self.envs.values()]

    def observations_of(self, env: int, model: Any = None) -> Callable[[], Any]:
        inner = unwrap_minigrid(self.envs[env])
        if model is None:
            return inner.gen_obs
        space = model.observation_space
        stacks = find_wrappers(space, inner)
        require(
            stacks,
            f"It takes observations of shape {space.shape}, in {' '.join(str(space).split())[:80]}, which this env "
            f"does not give under {KNOWN_WRAPPERS}. Check --env, or wrap the model in a my_package.module:policy.",
        )
        return observer(inner, choose_wrappers(stacks, getattr(model, "_last_obs", None)))
