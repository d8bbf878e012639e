"""Stepping the envs of a `World`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import Autoreset

from envmap.core.arrays import as_array, to_numbers
from envmap.core.seeding import seeded_generators
from envmap.errors import EnvmapError, naming, require
from envmap.grid.data.walks import Walk
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.batch import EnvBatch, Outcome
from envmap.grid.world.gym_api import iter_wrappers, reset_checked, step_checked
from envmap.grid.world.layouts import Layout

if TYPE_CHECKING:
    from envmap.worlds.gym import GymAdapter

TWO_LAYOUTS = "One seed made two layouts. Draw them from self.np_random, after super().reset(seed=seed)."


class GymBatch(EnvBatch):
    """Envs of a `World`. All that is read is checked and copied, since an env may reuse its arrays."""

    world: "GymAdapter"

    def __init__(self, world: "GymAdapter", bank: Sequence[Layout], count: int) -> None:
        super().__init__(world, bank, count)
        self.parser = world.parser
        self.readings = np.zeros((count, *world.facts.reading.shape), world.facts.reading.dtype)
        self.poses = np.zeros((count, 3), np.float32 if self.parser.sensor.has_free_poses else np.int64)
        self.grows = not (bank[0].is_whole or self.parser.size)
        self.observations: dict[int, Any] = {}
        self.classes: dict[int, Any] = {}  # each env's layout, as it last gave it
        self.endings = np.zeros((count, 2), bool)  # whether each env's latest step terminated, and did the task
        self.restarts_next = False
        self.has_read = False

    @property
    def action_space(self) -> gym.Space:  # type: ignore[override]
        return self.envs[0].action_space

    def reset(self, envs: np.ndarray, numbers: np.ndarray) -> None:
        super().reset(envs, numbers)
        self.endings[envs] = False
        for n, number in zip(envs.tolist(), numbers, strict=True):
            seed = self.bank[number].seed
            self.classes[n] = None
            with self._naming(n), seeded_generators("world", seed):
                self.envs[n] = self.envs.get(n) or self.world.take_env()
                self.read(n, reset_checked(self.envs[n], seed)[0])
                require(np.array_equal(self.grids[n], self.bank_grids[number]), TWO_LAYOUTS)

    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        self._unparsed: dict[int, tuple[Any, Any]] = {}
        outcome = super().step(actions, active)
        try:  # checking all at once is several times faster
            self._parse(self._unparsed)
        except EnvmapError:
            for env, raw in self._unparsed.items():
                with self._naming(env):
                    self._parse({env: raw})
        self.ended |= self.steps >= self.world.max_steps
        return outcome

    def step_env(self, env: int, action: Any) -> tuple[float, bool, bool]:
        try:
            observation, reward, terminated, truncated, _ = step_checked(self.envs[env], action)
            self._unparsed[env] = self._gather(env, observation, reads_pose=True)
        except EnvmapError:
            with self._naming(env):
                raise
        reward = np.asarray(reward).item()
        if terminated or truncated or self.steps[env] >= self.world.max_steps:
            self._judge(env, reward, terminated)
        return reward, terminated, truncated

    def note_ending(self, reward: Any, terminated: bool, truncated: bool) -> None:
        if terminated or truncated:
            self._judge(0, np.asarray(reward).item(), terminated)

    def _judge(self, env: int, reward: float, terminated: bool) -> None:
        success = self.world.world.success(self.envs[env], reward)
        self.endings[env] = terminated, (terminated and reward > 0) if success is None else bool(success)

    def has_won(self, outcome: Outcome) -> np.ndarray:
        return self.endings[:, 1]

    def read_tasks(self, envs: np.ndarray) -> np.ndarray:
        """float32 [envs, n]: the world's `task` in each."""
        tasks = parse_task([self.world.world.task(self.envs[env], self.observations[env]) for env in envs.tolist()])
        require(tasks.size == len(envs) * self.world.task_size, "task() must give as many numbers at each step.")
        return tasks.reshape(len(envs), -1).astype(np.float32)

    def follow(self, action: int, observation: Any, reads_pose: bool = True) -> None:
        super().follow(action, observation, reads_pose)
        self.restarts_next = any(isinstance(each, Autoreset) and each.autoreset for each in iter_wrappers(self.envs[0]))

    def has_restarted(self) -> bool:
        return self.restarts_next

    def read(self, env: int, observation: Any, reads_pose: bool = True) -> None:
        self._parse({env: self._gather(env, observation, reads_pose)})

    def _gather(self, env: int, observation: Any, reads_pose: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """One env's reading and pose, as it gives them."""
        world = self.world.world
        layout = self.bank[self.chosen[env]]
        self.observations[env] = observation
        reading = as_array(world.reading(self.envs[env], observation), "The readings").copy()
        if layout.is_whole:
            self._read_layout(env, layout.size)
        pose = as_array(world.pose(self.envs[env]), "The poses").copy() if reads_pose else None
        if pose is not None and pose.shape not in ((2,), (3,)):
            raise EnvmapError(f"pose() must return (x, y) or (x, y, heading), not {pose.tolist()}.")
        return reading, pose

    def _parse(self, gathered: dict[int, tuple[Any, Any]]) -> None:
        if not gathered:
            return
        envs = list(gathered)
        readings, poses = zip(*gathered.values(), strict=True)
        self.readings[envs] = self.parser.parse_readings(readings)
        if poses[0] is None:
            return
        sizes = zip(*(self.bank[number].size for number in self.chosen[envs].tolist()), strict=True)
        width, height = map(min, sizes)
        self.poses[envs] = self.parser.sensor.parse_poses(
            to_numbers(poses, "The poses"), None if self.grows else (width, height)
        )
        if self.grows:
            self._grow(self.parser.sensor.to_readings(self.readings[envs], self.poses[envs]))

    def _read_layout(self, env: int, size: tuple[int, int]) -> None:
        classes = self.world.world.layout(self.envs[env])
        if not np.array_equal(classes, self.classes[env]):
            kinds = self.parser.parse_layout(classes)
            require(
                kinds.shape == size, "The layout changes its size. Keep it fixed." if self.steps[env] else TWO_LAYOUTS
            )
            self.classes[env] = np.array(classes)
            self.grids = self.grids.copy()
            self.grids[env, : size[0], : size[1]] = kinds

    def _grow(self, read: Readings) -> None:
        """Make the map hold all that was read, with unseen cells around that."""
        box = read.box.widened(1)
        box = (box | self.box).checked() if self.has_read else box
        self.origin, self.size, self.has_read = box.low, box.size, True

    def _naming(self, env: int) -> AbstractContextManager[None]:
        return naming(f"{self.world.env_id}, in the episode of seed {self.bank[self.chosen[env]].seed}")

    def observations_of(self, env: int, model: Any = None) -> Callable[[], Any]:
        return lambda: self.observations[env]

    def to_stored(self, walk: Walk) -> Walk:
        layout = walk.layout if walk.layout.is_whole else self.parser.blank_layout(walk.layout.seed, self.world.size)
        return self.parser.to_stored(replace(walk, layout=layout))

    def close(self) -> None:
        self.world.idle_envs += self.envs.values()
        self.envs.clear()


def parse_task(given: Any) -> np.ndarray:
    return to_numbers(() if given is None else given, "The numbers of task()").ravel()
