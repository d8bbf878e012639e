"""Agents that need no training."""

import numpy as np

from envmap.agents.base import Agent, keep_walking
from envmap.grid.data.walks import Policy
from envmap.grid.world.paths import UNREACHABLE, actions_to_goal
from envmap.grid.world.sight import HEADINGS
from envmap.grid.world.simulator import FORWARD, LEFT, NAVIGATION_ACTIONS, RIGHT, Batch


class RandomAgent(Agent):
    """Turns or moves at random, but never onto lava or the goal."""

    name = "random"

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return lambda views, poses: keep_walking(rng.integers(NAVIGATION_ACTIONS, size=len(poses)), views)


class ShortestPathAgent(Agent):
    """An oracle: reads the true grid and takes the fewest actions to the goal. With no way there, it roams."""

    name = "shortest-path"

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        distances = actions_to_goal(batch.grids)
        roam = RandomAgent().start(batch, rng)
        envs = np.arange(len(distances))

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            x, y, direction = poses.T
            ahead = (poses[:, :2] + HEADINGS[direction]).clip(0, np.subtract(batch.world.size, 1))
            after = np.empty((len(poses), NAVIGATION_ACTIONS))
            after[:, LEFT] = distances[envs, x, y, (direction - 1) % 4]
            after[:, RIGHT] = distances[envs, x, y, (direction + 1) % 4]
            after[:, FORWARD] = distances[envs, ahead[:, 0], ahead[:, 1], direction]
            best = (after + rng.random(after.shape)).argmin(axis=1)  # the noise breaks ties only
            return np.where(after.min(axis=1) < UNREACHABLE, best, roam(views, poses))

        return act


class Wandering(Agent):
    """Another agent that now and then acts at random; each walk draws its own rate, up to `most`."""

    def __init__(self, agent: Agent, most: float) -> None:
        self.name = agent.name
        self.agent = agent
        self.most = most
        self.needs_stock = agent.needs_stock

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        follow = self.agent.start(batch, rng)
        roam = RandomAgent().start(batch, rng)
        # Half of the walks stay as the agent would make them.
        rates = rng.uniform(-self.most, self.most, size=len(batch.poses))
        return lambda views, poses: np.where(rng.random(len(poses)) < rates, roam(views, poses), follow(views, poses))
