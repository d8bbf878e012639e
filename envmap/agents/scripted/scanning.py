"""`frontier` and `information-gain` for a mapper with a range sensor. They know only what its scans have shown.

`information-gain` casts rays from each frontier through the predicted map, and goes for the most expected new floor a
metre. Both scan at every fifth action, which `explore` counts as one step of at most 1 m.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from envmap.agents.base import Agent
from envmap.agents.scripted.navigating import Navigator
from envmap.config import ACTIONS_PER_SCAN, ScanPlannerConfig
from envmap.grid.data.walks import STOP, Policy, Walk, jumps
from envmap.grid.mapping.fusion import Knowledge, update_in_place
from envmap.grid.mapping.mapper import Mapper, network_of, runner_of
from envmap.grid.sensors.range import Range
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.sensors.truth import truth_in_batch
from envmap.grid.world.cells import EMPTY
from envmap.grid.world.layouts import Layout
from envmap.grid.world.sight import HEADINGS
from envmap.grid.world.simulator import FORWARD, LEFT, RIGHT, Batch
from envmap.grid.world.worlds import World

_ONE = np.zeros(1, np.int64)


class ScanExplorer(Agent):
    """Scans at every fifth action. If it `predicts`, it asks the mapper what lies beyond each frontier."""

    def __init__(self, name: str, mapper: Mapper, predicts: bool, config: ScanPlannerConfig | None = None) -> None:
        self.name = name
        self.mapper = mapper
        self.predicts = predicts
        self.config = config or ScanPlannerConfig()

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        policies = [self._policy(batch, env) for env in range(len(batch.poses))]
        return lambda views, poses: np.array([act(pose) for act, pose in zip(policies, poses, strict=True)])

    def _policy(self, batch: Batch, env: int) -> Callable[[np.ndarray], int]:
        network = network_of(self.mapper)
        runner = runner_of(self.mapper)
        assert isinstance(network.sensor, Range)
        size = batch.world.size
        noise = reading_rng(batch.bank.seeds[env])
        seen = SeenRecord.blank(1, size)
        belief = Knowledge.prior(network, 1, size)

        def floor() -> np.ndarray:
            return runner.probabilities(belief.state, size)[0, network.palette == EMPTY].reshape(size)

        navigator = Navigator(network.sensor.cell, self.config, floor if self.predicts else None)
        actions = count()
        known = seen.last_seen[0]

        def act(pose: np.ndarray) -> int:
            if next(actions) % ACTIONS_PER_SCAN == 0:
                readings = network.read(truth_in_batch(batch, np.array([env])), noise).at(pose[None])
                seen.write(_ONE, readings)
                known[:] = seen.last_seen[0]
                if self.predicts:
                    update_in_place(runner, belief, _ONE, readings)
            x, y, direction = pose.tolist()
            place = navigator.next_place(known, (x, y))
            if place is None:
                return STOP
            turn = (HEADINGS.tolist().index([place[0] - x, place[1] - y]) - direction) % 4
            return (FORWARD, RIGHT, RIGHT, LEFT)[turn]

        return act


class Striding(Agent):
    """Another agent, of whose walk only the poses that it scans at are kept. Those are then its steps."""

    def __init__(self, agent: Agent) -> None:
        self.name = agent.name
        self.needs_stock = agent.needs_stock
        self.agent = agent

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return self.agent.start(batch, rng)

    def walk(
        self, world: World, layouts: Sequence[Layout], rng: np.random.Generator, limit: int | None = None
    ) -> list[Walk]:
        actions = ACTIONS_PER_SCAN * limit if limit else world.max_steps
        walks = []
        for whole in layouts:
            layout = whole if self.needs_stock else whole.trimmed()
            (walk,) = self.agent.walk(replace(world, size=layout.size, max_steps=actions), [layout], rng, actions)
            walks.append(jumps(layout, walk.poses[::ACTIONS_PER_SCAN], world.view_size))
        return walks
