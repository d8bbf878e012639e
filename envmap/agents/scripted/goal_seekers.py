"""Agents that walk to the goal by planning on guesses of the whole map. They never see the true grid.

They head for the goal, or for the edge of the known from which the guessed routes are shortest on average. They always
reach that edge or learn something first, so they never circle. With no route in any guess they act as `frontier`.
"""

import numpy as np

from envmap.agents.scripted.information_gain import MappingAgent, Planner
from envmap.grid.data.walks import STOP
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.mapping.whole_maps import sampled_maps
from envmap.grid.world.cells import EMPTY, IS_GOAL, UNSEEN
from envmap.grid.world.envs import FORWARD
from envmap.grid.world.jit import compiled
from envmap.grid.world.paths import ENTERING, FORWARD_FIRST, UNREACHABLE, actions_through_doors, search_poses
from envmap.grid.world.sight import HEADINGS


class PosteriorRoute(MappingAgent):
    """Its guesses are the mapper's samples. Each is kept until a view contradicts it."""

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
    distances = actions_through_doors(guesses)  # [guesses, x, y, direction]
    usable = distances[distances[:, *pose] < UNREACHABLE]
    if not len(usable):
        return STOP
    return _first_move(ENTERING[known], known == UNSEEN, IS_GOAL[known], usable.mean(axis=0), pose)


@compiled
def _first_move(entering: np.ndarray, unseen: np.ndarray, goals: np.ndarray, onward: np.ndarray, at: np.ndarray) -> int:
    """Toward the pose with the fewest steps to it and `onward` from it, of those that face a goal or an unseen cell."""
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
