"""Agents that change what another does: it strays, stops, or is not told its pose."""

import math
from typing import Any

import numpy as np

from envmap.config import PoseConfig
from envmap.errors import require
from envmap.grid.data.walks import Policy
from envmap.grid.localisation.pose_source import Follower, filter_for
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.agents import Agent, WrappedAgent
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.world.actions import STOP
from envmap.grid.world.batch import Batch, Believed


class Wandering(WrappedAgent):
    """Another agent that now and then acts at random; each walk draws its own rate, up to `most`."""

    def __init__(self, agent: Agent, roaming: Agent, most: float) -> None:
        super().__init__(agent)
        self.roaming = roaming
        self.most = most

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        follow = self.agent.start(batch, rng)
        roam = self.roaming.start(batch, rng)
        # Half of the walks stay as the agent would make them.
        rates = rng.uniform(-self.most, self.most, size=len(batch.poses))
        return lambda readings, poses: np.where(
            rng.random(len(poses)) < rates, roam(readings, poses), follow(readings, poses)
        )


class Stopping(WrappedAgent):
    """Another agent, stopped once the mapper expects fewer than `errors` wrong cells.

    Each lone thing that all layouts have, such as the goal, counts as a wrong cell until it is on the map.
    """

    def __init__(self, agent: Agent, runner: Runner, errors: float) -> None:
        require(0 < errors < math.inf, f"--until-errors is a number of cells above 0, such as 0.5, not {errors}.")
        super().__init__(agent)
        self.runner = runner
        self.errors = errors

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        follow = self.agent.start(batch, rng)
        envs = np.arange(len(batch.poses))
        maps = BatchMaps(self.runner, batch)
        world: Any = batch.world
        lone_kinds = np.intersect1d(world.lone_kinds, self.runner.network.palette)
        is_missing = np.ones((len(envs), len(lone_kinds)), bool)

        def act(readings: np.ndarray, poses: np.ndarray) -> np.ndarray:
            maps.look(envs)
            drawn = maps.decoded
            is_missing[:] &= ~(drawn.kinds[..., None] == lone_kinds).any(axis=(1, 2))
            errors = np.maximum(drawn.expected_errors, is_missing.sum(axis=1))
            return np.where(errors < self.errors, STOP, follow(readings, poses))

        return act


class Believing(WrappedAgent):
    """Another agent, given the poses that the mapper believes. They are those that scores and pictures find again."""

    def __init__(self, agent: Agent, runner: Runner, pose_config: PoseConfig) -> None:
        super().__init__(agent, pose_config.slip)
        self.runner = runner
        self.pose_config = pose_config

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        believed: Any = Believed(batch)
        follow = self.agent.start(believed, rng)
        pose_filter = filter_for(self.runner, self.pose_config)
        followers = [Follower(self.runner, batch.frame, pose_filter) for _ in batch.poses]
        noise = [reading_rng(layout.seed) for layout in batch.layouts]
        actions = np.zeros(len(followers), np.int64)

        def act(readings: np.ndarray, poses: np.ndarray) -> np.ndarray:
            believed.poses = believed.poses.copy()
            for n in np.flatnonzero(actions != STOP):
                reading = batch.sense(self.runner.sensor, np.array([n]), noise[n])[0]
                believed.poses[n] = followers[n].look(actions[n], reading, poses[n])
            actions[:] = np.where(actions == STOP, STOP, follow(readings, believed.poses))
            return actions.copy()

        return act
