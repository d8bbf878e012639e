"""The scripted agents of a `World`, with the random walker, which suits any action space."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from envmap.grid.data.walks import Policy
from envmap.grid.rl.agents import Agent, env_by_env
from envmap.grid.world.batch import Batch, real_batch
from envmap.worlds.gym_batch import GymBatch
from envmap.worlds.routes.frontier import Frontier

CHANGE_OF_COURSE = 0.15  # its chance at each step of the random walker
HELD_UP = 0.7  # of its stride: a shorter move means that something is in the way


class KeepCourse(Agent):
    """Repeats a random action for a while, as long as that moves it freely."""

    name = "random"
    reads_poses = False  # but for whether it has moved

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return env_by_env([self._policy(real_batch(batch), env, rng) for env in range(len(batch.poses))])

    def _policy(self, batch: GymBatch, env: int, rng: np.random.Generator) -> Callable[[np.ndarray], int]:
        space = batch.envs[env].action_space
        space.seed(int(rng.integers(2**31)))
        action = place = None
        stride = 0.0  # its longest so far, up to a cell

        def act(pose: np.ndarray) -> int:
            nonlocal action, place, stride
            before, place = place, pose[:2].tolist()
            moved = math.dist(before or place, place)
            stride = max(stride, min(moved, 1))
            if moved <= HELD_UP * stride or rng.random() < CHANGE_OF_COURSE:
                action = space.sample()
            return batch.number(env, action)

        return act


WORLD_AGENTS: Mapping[str, Agent] = {
    agent.name: agent for agent in (Frontier(), Frontier("frontier-to-goal", seeks_goal=True), KeepCourse())
}
