"""Agents whose actions may do nothing, and who may not be told their pose."""

from typing import Any

import numpy as np

from envmap.agents.base import Agent
from envmap.config import Posing
from envmap.grid.data.walks import STOP, Policy
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.truth import truth_in_batch
from envmap.grid.tracking.following import Follower
from envmap.grid.world.simulator import Batch, Believed
from envmap.grid.world.worlds import World


class Slipping(Agent):
    """Another agent, each of whose actions does nothing with the chance `slip`."""

    def __init__(self, agent: Agent, slip: float) -> None:
        self.name = agent.name
        self.needs_stock = agent.needs_stock
        self.agent = agent
        self.slip = slip

    def check_fits(self, world: World) -> None:
        self.agent.check_fits(world)

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return self.agent.start(batch, rng)


class Believing(Slipping):
    """It is also given the poses that `mapper` believes. They are those that scores and pictures find again."""

    def __init__(self, agent: Agent, mapper: Mapper, posing: Posing) -> None:
        super().__init__(agent, posing.slip)
        self.mapper = mapper
        self.posing = posing

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        believed: Any = Believed(batch)
        follow = self.agent.start(believed, rng)
        followers = [Follower(self.mapper, batch.world.size, self.posing) for _ in batch.poses]
        noise = [reading_rng(seed) for seed in batch.bank.seeds]
        actions = np.zeros(len(followers), np.int64)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            believed.poses = believed.poses.copy()
            for n in np.flatnonzero(actions != STOP):
                reading = self.mapper.sensor.sense(truth_in_batch(batch, np.array([n])), noise[n])[0]
                believed.poses[n] = followers[n].look(actions[n], reading, poses[n])
            actions[:] = np.where(actions == STOP, STOP, follow(views, believed.poses))
            return actions.copy()

        return act
