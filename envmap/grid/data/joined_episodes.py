"""Catching two episodes that were given as one."""

import numpy as np

from envmap.errors import require
from envmap.grid.data.walks import Walk
from envmap.grid.sensors.base import Sensor
from envmap.grid.world.cells import UNSEEN, to_kinds

MOST_LEAPS = 48  # that are checked in one walk
USUAL_STRIDES = 0.9  # the share of a walk's steps that are taken to be no leaps
JOINED_STEPS = 256  # before and after a leap, whose readings are compared
CHANGED_CELLS = 4  # that may differ within one layout, or this share of them
CHANGED_SHARE = 0.2


def check_one_world(walk: Walk, sensor: Sensor) -> None:
    """Fail if the pose leaps, and class windows then contradict what was known: two episodes were joined there."""
    strides = np.abs(np.diff(walk.poses[:, :2], axis=0)).max(axis=1, initial=0)
    if not (sensor.exact and len(strides)) or (walk.layout.is_whole and len(walk.changes)):
        return
    for step in np.flatnonzero(strides > max(np.quantile(strides, USUAL_STRIDES), 1))[:MOST_LEAPS] + 1:
        numbers = np.arange(max(step - JOINED_STEPS, 0), min(step + JOINED_STEPS, len(walk.poses)))
        before, after = (first_seen(walk, numbers[side], sensor) for side in (numbers < step, numbers >= step))
        before = (
            to_kinds(walk.layout.grid)
            if walk.layout.is_whole and _agree(before, to_kinds(walk.layout.grid))
            else before
        )
        require(
            _agree(before, after),
            f"At step {step} the pose leaps, and readings no longer agree with the earlier ones, as when a replay "
            "chunk holds two episodes. Cut it at each reset.",
        )


def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two maps of kinds [x, y] may be of one layout."""
    both = (one != UNSEEN) & (other != UNSEEN)
    return bool((one != other)[both].sum() <= max(CHANGED_CELLS, CHANGED_SHARE * both.sum()))


def first_seen(walk: Walk, numbers: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Kinds [x, y], as these class windows of the walk first showed them."""
    readings = sensor.to_readings(np.asarray(walk.readings[numbers]), walk.poses[numbers])
    kinds = np.full(np.prod(walk.layout.size) + 1, UNSEEN, np.uint8)
    kinds[readings.place(walk.layout.size)[::-1].ravel()] = readings.patches[::-1].ravel()
    return kinds[:-1].reshape(walk.layout.size)
