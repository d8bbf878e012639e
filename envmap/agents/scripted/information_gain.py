"""Agents that act on a mapper's belief. They never see the true grid."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from envmap.agents.base import Agent
from envmap.agents.memory import Memory
from envmap.agents.scripted.building_explorers import ScanExplorer
from envmap.agents.scripted.expected_gain import PROPERTIES, best_move
from envmap.agents.scripted.frontier import choose_actions
from envmap.config import PlannerConfig
from envmap.grid.data.walks import STOP, Policy
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.mapping.loading import open_runner, shipped_mapper_for
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.features import expectations
from envmap.grid.world.cells import SHUT_DOOR
from envmap.grid.world.envs import FORWARD, TOGGLE
from envmap.grid.world.sight import faced
from envmap.grid.world.simulator import Batch

Planner = Callable[[np.ndarray, np.ndarray, np.ndarray], list[int]]
"""From some envs, their seen kinds [envs, x, y] and their poses, to a move for each, or `STOP`."""


class MappingAgent(Agent):
    """Plans on the belief of a mapper, by default the world's shipped one. Where it has no plan, it is `frontier`."""

    def __init__(self, runner: Runner | None = None, config: PlannerConfig | None = None) -> None:
        self.runner = runner
        self.config = config or PlannerConfig()

    def with_mapper(self, runner: Runner) -> Agent:
        return type(self)(runner)

    @abstractmethod
    def planner(self, maps: BatchMaps, rng: np.random.Generator) -> Planner:
        """For one walk in each env."""

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        maps = BatchMaps(self.runner or open_runner(shipped_mapper_for(batch.world)), batch)
        memory = Memory(len(batch.poses), batch.world.size)
        plan = self.planner(maps, rng)
        actions = np.zeros(len(batch.poses), np.int64)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            going = np.flatnonzero(actions != STOP)
            if len(going):
                maps.look(going)
                memory.observe(going, views[going], poses[going])
                actions[going] = plan(going, memory.known(going), poses[going])
                actions[(actions == FORWARD) & SHUT_DOOR[faced(views)]] = TOGGLE
                idle = going[actions[going] == STOP]
                actions[idle] = choose_actions(memory.known(idle), poses[idle], memory.held[idle, None, None], rng)
            return actions.copy()

        return act


class InformationGain(MappingAgent):
    """Takes the route that is expected to remove the most uncertainty per step, and plans again after every view.

    Where the map promises nothing more it acts as `frontier`, which fetches keys and looks at what the mapper is
    wrongly sure of.
    """

    name = "information-gain"

    def with_mapper(self, runner: Runner) -> Agent:
        return ScanExplorer(self.name, runner, predicts=True) if runner.sensor.scan_cell else InformationGain(runner)

    def planner(self, maps: BatchMaps, rng: np.random.Generator) -> Planner:
        def plan(envs: np.ndarray, known: np.ndarray, poses: np.ndarray) -> list[int]:
            decoded = maps.decoded.take(envs)
            chances = expectations(PROPERTIES, decoded, maps.known.record[envs]).reshape(*known.shape, -1)
            worth = decoded.entropy if self.config.worth == "entropy" else 1 - decoded.confidence
            view_size = maps.batch.world.view_size
            return [best_move(*env, view_size, self.config) for env in zip(chances, worth, poses, strict=True)]

        return plan
