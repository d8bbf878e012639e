"""Catching mixed-up axes, which would otherwise train in silence to a poor map.

Under the right reading of the axes, windows agree where they overlap, and agree with the layout. If another reading
fits far better than the one given, that is the mistake.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, naming
from envmap.grid.data.joined_episodes import check_one_world, first_seen
from envmap.grid.data.walks import Walk
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.recorded import NORTH
from envmap.grid.sensors.windows import WindowSensor
from envmap.grid.world.cells import CODES, FIRST_CLASS, UNSEEN, to_kinds
from envmap.grid.world.sight import Window
from envmap.worlds.camera_axes import find_heading_fault, find_place_fault

CELLS_CHECKED = 8000  # about
MOST_READINGS = 48  # of one walk, at poses of their own
FITS = 0.05  # a misfit under this is no fault
CLEARLY_BETTER = 0.6  # of the given misfit, and at least `FITS` less
HARDLY_AGREE = 0.6
ALL_AGENT_CELLS = 121  # in a larger window, only the likely ones are tried
CLASS_VECTORS = rng_for("class vectors").standard_normal((len(CODES), 4))
DIRECTIONS = ("east (+x)", "south (+y)", "west", "north")
FAR = 2**12  # beyond any place on a map


@dataclass(frozen=True)
class Axes:
    """One way to read the arrays."""

    agent: tuple[int, int]
    turns: bool
    transposed: bool = False
    mirrored: bool = False
    upside_down: bool = False
    swapped: bool = False
    layout_transposed: bool = False
    directions: tuple[int, ...] = (0, 1, 2, 3)  # what each of the user's numbers means


class Sample(NamedTuple):
    """Some readings of several walks."""

    values: np.ndarray  # [n, width, height, c]: a vector for each class, or a tile's mean colour. NaN if hidden
    poses: np.ndarray  # [n, 3]
    walk: np.ndarray  # [n]
    layouts: np.ndarray  # kinds [walks, side, side], with a margin. Unseen where they are not known


def check_axes(name: str, walks: Sequence[Walk], sensor: Sensor) -> None:
    """Fail, naming what would fit, if the arrays of these walks are plainly read wrongly."""
    if isinstance(sensor, WindowSensor):
        with naming(f"In {name}, an episode"):
            for walk in walks:
                check_one_world(walk, sensor)
        fault = _check_windows(walks, sensor) or _check_numbering(walks, sensor)
    else:
        fault = find_heading_fault(walks) or find_place_fault(walks)
    if fault:
        raise EnvmapError(f"In {name}, {fault}. Mend that, and train again.")


def _check_windows(walks: Sequence[Walk], sensor: WindowSensor) -> str | None:
    sample = _take_sample(walks, sensor)
    given = Axes(sensor.agent, sensor.turns)
    misfit = _misfit(sample, given)
    if misfit < FITS:
        return None
    changes = dict(_list_changes(sensor, bool(sample.layouts.any())))
    choices = [(one,) for one in changes] + [
        pair for pair in combinations(changes, 2) if changes[pair[0]].keys() != changes[pair[1]].keys()
    ]
    misfits = {
        choice: _misfit(
            sample, replace(given, **{key: value for each in choice for key, value in changes[each].items()})
        )
        for choice in choices
    }
    least = min(misfits.values())
    if least > min(CLEARLY_BETTER * misfit, misfit - FITS):
        hardly_agree = sensor.exact and misfit > HARDLY_AGREE and _overlaps(sample, given)
        return "readings hardly agree where they overlap, as if they went with other poses" if hardly_agree else None
    best = [choice for choice, share in misfits.items() if share <= least + 0.01]
    simplest = [" and ".join(choice) for choice in best if len(choice) == len(best[0])]
    return f"the readings do not fit together, but would if {', or if '.join(simplest[:2])}"


def _overlaps(sample: Sample, axes: Axes) -> bool:
    """Whether readings have cells in common, with each other or with a layout, so that their misfit means something."""
    return _misfit(sample._replace(values=sample.values * 0), axes) == 0


def _check_numbering(walks: Sequence[Walk], sensor: WindowSensor) -> str | None:
    """Class windows must number their classes as the layout does."""
    if not (sensor.exact and walks[0].layout.is_whole):
        return None
    counts = np.zeros((len(CODES), len(CODES)))
    for walk in walks:
        read = first_seen(walk, walk.first_visits[:MOST_READINGS], sensor)
        np.add.at(counts, (to_kinds(walk.layout.grid), read), read != UNSEEN)
    theirs, ours = linear_sum_assignment(counts, maximize=True)
    gains = counts[theirs, ours] - counts.diagonal()
    if gains.sum() <= FITS * counts.sum():
        return None
    kind = gains.argmax()
    return f"the layout's class {kind - FIRST_CLASS} is the readings' {ours[kind] - FIRST_CLASS}. Number them alike"


def _list_changes(sensor: WindowSensor, has_layouts: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    width, height = sensor.size
    if width == height:
        order = "class windows are [x, y]" if sensor.exact else "pictures are [y, x]"
        yield f"each window were transposed ({order})", {"transposed": True}
    yield "each pose's x and y were swapped", {"swapped": True}
    if has_layouts:
        yield "the layout were transposed (it is [x, y])", {"layout_transposed": True}
    yield "each window were flipped top to bottom (y runs down)", {"upside_down": True}
    yield "each window were flipped left to right", {"mirrored": True}
    yield f"the sensor had turns={not sensor.turns}", {"turns": not sensor.turns}
    for first, step in [(first, step) for step in (1, -1) for first in range(4)][1:] if sensor.turns else ():
        meant = tuple((first + step * number) % 4 for number in range(4))
        words = ", ".join(DIRECTIONS[direction] for direction in meant)
        yield (
            f"the directions 0 to 3, which seem to mean {words}, started east and ran clockwise",
            {"directions": meant},
        )
    few = width * height <= ALL_AGENT_CELLS
    xs, ys = (range(n) if few else sorted({0, (n - 1) // 2, n // 2, n - 1}) for n in sensor.size)
    for cell in [(x, y) for x in xs for y in ys if (x, y) != sensor.agent]:
        yield f"the sensor had agent={cell}", {"agent": cell}


def _take_sample(walks: Sequence[Walk], sensor: WindowSensor) -> Sample:
    each = int(np.clip(CELLS_CHECKED // (len(walks) * np.prod(sensor.size)), 4, MOST_READINGS))
    taken = [walk.take(walk.first_visits[:each]) for walk in walks]
    poses = np.concatenate([walk.poses for walk in taken]).astype(np.int64)
    readings = sensor.to_readings(np.concatenate([np.asarray(walk.readings) for walk in taken]), poses)
    if readings.values is None:
        values = np.where((readings.patches == UNSEEN)[..., None], np.nan, CLASS_VECTORS[readings.patches])
    else:
        values = readings.values.mean(axis=(3, 4))
    side = max(max(walk.layout.size) for walk in walks) + 1
    layouts = np.full((len(walks), side, side), UNSEEN, np.uint8)
    for layout, walk in zip(layouts, walks, strict=True):
        if walk.layout.is_whole:
            layout[: walk.layout.size[0], : walk.layout.size[1]] = to_kinds(walk.layout.grid)
    return Sample(values, poses, np.repeat(np.arange(len(walks)), [len(walk.poses) for walk in taken]), layouts)


def _misfit(sample: Sample, axes: Axes) -> float:
    """The share of the readings' variance that their cell does not explain, plus that which its true class does not."""
    values = sample.values.swapaxes(1, 2) if axes.transposed else sample.values
    values = values[:, :: -1 if axes.mirrored else 1, :: -1 if axes.upside_down else 1]
    places = sample.poses[:, 1::-1] if axes.swapped else sample.poses[:, :2]
    directions = np.take(axes.directions, sample.poses[:, 2]) if axes.turns else np.full(len(places), NORTH)
    cells = places[:, None, None] + Window(values.shape[1:3], axes.agent).offsets[directions]
    counts = ~np.isnan(values[..., 0])
    counts[:, *axes.agent] = False  # it may show the agent
    walk = sample.walk[counts.nonzero()[0]]
    x, y = cells[counts].T
    layouts = sample.layouts.swapaxes(1, 2) if axes.layout_transposed else sample.layouts
    truth = layouts[walk, *np.clip([x, y], -1, layouts.shape[1] - 1)]
    seen = values[counts]
    by_cell = _unexplained(seen, (walk * 2 * FAR + x + FAR) * 2 * FAR + y + FAR)
    return by_cell + (_unexplained(seen[truth != UNSEEN], truth[truth != UNSEEN]) if layouts.any() else 0)


def _unexplained(values: np.ndarray, groups: np.ndarray) -> float:
    """The variance of `values` [n, c] within their `groups` [n], over their whole variance."""
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    if len(values) == len(counts):  # nothing overlaps, so nothing speaks for these axes
        return 1.0
    sums = np.array([np.bincount(group, column) for column in values.T])
    within = (np.square(values).sum() - (np.square(sums) / counts).sum()) / (len(values) - len(counts))
    return float(within / (values.var(axis=0).sum() + 1e-6))
