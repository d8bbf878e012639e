"""How well a reading fits a pose on a map: p(reading | map, pose), over the same on a map that says nothing.

The map's guesses at unseen cells count too. Nothing here sees the true grid: a sensor is only run on made-up ones.

Codes are judged by the sensor's own chances, and by what their shadows tell. Other readings that come cell by cell are
judged by a Gaussian around each kind's mean reading. Any other is compared with what the sensor would read in a few
maps drawn from the belief, which gives only rough chances.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from envmap.grid.localisation.predicted_maps import PredictedMaps
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.truth import Truth
from envmap.grid.sensors.views import FLIPPED
from envmap.grid.world.cells import CODES, EMPTY, ENDS_WALK, IS_DOOR, IS_WALL, UNSEEN, WALL, to_kinds
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import Window, agent_cell

THINGS_CHANGE = 0.02  # the chance that a door or a thing is not as it was last seen
FIXTURES_CHANGE = 1e-4  # the same of a wall, lava or the goal
CONFLICT = 2e-3  # a certain cell that makes its reading less likely than this contradicts it
WALL_SHARE = 0.4  # of the map that says nothing
GUESS_DOUBT = 0.01  # the chance that a guess knows no better than the map that says nothing

_FIXED = IS_WALL | ENDS_WALK
_MAY_CHANGE = ~(_FIXED[:, None] | _FIXED) & (IS_DOOR[:, None] == IS_DOOR)
NOW_GIVEN_THEN = np.where(np.eye(len(CODES)), 1, np.where(_MAY_CHANGE, THINGS_CHANGE, FIXTURES_CHANGE)).astype(
    np.float32
)
_KINDS = np.arange(len(CODES))
_FLIPS = FLIPPED != _KINDS
_FLIPPED_GIVEN_THEN = (np.equal.outer(_KINDS, FLIPPED) & _FLIPS) @ NOW_GIVEN_THEN


class Fit(NamedTuple):
    """How well one reading fits at n poses."""

    log_ratio: np.ndarray  # [n], in nats
    conflicts: np.ndarray  # [n]: the certain cells that it contradicts


class ReadingModel(ABC):
    """A sensor, run backward."""

    has_outer_wall = True  # if not, the world may go on beyond the map, and what is read there says nothing

    @abstractmethod
    def fit(self, reading: np.ndarray, predicted: PredictedMaps, maps: np.ndarray, poses: np.ndarray) -> Fit:
        """The reading's fit at each of `poses` [n, 3], on its one of `maps` [n]."""


class CellModel(ReadingModel):
    """The model of readings that tell of each cell apart."""

    @abstractmethod
    def likelihoods(self, reading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The footprint, bool [side, side], and [side, side, kinds]: how likely each cell's reading is, by its kind."""

    def fit(self, reading: np.ndarray, predicted: PredictedMaps, maps: np.ndarray, poses: np.ndarray) -> Fit:
        footprint, likelihoods = self.likelihoods(reading)
        side = len(footprint)
        footprint[agent_cell(side)] = False  # it shows what the agent carries
        offsets = np.ascontiguousarray(Window.ahead(side).offsets[:, footprint])
        arrays = (predicted.probabilities, predicted.palette, predicted.certain, maps, np.ascontiguousarray(poses))
        return Fit(*_fit_cells(likelihoods[footprint], offsets, *arrays, self.has_outer_wall))


@compiled
def _fit_cells(
    likelihoods: np.ndarray,
    offsets: np.ndarray,
    probabilities: np.ndarray,
    palette: np.ndarray,
    certain: np.ndarray,
    maps: np.ndarray,
    poses: np.ndarray,
    has_outer_wall: bool,
) -> tuple[np.ndarray, np.ndarray]:
    _, width, height = certain.shape
    log_ratio = np.zeros(len(poses))
    conflicts = np.zeros(len(poses), np.int64)
    for cell, by_kind in enumerate(likelihoods):
        anywhere = (1 - WALL_SHARE) * by_kind[EMPTY] + WALL_SHARE * by_kind[WALL]
        for n, item in enumerate(maps):
            x = poses[n, 0] + offsets[poses[n, 2], cell, 0]
            y = poses[n, 1] + offsets[poses[n, 2], cell, 1]
            is_inside = 0 <= x < width and 0 <= y < height
            if not (is_inside or has_outer_wall):
                continue
            kind = certain[item, x, y] if is_inside else WALL
            if kind != UNSEEN:
                log_ratio[n] += np.log(by_kind[kind] / anywhere)
                conflicts[n] += by_kind[kind] < CONFLICT
                continue
            guessed = 0.0
            for k in range(len(palette)):
                guessed += probabilities[item, k, x * height + y] * by_kind[palette[k]]
            log_ratio[n] += np.log((1 - GUESS_DOUBT) * guessed / anywhere + GUESS_DOUBT)
    return log_ratio, conflicts


class CodeModel(CellModel):
    """The model of MiniGrid's codes, by the sensor's own chances."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor

    def likelihoods(self, reading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        read = to_kinds(reading)
        footprint = read != UNSEEN
        if self.sensor.exact:
            return footprint, NOW_GIVEN_THEN[read]
        blocks = _FLIPS[read] & _casts_a_shadow(footprint)
        read = np.where(blocks & (read == EMPTY), WALL, read)
        flips = (self.sensor.flip_chances(len(read)) * (_FLIPS[read] & ~blocks))[..., None].astype(np.float32)
        return footprint, (1 - flips) * NOW_GIVEN_THEN[read] + flips * _FLIPPED_GIVEN_THEN[read]


def _casts_a_shadow(visible: np.ndarray) -> np.ndarray:
    """bool [side, side]. A clear cell would light the cell ahead of it and those to its sides."""
    hidden = np.pad(~visible, 1)
    return hidden[1:-1, :-2] | hidden[:-2, 1:-1] | hidden[2:, 1:-1]


class TemplateModel(CellModel):
    """The model of any other numbers that come cell by cell: a Gaussian around each kind's mean reading."""

    def __init__(self, sensor: Sensor, truth: Truth, examples: np.ndarray) -> None:
        self.sensor = sensor
        footprints = np.array(sensor.footprint(examples), bool)
        side = footprints.shape[1]
        footprints[:, *agent_cell(side)] = False
        numbers = sensor.for_layers(examples)[footprints].reshape(footprints.sum(), -1).astype(np.float32)
        self.kinds, which = np.unique(to_kinds(truth.cells(side))[footprints], return_inverse=True)
        self.means = np.stack([numbers[which == number].mean(axis=0) for number in range(len(self.kinds))])
        self.variance = np.square(numbers - self.means[which]).mean() + 1e-4 * numbers.var() + 1e-12

    def likelihoods(self, reading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        footprint = np.array(self.sensor.footprint(reading[None])[0], bool)
        numbers = self.sensor.for_layers(reading[None]).reshape(*footprint.shape, 1, -1)
        logs = -0.5 * np.square(numbers - self.means).sum(axis=3) / self.variance
        return footprint, (np.exp(logs - logs.max(axis=2, keepdims=True)) @ NOW_GIVEN_THEN[self.kinds]).astype(
            np.float32
        )
