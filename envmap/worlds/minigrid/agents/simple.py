"""The simplest walkers: at random, and to the pose that was visited least."""

from itertools import count

import numpy as np

from envmap.config import LEAST_VISITED_STEPS
from envmap.grid.data.walks import Policy
from envmap.grid.world.actions import FORWARD, LEFT, NAVIGATION_ACTIONS, RIGHT, STOP, TOGGLE
from envmap.grid.world.batch import Batch
from envmap.grid.world.cells import SAFE, SHUT_DOOR
from envmap.grid.world.sight import HEADINGS, faced
from envmap.worlds.minigrid.agents.base import MiniGridAgent
from envmap.worlds.minigrid.policy.routes import keep_walking


class RandomAgent(MiniGridAgent):
    """Turns or moves at random, but never onto lava or the goal."""

    name = "random"
    needs_env = False

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return lambda views, poses: keep_walking(rng.integers(NAVIGATION_ACTIONS, size=len(poses)), views)


class LeastVisited(MiniGridAgent):
    """The tracking protocol's walk: toward the pose that it has been in least, never onto lava or the goal."""

    name = "least-visited"
    needs_env = False

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        visits = np.zeros((len(batch.poses), *batch.size, 4))
        envs = np.arange(len(visits))
        steps = count()

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            visits[envs, *poses.T] += 1
            ahead = faced(views)
            after = after_each_move(visits, poses)
            after[~(SAFE | SHUT_DOOR)[ahead], FORWARD] = np.inf
            actions = (after + rng.random(after.shape)).argmin(axis=1)
            actions[(actions == FORWARD) & SHUT_DOOR[ahead]] = TOGGLE
            return actions if next(steps) < LEAST_VISITED_STEPS else np.full_like(actions, STOP)

        return act


def after_each_move(values: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """[envs, x, y, direction] -> [envs, action]: at the poses that turning and moving lead to."""
    envs = np.arange(len(poses))
    x, y, direction = poses.T
    ahead = (poses[:, :2] + HEADINGS[direction]).clip(0, np.subtract(values.shape[1:3], 1))
    after = np.empty((len(poses), NAVIGATION_ACTIONS))
    after[:, LEFT] = values[envs, x, y, (direction - 1) % 4]
    after[:, RIGHT] = values[envs, x, y, (direction + 1) % 4]
    after[:, FORWARD] = values[envs, ahead[:, 0], ahead[:, 1], direction]
    return after
