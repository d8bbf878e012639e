"""Choosing where to go on a map that has targets, and the action that leads there."""

import math

import numpy as np
from scipy.ndimage import label, uniform_filter

from envmap.config import NO_ACTION
from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.model.motion_model import LAGS
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.boxes import Box, reframed
from envmap.grid.world.rays import cast_sight
from envmap.grid.world.ways import find_ways
from envmap.worlds.memory_maze.steering import CostField, Steering

SURE_TARGET = 0.2  # the chance from which it heads for a cell that it has looked at
ANY_FLOOR = 0.002  # that an open cell which it has not looked at holds the target, whatever the map says
LOOKING_REACH = 4.5  # cells, within which a target is not missed
PATIENCE = 3.0  # cells that are added to the way to a goal, by which its chance is divided
LOYALTY = 1.5  # a factor on the worth of the goal that it has
WALL_COST = 3.0  # of a cell, for each unit of the odds that it is a wall
SURE_WALL = 0.9  # the chance from which it does not look for a target beyond
MOST_ODDS = 30.0
MISSED = 0.2  # cells from the middle of a goal, where the target would have been touched
STUCK_STEPS = 16  # in which it must get somewhere, or else
STUCK_WITHIN = 0.25  # cells
ESCAPE_STEPS = 5  # of one random action


class Planner:
    """Heads for the wanted class. Until that is on the map, it looks where the map leaves most room for it."""

    def __init__(self, network: MapNetwork, steering: Steering, rng: np.random.Generator) -> None:
        self.is_an_obstacle = np.isin(network.palette, network.obstacles)
        self.radians = math.radians(network.sensor.degrees)  # type: ignore[attr-defined]
        self.steering = steering
        self.rng = rng
        self.box = Box.at((0, 0), (1, 1))
        self.looked = np.zeros((1, 1, 1), bool)
        self.missed: set[tuple[int, int, int]] = set()  # the classes that were not in cells where the map had them
        self.goal: tuple[int, int] | None = None
        self.field: CostField
        self.costs = np.zeros((0, 0))  # from which that was made
        self.poses: list[np.ndarray] = []
        self.actions = [NO_ACTION] * LAGS
        self.escape: list[int] = []

    def plan(self, maps: DecodedMaps, wanted: int, pose: np.ndarray) -> None:
        """Choose a goal on the latest map, for the class at this place in its palette."""
        whole = Box.at(maps.origin, maps.kinds.shape[1:])
        here = np.floor(pose[:2]).astype(int)
        box = (Box.around(np.argwhere(maps.seen[0]) + whole.low).widened(1) & whole) | Box.around(here[None])
        chances = reframed(maps.probabilities[0].reshape(-1, *whole.size), whole, box)
        wall_chances = chances[self.is_an_obstacle].sum(axis=0)
        walls = wall_chances > 0.5
        costs = 1 + (WALL_COST * np.minimum(wall_chances / (1.001 - wall_chances), MOST_ODDS)).round()
        self.looked = reframed(self.looked, self.box, box)
        cast_sight(self.looked[0], walls, pose - (*box.low, 0), self.radians, LOOKING_REACH)

        is_open = wall_chances < SURE_WALL
        is_open[*(here - box.low)] = True
        rooms, _ = label(is_open)
        free = (1 - wall_chances) * (rooms == rooms[*(here - box.low)])
        free[*(here - box.low)] = 0
        worth = self._worth(chances[wanted], free, wanted, box)
        worth /= PATIENCE + find_ways(costs, here - box.low).lengths
        if self.goal and box.holds(Box.at(self.goal, (1, 1))):
            worth[*np.subtract(self.goal, box.low)] *= LOYALTY
        best = np.array(np.unravel_index(worth.argmax(), worth.shape))
        goal = Box.at(best + box.low, (1, 1)).low
        if (goal, box) != (self.goal, self.box) or not np.array_equal(costs, self.costs):
            self.field = CostField.to(best, costs, walls)
        self.goal, self.box, self.costs = goal, box, costs

    def act(self, wanted: int, pose: np.ndarray) -> int:
        if self.goal and math.dist(pose[:2] - 0.5, self.goal) < MISSED:
            self.missed.add((wanted, *self.goal))
        if len(self.poses) > STUCK_STEPS and np.ptp(self.poses, axis=0)[:2].max() < STUCK_WITHIN:
            self.escape = [int(self.rng.integers(self.steering.motion.action_count))] * ESCAPE_STEPS
            self.poses = self.poses[-LAGS:]
        headings = np.array([each[2] for each in [pose] * LAGS + self.poses][-LAGS:])
        place = pose - (*self.box.low, 0)
        action = (
            self.escape.pop()
            if self.escape
            else self.steering.choose(self.field, place, np.array(self.actions), headings)
        )
        self.poses = [*self.poses[-STUCK_STEPS:], pose]
        self.actions = [*self.actions[1:], action]
        return action

    def route(self, pose: np.ndarray) -> np.ndarray:
        """The places [n, 2] on its way."""
        return self.field.route(pose[:2] - self.box.low) + self.box.low

    def _worth(self, target: np.ndarray, free: np.ndarray, wanted: int, box: Box) -> np.ndarray:
        """[x, y]: the chance that going to each cell finds the target, from those of the `target` and of floor."""
        for number, x, y in self.missed:
            if number == wanted and box.holds(Box.at((x, y), (1, 1))):
                target[x - box.low[0], y - box.low[1]] = 0
        if target.max() > SURE_TARGET:
            return np.where(target == target.max(), 1.0, 0.0)
        if not (~self.looked[0] & (free > 0.5)).any():
            self.looked[:] = False
            self.missed.clear()
        hidden = (target + ANY_FLOOR * free) * ~self.looked[0]
        return uniform_filter(hidden, 3, float, "constant") * free * ~self.looked[0]
