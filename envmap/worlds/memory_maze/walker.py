"""A walker like that of Memory Maze's offline data."""

import math
from collections.abc import Callable

import numpy as np

from envmap.grid.data.walks import Policy
from envmap.grid.rl.agents import Agent, env_by_env
from envmap.grid.world.batch import Batch, real_batch
from envmap.worlds.memory_maze.env import CONTROLS, FORWARD, FORWARD_LEFT, FORWARD_RIGHT, LEFT, RIGHT, MemoryMazeEnv

RANDOM_ACTIONS = 0.15  # the walker's share
LURCHES = (FORWARD, FORWARD, FORWARD, FORWARD_LEFT, FORWARD_RIGHT)
LONGEST_LURCH = 16  # steps
ON_COURSE = 0.25  # radians from its waypoint, within which it goes straight
OFF_COURSE = 0.9  # and beyond which it turns on the spot
STEPS_TO_NEIGHBOURS = ((1, 0), (0, 1), (-1, 0), (0, -1))


def distances_to(goal: tuple[int, int], walls: np.ndarray) -> dict[tuple[int, int], int]:
    """The steps between neighbours to a cell, from each that can reach it."""
    free = set(map(tuple, np.argwhere(walls == 0).tolist()))
    distances = {goal: 0}
    queue = [goal]
    for x, y in queue:
        for cell in [(x + dx, y + dy) for dx, dy in STEPS_TO_NEIGHBOURS]:
            if cell in free and cell not in distances:
                distances[cell] = distances[x, y] + 1
                queue.append(cell)
    return distances


class Tour:
    """Leads by shortest ways from one random free cell to the next, or among the `goals` [n, 2]."""

    def __init__(self, walls: np.ndarray, rng: np.random.Generator, goals: np.ndarray | None = None) -> None:
        self.goals = goals
        self.walls = walls
        self.rng = rng
        self.distances: dict[tuple[int, int], int] = {}

    def next_cell(self, x: int, y: int) -> tuple[int, int]:
        while not self.distances.get((x, y)):
            goals = list(distances_to((x, y), self.walls)) if self.goals is None else self.goals
            self.distances = distances_to(tuple(self.rng.choice(goals).tolist()), self.walls)
        return min(((x + dx, y + dy) for dx, dy in STEPS_TO_NEIGHBOURS), key=lambda c: self.distances.get(c, math.inf))


class TouringWalker(Agent):
    """As the walker of the benchmark's data, it reads the true maze, and sometimes acts at random."""

    reads_poses = False  # but for the true ones

    def __init__(self, name: str, visits_targets: bool = False, lurches: float = 0.0) -> None:
        self.name = name
        self.visits_targets = visits_targets  # in place of any cells, so that a mapper meets them often
        self.lurches = lurches  # its chance at each step to push on blindly, so that an odometer meets walls

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return env_by_env([self._policy(env.unwrapped, rng) for env in real_batch(batch).envs.values()])

    def _policy(self, env: MemoryMazeEnv, rng: np.random.Generator) -> Callable[[np.ndarray], int]:
        tour = Tour(env.layout == 1, rng, env.targets.astype(int) if self.visits_targets else None)

        lurch: list[int] = []

        def act(pose: np.ndarray) -> int:
            if self.lurches and not lurch and rng.random() < self.lurches:
                lurch.extend([int(rng.choice(LURCHES))] * rng.integers(1, LONGEST_LURCH))
            if lurch:
                return lurch.pop()
            if rng.random() < RANDOM_ACTIONS:
                return int(rng.integers(len(CONTROLS)))
            x, y, heading = env.pose
            ahead_x, ahead_y = tour.next_cell(int(x), int(y))
            error = math.remainder(math.atan2(ahead_y + 0.5 - y, ahead_x + 0.5 - x) - heading, math.tau)
            if abs(error) < ON_COURSE:
                return FORWARD
            if abs(error) < OFF_COURSE:
                return FORWARD_RIGHT if error > 0 else FORWARD_LEFT
            return RIGHT if error > 0 else LEFT

        return act
