"""Steering an agent that has momentum: short runs of actions are rolled through its motion model, down a field."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from envmap.grid.model.motion_model import LAGS, MotionModel
from envmap.grid.world.jit import compiled
from envmap.grid.world.ways import STEPS, Ways, find_ways

FINE = 5  # points of the field along a cell's side
HOLDS = ((1, 1, 3), (1, 2, 2), (2, 1, 2), (3, 1, 1))  # the steps for which a run holds each of its three actions
BERTH = 0.33  # cells from a likely wall, within which a corner may catch the agent
BERTH_COST = 9.0  # at the wall, for each cell of the way
ARRIVED = 0.32  # cells from the goal
TURN_COST = 0.5  # cells of the way, for each radian by which a run ends facing away from it
CROWDING = 0.15  # the share of a place's extra cost that a run pays at each step there


class CostField(NamedTuple):
    """The cost of the way from each point of a map to one goal."""

    costs: np.ndarray  # [x, y], of each point
    ways: Ways
    goal: np.ndarray  # its cell

    @staticmethod
    def to(goal: np.ndarray, costs: np.ndarray, walls: np.ndarray) -> "CostField":
        """From each cell's `costs` [x, y], and the bool `walls` that it keeps clear of."""
        costs, is_open = (each.repeat(FINE, axis=0).repeat(FINE, axis=1) for each in (costs, ~walls))
        gaps = (distance_transform_edt(is_open) - 0.5) / FINE
        costs = costs + BERTH_COST * (1 - gaps / BERTH).clip(0, 1)
        return CostField(costs, find_ways(costs / FINE, goal * FINE + FINE // 2, diagonal=True), goal)

    def route(self, place: np.ndarray) -> np.ndarray:
        """The places [n, 2] on the way from this one."""
        point = (place * FINE).astype(int).clip(0, np.subtract(self.costs.shape, 1))
        return (self.ways.path_to(point)[::-1] + 0.5) / FINE


class Steering:
    def __init__(self, motion: MotionModel) -> None:
        self.motion = motion
        triples = np.array(list(product(range(motion.action_count), repeat=3)))
        self.runs = np.unique(np.vstack([triples.repeat(holds, axis=1) for holds in HOLDS]), axis=0)

    def choose(self, field: CostField, pose: np.ndarray, actions: np.ndarray, headings: np.ndarray) -> int:
        """The first action of the best run. The latest `actions` [lags] are in order, with the heading before each."""
        costs = _roll(self.runs, self.motion.pushes, self.motion.twists, pose, actions, headings, field)
        return int(self.runs[costs.argmin(), 0])


@compiled
def _roll(
    runs: np.ndarray,
    pushes: np.ndarray,
    twists: np.ndarray,
    pose: np.ndarray,
    earlier_actions: np.ndarray,
    earlier_headings: np.ndarray,
    field: CostField,
) -> np.ndarray:
    """[runs]: the way that each leaves to go, at its end and on average. One that arrives ends, or it would dawdle."""
    count, length = runs.shape
    width, height = field.costs.shape
    goal = complex(field.goal[0] + 0.5, field.goal[1] + 0.5)
    actions = np.append(earlier_actions, runs[0])
    gazes = np.append(np.exp(1j * earlier_headings), np.zeros(length, np.complex128))
    totals = np.zeros(count)
    for run in range(count):
        actions[LAGS:] = runs[run]
        place = complex(pose[0], pose[1])
        heading = pose[2]
        for step in range(length):
            now = LAGS + step
            gazes[now] = complex(math.cos(heading), math.sin(heading))
            for lag in range(LAGS):
                place += pushes[lag, actions[now - lag]] * gazes[now - lag]
                heading += twists[lag, actions[now - lag]]
            if abs(place - goal) < ARRIVED:
                totals[run] -= ARRIVED * (length - step)
                break
            x = min(max(int(place.real * FINE), 0), width - 1)
            y = min(max(int(place.imag * FINE), 0), height - 1)
            totals[run] += field.ways.lengths[x, y] / length + CROWDING * (field.costs[x, y] - 1)
            if step == length - 1:
                back_x, back_y = STEPS[field.ways.arrivals[x, y]]
                away = np.angle(-complex(back_x, back_y) * np.exp(-1j * heading))
                totals[run] += field.ways.lengths[x, y] + TURN_COST * abs(away)
    return totals
