"""Agents that act on a mapper's belief. They never see the true grid."""

import math

import numpy as np

from envmap.agents.base import Agent
from envmap.agents.memory import Memory
from envmap.agents.scripted.frontier import choose_actions
from envmap.agents.scripted.planning import PROPERTIES, best_move
from envmap.config import PlannerConfig
from envmap.errors import require
from envmap.grid.data.walks import STOP, Policy
from envmap.grid.mapping.live import BatchMaps, LiveMaps
from envmap.grid.mapping.loading import load, shipped_mapper_for
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.rl.features import expectations
from envmap.grid.sensors.patches import faced
from envmap.grid.world.cells import SHUT_DOOR
from envmap.grid.world.simulator import FORWARD, TOGGLE, Batch


class MappingAgent(Agent):
    """Plans on a mapper's belief. Without a `mapper` it uses the world's shipped one."""

    def __init__(self, mapper: Mapper | None = None, config: PlannerConfig | None = None) -> None:
        self.mapper = mapper
        self.config = config or PlannerConfig()

    def maps_for(self, batch: Batch) -> BatchMaps:
        return BatchMaps(self.mapper or load(shipped_mapper_for(batch.world), "cpu"), batch)


class InformationGain(MappingAgent):
    """Takes the route that is expected to remove the most uncertainty per step, and plans again after every view.

    Where the map promises nothing more it acts as `frontier`, which fetches keys and looks at what the mapper is
    wrongly sure of.
    """

    name = "information-gain"

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        world = batch.world
        actions = np.zeros(len(batch.poses), np.int64)
        maps = self.maps_for(batch)
        memory = Memory(len(actions), world.size)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            going = np.flatnonzero(actions != STOP)
            if not len(going):
                return actions.copy()
            maps.look(going)
            memory.observe(going, views[going], poses[going])
            actions[going] = self._plan(maps, going, poses, world.view_size)
            actions[(actions == FORWARD) & SHUT_DOOR[faced(views)]] = TOGGLE
            idle = going[actions[going] == STOP]
            actions[idle] = choose_actions(memory.known(idle), poses[idle], memory.held[idle, None, None], rng)
            return actions.copy()

        return act

    def _plan(self, maps: LiveMaps, envs: np.ndarray, poses: np.ndarray, view_size: int) -> list[int]:
        chances = expectations(PROPERTIES, maps.probabilities[envs], maps.palette, maps.record[envs])
        worth = maps.estimate.entropy[envs] if self.config.worth == "entropy" else 1 - maps.estimate.confidence[envs]
        each = zip(chances.reshape(len(envs), *maps.size, -1), worth, poses[envs], strict=True)
        return [best_move(*env, view_size, self.config) for env in each]


class Stopping(Agent):
    """Another agent, stopped once the mapper expects fewer than `errors` wrong cells."""

    def __init__(self, agent: Agent, mapper: Mapper, errors: float) -> None:
        require(0 < errors < math.inf, f"--until-errors is a number of cells above 0, such as 0.5, not {errors}.")
        self.name = agent.name
        self.needs_stock = agent.needs_stock
        self.agent = agent
        self.mapper = mapper
        self.errors = errors

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        follow = self.agent.start(batch, rng)
        envs = np.arange(len(batch.poses))
        maps = BatchMaps(self.mapper, batch)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            maps.look(envs)
            return np.where(maps.estimate.expected_errors < self.errors, STOP, follow(views, poses))

        return act
