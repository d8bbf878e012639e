"""`frontier` and `information-gain` for a mapper with a scanner. They know only what its scans have shown.

`information-gain` casts rays from each frontier through the predicted map, and goes for the most expected new floor a
metre. Both scan at every fifth action, which `explore` counts as one step of at most 1 m.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from envmap.agents.base import Agent
from envmap.agents.scripted.building_navigator import Navigator
from envmap.config import ACTIONS_PER_SCAN, CELL_METRES, ScanPlannerConfig
from envmap.grid.data.walks import STOP, Policy
from envmap.grid.mapping.fusion import update_in_place
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.sensors.truth import truth_in_batch
from envmap.grid.world.cells import EMPTY
from envmap.grid.world.envs import FORWARD, LEFT, RIGHT
from envmap.grid.world.sight import HEADINGS
from envmap.grid.world.simulator import Batch

_ONE = np.zeros(1, np.int64)


class ScanExplorer(Agent):
    """Scans at every fifth action. If it `predicts`, it asks the mapper what lies beyond each frontier."""

    def __init__(self, name: str, runner: Runner, predicts: bool, config: ScanPlannerConfig | None = None) -> None:
        self.name = name
        self.runner = runner
        self.predicts = predicts
        self.config = config or ScanPlannerConfig()

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        policies = [self._policy(batch, env) for env in range(len(batch.poses))]
        return lambda views, poses: np.array([act(pose) for act, pose in zip(policies, poses, strict=True)])

    def _policy(self, batch: Batch, env: int) -> Callable[[np.ndarray], int]:
        runner = self.runner
        network = runner.network
        size = batch.world.size
        noise = reading_rng(batch.bank.seeds[env])
        seen = SeenRecord.blank(1, size)
        belief = Knowledge.prior(network, 1, size)

        def floor() -> np.ndarray:
            return runner.run_decoder(belief.state, size)[0, network.palette == EMPTY].reshape(size)

        navigator = Navigator(runner.sensor.scan_cell or CELL_METRES, self.config, floor if self.predicts else None)
        actions = count()
        known = seen.last_seen[0]

        def act(pose: np.ndarray) -> int:
            if next(actions) % ACTIONS_PER_SCAN == 0:
                scan = runner.sensor.sense(truth_in_batch(batch, np.array([env])), noise)
                readings = network.inputs.sensor.to_readings(scan, pose[None])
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
