"""Agents that change what another does: it slips, strays, stops, strides, or is not told its pose."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from envmap.agents.base import Agent
from envmap.agents.scripted.simple import RandomAgent
from envmap.config import ACTIONS_PER_SCAN, PoseConfig
from envmap.errors import require
from envmap.grid.data.walks import STOP, Policy, Walk, jump_along
from envmap.grid.localisation.pose_source import Follower, filter_for
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.mapping.runner import Runner
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.truth import truth_in_batch
from envmap.grid.world.layouts import Layout
from envmap.grid.world.simulator import Batch, Believed
from envmap.grid.world.worlds import WorldSpec


class WrappedAgent(Agent):
    """Acts as `agent` does."""

    def __init__(self, agent: Agent, slip: float = 0.0) -> None:
        self.name = agent.name
        self.needs_stock = agent.needs_stock
        self.agent = agent
        self.slip = slip

    def check_fits(self, world: WorldSpec) -> None:
        self.agent.check_fits(world)

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return self.agent.start(batch, rng)


class Wandering(WrappedAgent):
    """Another agent that now and then acts at random; each walk draws its own rate, up to `most`."""

    def __init__(self, agent: Agent, most: float) -> None:
        super().__init__(agent)
        self.most = most

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        follow = self.agent.start(batch, rng)
        roam = RandomAgent().start(batch, rng)
        # Half of the walks stay as the agent would make them.
        rates = rng.uniform(-self.most, self.most, size=len(batch.poses))
        return lambda views, poses: np.where(rng.random(len(poses)) < rates, roam(views, poses), follow(views, poses))


class Stopping(WrappedAgent):
    """Another agent, stopped once the mapper expects fewer than `errors` wrong cells."""

    def __init__(self, agent: Agent, runner: Runner, errors: float) -> None:
        require(0 < errors < math.inf, f"--until-errors is a number of cells above 0, such as 0.5, not {errors}.")
        super().__init__(agent)
        self.runner = runner
        self.errors = errors

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        follow = self.agent.start(batch, rng)
        envs = np.arange(len(batch.poses))
        maps = BatchMaps(self.runner, batch)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            maps.look(envs)
            return np.where(maps.decoded.expected_errors < self.errors, STOP, follow(views, poses))

        return act


class Striding(WrappedAgent):
    """Another agent, of whose walk only the poses that it scans at are kept. Those are then its steps."""

    def walk(
        self, world: WorldSpec, layouts: Sequence[Layout], rng: np.random.Generator, limit: int | None = None
    ) -> list[Walk]:
        actions = ACTIONS_PER_SCAN * limit if limit else world.max_steps
        walks = []
        for whole in layouts:
            layout = whole if self.needs_stock else whole.trim()
            (walk,) = self.agent.walk(replace(world, size=layout.size, max_steps=actions), [layout], rng, actions)
            walks.append(jump_along(layout, walk.poses[::ACTIONS_PER_SCAN], world.view_size))
        return walks


class Believing(WrappedAgent):
    """It is also given the poses that the mapper believes. They are those that scores and pictures find again."""

    def __init__(self, agent: Agent, runner: Runner, pose_config: PoseConfig) -> None:
        super().__init__(agent, pose_config.slip)
        self.runner = runner
        self.pose_config = pose_config

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        believed: Any = Believed(batch)
        follow = self.agent.start(believed, rng)
        pose_filter = filter_for(self.runner, self.pose_config)
        followers = [Follower(self.runner, batch.world.size, pose_filter) for _ in batch.poses]
        noise = [reading_rng(seed) for seed in batch.bank.seeds]
        actions = np.zeros(len(followers), np.int64)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            believed.poses = believed.poses.copy()
            for n in np.flatnonzero(actions != STOP):
                reading = self.runner.sensor.sense(truth_in_batch(batch, np.array([n])), noise[n])[0]
                believed.poses[n] = followers[n].look(actions[n], reading, poses[n])
            actions[:] = np.where(actions == STOP, STOP, follow(views, believed.poses))
            return actions.copy()

        return act
