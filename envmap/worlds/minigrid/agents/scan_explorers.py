"""`frontier` and `information-gain` for a mapper with a scanner. They know only what its scans have shown.

`information-gain` casts rays from each frontier through the predicted map, and goes for the most expected new floor a
metre. Both scan at every fifth action, which `explore` counts as one step of at most 1 m.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_cdt

from envmap.config import ACTIONS_PER_SCAN, CELL_METRES, ScanPlannerConfig
from envmap.grid.data.walks import Policy
from envmap.grid.mapping.fusion import update_in_place
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.agents import env_by_env
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.actions import FORWARD, LEFT, RIGHT, STOP
from envmap.grid.world.batch import FIRST_ENV, Batch
from envmap.grid.world.cells import EMPTY, UNSEEN
from envmap.grid.world.paths import known_box
from envmap.grid.world.sight import HEADINGS
from envmap.grid.world.ways import find_ways
from envmap.worlds.minigrid.agents.base import MiniGridAgent
from envmap.worlds.minigrid.agents.scan_frontiers import expected_floor, frontier_goals

Place = tuple[int, int]
MARGIN = 10.0  # metres around the seen cells, beyond which nothing is planned


class ScanExplorer(MiniGridAgent):
    """Scans at every fifth action. If it `predicts`, it asks the mapper what lies beyond each frontier."""

    def __init__(self, name: str, runner: Runner, predicts: bool, config: ScanPlannerConfig | None = None) -> None:
        self.name = name
        self.runner = runner
        self.predicts = predicts
        self.config = config or ScanPlannerConfig()

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return env_by_env([self._policy(batch, env) for env in range(len(batch.poses))])

    def _policy(self, batch: Batch, env: int) -> Callable[[np.ndarray], int]:
        runner = self.runner
        network = runner.network
        size = batch.size
        noise = reading_rng(batch.layouts[env].seed)
        seen = SeenRecord.blank(1, size)
        belief = Knowledge.prior(network, 1, size)

        def floor() -> np.ndarray:
            return runner.run_decoder(belief.state, size)[0, network.palette == EMPTY].reshape(size)

        navigator = Navigator(runner.sensor.scan_cell or CELL_METRES, self.config, floor if self.predicts else None)
        actions = count()
        known = seen.last_seen[0]

        def act(pose: np.ndarray) -> int:
            if next(actions) % ACTIONS_PER_SCAN == 0:
                scan = batch.sense(runner.sensor, np.array([env]), noise)
                readings = network.inputs.sensor.to_readings(scan, pose[None])
                seen.write(FIRST_ENV, readings)
                known[:] = seen.last_seen[0]
                if self.predicts:
                    update_in_place(runner, belief, FIRST_ENV, readings)
            x, y, direction = pose.tolist()
            place = navigator.next_place(known, (x, y))
            if place is None:
                return STOP
            turn = (HEADINGS.tolist().index([place[0] - x, place[1] - y]) - direction) % 4
            return (FORWARD, RIGHT, RIGHT, LEFT)[turn]

        return act


@dataclass
class Navigator:
    """Steers one walk to the nearest frontier, or with `predict` for the most new floor a metre."""

    cell: float  # metres
    config: ScanPlannerConfig
    predict: Callable[[], np.ndarray] | None = None  # each cell's chance of being floor
    path: list[Place] = field(default_factory=list)  # the goal first
    reached: set[Place] = field(default_factory=set)

    def next_place(self, known: np.ndarray, here: Place) -> Place | None:
        """The cell to step to, given the kinds `known` [x, y] as seen so far. None if no frontier is left."""
        if here in self.path:
            del self.path[self.path.index(here) :]
        if not self._path_holds(known, here):
            self.path = self._plan(known, here)
        return self.path[-1] if self.path else None

    def _path_holds(self, known: np.ndarray, here: Place) -> bool:
        if not self.path or np.abs(np.subtract(self.path[-1], here)).sum() != 1:
            return False
        x, y = goal = self.path[0]
        if np.hypot(x - here[0], y - here[1]) * self.cell <= self.config.arrival:
            self.reached.add(goal)
            self.path = []
            return False
        return not (self.is_blocked(known) or self.is_stale(known, goal))

    def is_blocked(self, known: np.ndarray) -> bool:
        """Whether a wall has been seen on its path."""
        return bool(known[*np.transpose(self.path)].max() > EMPTY)

    def is_stale(self, known: np.ndarray, goal: Place) -> bool:
        """Whether all around the goal has been seen."""
        x, y = goal
        reach = round(self.config.arrival / self.cell)
        return bool((known[max(x - reach, 0) : x + reach + 1, max(y - reach, 0) : y + reach + 1] != UNSEEN).all())

    def _plan(self, known: np.ndarray, here: Place) -> list[Place]:
        box = known_box(known, round(MARGIN / self.cell))
        corner = np.array([side.start for side in box])
        known = known[box]
        start = here - corner
        floor = self.predict()[box] if self.predict else None
        costs = self._costs(known, floor)
        for candidates in self.candidates(known, corner, start):
            ways = find_ways(costs, start, goals=candidates)
            steps = ways.steps
            candidates = candidates[steps[*candidates.T] > 0]
            if len(candidates):
                best = self.worth(known, floor, candidates, steps, start).argmax()
                return [(x, y) for x, y in (ways.path_to(candidates[best])[:0:-1] + corner).tolist()]
        return []

    def candidates(self, known: np.ndarray, corner: np.ndarray, start: np.ndarray) -> Iterator[np.ndarray]:
        """Goals [n, 2] in the box at `corner`, in groups. Each is tried only if none before it can be reached."""
        config = self.config
        for shortest in config.frontiers:
            goals = frontier_goals(known, self.cell, shortest)
            is_new = [tuple(goal) not in self.reached for goal in (goals + corner).tolist()]
            yield goals[np.array(is_new, bool) & (np.hypot(*(goals - start).T) * self.cell > config.arrival)]

    def _costs(self, known: np.ndarray, floor: np.ndarray | None) -> np.ndarray:
        """[x, y]: of entering each cell, or 0 where that cannot be done."""
        config = self.config
        room = distance_transform_cdt((known == EMPTY) | (known == UNSEEN)) - round(config.clearance / self.cell)
        costs = np.maximum(round(config.berth / self.cell) - room, 1)
        doubt = 1 if floor is None else 1 - floor
        return (costs + config.unseen_cost * doubt * (known == UNSEEN)) * (room > 0).astype(np.float64)

    def worth(self, known: np.ndarray, floor: Any, goals: np.ndarray, steps: np.ndarray, start: np.ndarray) -> Any:
        """[goals]: the nearer the better or, given the chances `floor`, the new floor expected for each metre."""
        metres = self.cell * steps[*goals.T]
        if floor is None:
            return -metres
        return expected_floor(floor, known, goals, self.cell) / (metres + self.config.patience)
