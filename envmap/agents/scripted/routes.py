"""Agents that walk to the goal by planning on guesses of the whole map. They never see the true grid.

`posterior-route` draws a sample anew when a view contradicts it, and heads for the goal or for the edge of the known
from which the samples' routes are shortest on average. `optimistic-route` is told where the goal is if the mapper is
sure of that. Both open doors, and act as `frontier` when no guess has a route.
"""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from envmap.agents.memory import Memory
from envmap.agents.scripted.frontier import choose_actions
from envmap.agents.scripted.information_gain import MappingAgent
from envmap.grid.data.walks import STOP, Policy
from envmap.grid.mapping.live import BatchMaps
from envmap.grid.mapping.whole_maps import sampled_maps
from envmap.grid.sensors.patches import faced
from envmap.grid.world.cells import EMPTY, IS_GOAL, SHUT_DOOR, UNSEEN, kinds_of
from envmap.grid.world.kernels import compiled
from envmap.grid.world.paths import ENTERING, UNREACHABLE, actions_through_doors
from envmap.grid.world.sight import HEADINGS
from envmap.grid.world.simulator import FORWARD, LEFT, RIGHT, TOGGLE, Batch

Guess = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From some envs and their seen kinds [envs, x, y], to whole maps [envs, guesses, x, y] that agree with those."""


class RouteAgent(MappingAgent):
    """Heads for the goal, or for the edge of the known from which the guessed maps' routes are shortest on average.

    It always reaches that edge or learns something first, so it never circles. With no route in any guess, or a
    locked door in the way, it acts as `frontier`.
    """

    @abstractmethod
    def guesser(self, maps: BatchMaps, rng: np.random.Generator) -> Guess:
        """For one walk in each env."""

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        maps = self.maps_for(batch)
        memory = Memory(len(batch.poses), batch.world.size)
        guess = self.guesser(maps, rng)
        actions = np.zeros(len(batch.poses), np.int64)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            going = np.flatnonzero(actions != STOP)
            if len(going):
                maps.look(going)
                memory.observe(going, views[going], poses[going])
                known = memory.known(going)
                actions[going] = list(map(_best_move, known, guess(going, known), poses[going]))
                actions[(actions == FORWARD) & SHUT_DOOR[faced(views)]] = TOGGLE
                idle = going[actions[going] == STOP]
                actions[idle] = choose_actions(memory.known(idle), poses[idle], memory.held[idle, None, None], rng)
            return actions.copy()

        return act


class PosteriorRoute(RouteAgent):
    """Its guesses are the mapper's samples. Each is kept until a view contradicts it."""

    name = "posterior-route"

    def guesser(self, maps: BatchMaps, rng: np.random.Generator) -> Guess:
        samples = np.zeros((maps.known.items, self.config.samples, *maps.size), np.uint8)

        def guess(envs: np.ndarray, known: np.ndarray) -> np.ndarray:
            kept = samples[envs]
            seen = known[:, None]
            is_wrong = ((ENTERING[kept] > 0) != (ENTERING[seen] > 0)) | (IS_GOAL[kept] != IS_GOAL[seen])
            row, stale = np.nonzero((is_wrong & (seen != UNSEEN)).any(axis=(2, 3)))
            samples[envs[row], stale] = sampled_maps(maps.network, maps.known, envs[row], rng)
            samples[envs] = np.where(seen == UNSEEN, samples[envs], seen)
            return samples[envs]

        return guess


class OptimisticRoute(RouteAgent):
    """Takes every unseen cell for free. It asks the mapper only where the goal is, in worlds where that is plain."""

    name = "optimistic-route"

    def guesser(self, maps: BatchMaps, rng: np.random.Generator) -> Guess:
        def guess(envs: np.ndarray, known: np.ndarray) -> np.ndarray:
            drawn = kinds_of(maps.estimate.grid[envs])
            return np.where(known == UNSEEN, np.where(IS_GOAL[drawn], drawn, EMPTY), known)[:, None]

        return guess


def _best_move(known: np.ndarray, guesses: np.ndarray, pose: np.ndarray) -> int:
    distances = actions_through_doors(guesses)  # [guesses, x, y, direction]
    usable = distances[distances[:, *pose] < UNREACHABLE]
    if not len(usable):
        return STOP
    return _first_move(ENTERING[known], known == UNSEEN, IS_GOAL[known], usable.mean(axis=0), pose, HEADINGS)


@compiled
def _first_move(
    entering: np.ndarray,
    unseen: np.ndarray,
    goals: np.ndarray,
    onward: np.ndarray,
    start: np.ndarray,
    headings: np.ndarray,
) -> int:
    """Toward the pose with the fewest steps to it and `onward` from it, of those that face a goal or an unseen cell."""
    width, height = entering.shape
    fewest = np.full((width, height, 4), UNREACHABLE)
    queue = [(0, start[0], start[1], start[2], FORWARD)]
    best = np.inf
    best_move = STOP
    head = 0
    while head < len(queue):
        steps, x, y, direction, first = queue[head]
        head += 1
        if steps >= fewest[x, y, direction]:
            continue
        fewest[x, y, direction] = steps
        i = min(max(x + headings[direction, 0], 0), width - 1)
        j = min(max(y + headings[direction, 1], 0), height - 1)
        ends = goals[i, j] or (steps > 0 and (unseen[i, j]))
        if ends and steps + onward[x, y, direction] < best:
            best = steps + onward[x, y, direction]
            best_move = first
        if entering[i, j]:
            queue.append((steps + entering[i, j], i, j, direction, first))
        for turned, turn in (((direction + 3) % 4, LEFT), ((direction + 1) % 4, RIGHT)):
            queue.append((steps + 1, x, y, turned, first if steps else turn))
    return best_move
