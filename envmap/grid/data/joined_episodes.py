"""Catching two episodes that were given as one."""

import numpy as np

from envmap.errors import EnvmapError, require
from envmap.grid.data.walks import Walk
from envmap.grid.sensors.base import Sensor
from envmap.grid.world.cells import UNSEEN, to_kinds

MOST_LEAPS = 48  # that are checked in one walk
USUAL_STRIDES = 0.9  # the share of a walk's steps that are taken to be no leaps
PLAIN_LEAP = 3  # usual strides, or cells if those are shorter
JOINED_STEPS = 256  # before and after a leap, whose readings are compared
CHANGED_CELLS = 4  # that may differ within one layout, or this share of them
CHANGED_SHARE = 0.2


def check_one_world(walk: Walk, sensor: Sensor) -> None:
    """Fail if the pose leaps, and class windows then contradict what was known: two episodes were joined there."""
    if not sensor.exact or (walk.layout.is_whole and len(walk.changes)):
        return
    for step in _find_leaps(walk, 1)[:MOST_LEAPS]:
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


def check_unbroken(walk: Walk) -> None:
    """Fail if the pose leaps at all. Pictures cannot show whether the world is still the same."""
    if len(leaps := _find_leaps(walk, PLAIN_LEAP)):
        raise EnvmapError(
            f"At step {leaps[0]} the pose leaps, as when a replay chunk holds two episodes. Cut it at each reset, and "
            "at each teleport, since pictures cannot tell the two apart."
        )


def _find_leaps(walk: Walk, strides: int) -> np.ndarray:
    """The numbers of the readings that lie further from the last than so many of the walk's usual strides."""
    lengths = np.abs(np.diff(walk.poses[:, :2], axis=0, prepend=walk.poses[:1, :2])).max(axis=1)
    return np.flatnonzero(lengths > strides * max(np.quantile(lengths, USUAL_STRIDES), 1))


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
