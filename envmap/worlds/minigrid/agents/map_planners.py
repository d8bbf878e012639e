"""Agents that plan on a mapper's belief, to explore or to reach the goal. They never see the true grid."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from envmap.config import GENERAL_MAPPER, PlannerConfig
from envmap.grid.data.walks import Policy
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.mapping.loading import open_runner, shipped_mapper_for
from envmap.grid.mapping.runner import Runner
from envmap.grid.mapping.whole_maps import sampled_maps
from envmap.grid.rl.agents import Agent
from envmap.grid.world.actions import FORWARD, STOP, TOGGLE
from envmap.grid.world.batch import Batch
from envmap.grid.world.cells import EMPTY, IS_GOAL, SHUT_DOOR, UNSEEN
from envmap.grid.world.jit import compiled
from envmap.grid.world.paths import ENTERING, FORWARD_FIRST, UNREACHABLE, actions_through_doors, search_poses
from envmap.grid.world.sight import HEADINGS, faced
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.minigrid.agents.base import MiniGridAgent
from envmap.worlds.minigrid.agents.expected_gain import PROPERTIES, best_move
from envmap.worlds.minigrid.agents.frontier import choose_actions
from envmap.worlds.minigrid.agents.scan_explorers import ScanExplorer
from envmap.worlds.minigrid.policy.features import expectations
from envmap.worlds.minigrid.policy.memory import Memory

Planner = Callable[[np.ndarray, np.ndarray, np.ndarray], list[int]]
"""From some envs, their seen kinds [envs, x, y] and their poses, to a move for each, or `STOP`."""


class MappingAgent(MiniGridAgent):
    """Plans on the belief of a mapper, by default the world's shipped one. Where it has no plan, it is `frontier`."""

    def __init__(self, runner: Runner | None = None, config: PlannerConfig | None = None) -> None:
        self.runner = runner
        self.config = config or PlannerConfig()

    def with_mapper(self, runner: Runner) -> Agent:
        return type(self)(runner)

    def find_mapper(self, world: WorldSpec) -> Runner:
        return self.runner or open_runner(shipped_mapper_for(world) or GENERAL_MAPPER)

    @abstractmethod
    def planner(self, maps: BatchMaps, rng: np.random.Generator) -> Planner:
        """The planner of one walk in each env."""

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        maps = BatchMaps(self.find_mapper(batch.world), batch)
        memory = Memory(len(batch.poses), batch.size)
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


class PosteriorRoute(MappingAgent):
    """Walks to the goal by `_best_move` over the mapper's samples. Each is kept until a view contradicts it."""

    name = "posterior-route"

    def planner(self, maps: BatchMaps, rng: np.random.Generator) -> Planner:
        samples = np.zeros((maps.known.items, self.config.samples, *maps.known.record.size), np.uint8)

        def plan(envs: np.ndarray, known: np.ndarray, poses: np.ndarray) -> list[int]:
            kept = samples[envs]
            seen = known[:, None]
            is_wrong = ((ENTERING[kept] > 0) != (ENTERING[seen] > 0)) | (IS_GOAL[kept] != IS_GOAL[seen])
            row, stale = np.nonzero((is_wrong & (seen != UNSEEN)).any(axis=(2, 3)))
            samples[envs[row], stale] = sampled_maps(maps.network, maps.known, envs[row], rng)
            samples[envs] = np.where(seen == UNSEEN, samples[envs], seen)
            return list(map(_best_move, known, samples[envs], poses))

        return plan


class OptimisticRoute(MappingAgent):
    """Takes every unseen cell for free. It asks the mapper only where the goal is, in worlds where that is plain."""

    name = "optimistic-route"

    def planner(self, maps: BatchMaps, rng: np.random.Generator) -> Planner:
        def plan(envs: np.ndarray, known: np.ndarray, poses: np.ndarray) -> list[int]:
            drawn = maps.decoded.kinds[envs]
            guesses = np.where(known == UNSEEN, np.where(IS_GOAL[drawn], drawn, EMPTY), known)
            return list(map(_best_move, known, guesses[:, None], poses))

        return plan


def _best_move(known: np.ndarray, guesses: np.ndarray, pose: np.ndarray) -> int:
    """A move toward the goal, or the frontier from which the guessed maps' routes are shortest on average.

    The agent reaches that edge or learns something first, so it never circles.
    """
    distances = actions_through_doors(guesses)  # [guesses, x, y, direction]
    usable = distances[distances[:, *pose] < UNREACHABLE]
    if not len(usable):
        return STOP
    return _first_move(ENTERING[known], known == UNSEEN, IS_GOAL[known], usable.mean(axis=0), pose)


@compiled
def _first_move(entering: np.ndarray, unseen: np.ndarray, goals: np.ndarray, onward: np.ndarray, at: np.ndarray) -> int:
    """A move toward the pose with the fewest steps to it and `onward`, of those that face a goal or the unseen."""
    queue = [(at[0], at[1], at[2], 0, FORWARD)]
    search_poses(entering, queue, FORWARD_FIRST, np.zeros_like(goals), HEADINGS)
    best = np.inf
    best_move = STOP
    for x, y, direction, steps, first in queue:
        i = min(max(x + HEADINGS[direction, 0], 0), goals.shape[0] - 1)
        j = min(max(y + HEADINGS[direction, 1], 0), goals.shape[1] - 1)
        if (goals[i, j] or (steps > 0 and unseen[i, j])) and steps + onward[x, y, direction] < best:
            best = steps + onward[x, y, direction]
            best_move = first
    return best_move
