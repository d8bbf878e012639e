"""From the arrays of one episode of a `World` to a checked `Walk`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from envmap.config import LARGEST_GRID, LONGEST_EPISODE
from envmap.core.arrays import to_numbers
from envmap.errors import EnvmapError, did_you_mean, require
from envmap.grid.data.trodden import find_trodden
from envmap.grid.data.walks import Walk
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.recorded import RecordedSensor, are_whole, parse_classes
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.actions import UNKNOWN_ACTION
from envmap.grid.world.boxes import Box
from envmap.grid.world.cells import CODES, FIRST_CLASS, UNSEEN
from envmap.grid.world.layouts import Layout, choose_split
from envmap.grid.world.spec import WorldFacts, check_grid_size

KEYS = ("readings", "poses", "layout", "actions", "rewards")
SMALLEST_SIDE = 3
BLOCK = 16  # cells a side
NO_CHANGES = np.zeros((0, 6), np.int32)


@dataclass(frozen=True)
class EpisodeParser:
    """Checks one world's episodes. Without layouts, a map has the given `size`, or reaches as far as it saw."""

    facts: WorldFacts
    size: tuple[int, int] | None = None

    @cached_property
    def sensor(self) -> RecordedSensor:
        return sensor_of(self.facts)

    def parse(self, episode: Mapping[str, Any], seed: int) -> Walk:
        """The episode as a walk. Its split follows from its layout, or if there is none from its `seed`."""
        check_keys(episode)
        readings = self.parse_readings(episode["readings"])
        poses = to_numbers(episode["poses"], "The poses")
        require(poses.ndim == 2 and poses.shape[1] in (2, 3), f"The poses are [steps, 2 or 3], not {poses.shape}.")
        require(len(poses) == len(readings), f"There are {len(readings)} readings, but {len(poses)} poses. Pair them.")
        given = episode.get("layout")
        require((given is not None) == self.facts.has_layouts, "Give a layout with every episode, or with none.")
        kinds, changes = (None, NO_CHANGES) if given is None else self._parse_layouts(given, len(poses))
        poses = self.sensor.parse_poses(poses, self.size if kinds is None else kinds.shape)
        actions = _by_step(episode, "actions", len(poses), UNKNOWN_ACTION)
        is_small = are_whole(actions) and ((actions >= 0) & (actions <= UNKNOWN_ACTION)).all()
        require(is_small, f"Actions are whole numbers from 0 to {UNKNOWN_ACTION - 1}. Number them, or leave them out.")
        rewards = _by_step(episode, "rewards", len(poses), 0).astype(np.float32)
        layout = self.blank_layout(seed, (0, 0)) if kinds is None else Layout(seed, CODES[kinds], (0, 0, 0))
        return self.to_stored(Walk(layout, readings, poses, actions.astype(np.uint8), rewards, changes, False, False))

    @staticmethod
    def blank_layout(seed: int, size: tuple[int, ...]) -> Layout:
        """A layout that nobody can see. It is split by its seed."""
        return Layout(seed, np.zeros((*size, 3), np.uint8), (0, 0, 0), choose_split(seed), is_whole=False)

    def to_stored(self, walk: Walk) -> Walk:
        """As `Batch.to_stored`. An unknown layout is pieced together from what the walk saw."""
        layout, changes = walk.layout, walk.changes
        if not (layout.is_whole or self.size):
            walk = replace(walk, poses=_from_a_corner(walk.poses, self.sensor.window.reach))
        if not layout.is_whole:
            kinds, changes = _piece_together(self.sensor.to_readings(walk.views, walk.poses), self.size)
            if not self.sensor.gives_kinds:
                kinds, changes = find_trodden(walk.poses, walk.actions, kinds.shape), NO_CHANGES
            layout = replace(layout, grid=CODES[kinds]).padded(layout.size)
        free_poses = walk.poses.copy() if self.sensor.has_free_poses else None
        cells = walk.poses if free_poses is None else nearest_cells(free_poses)
        return replace(
            walk,
            layout=replace(layout, start=tuple(cells[0].tolist())),
            views=np.zeros((len(cells), 0, 0, 3), np.uint8),
            poses=cells.astype(np.int16),
            changes=changes,
            readings=walk.views,
            free_poses=free_poses,
        )

    def parse_readings(self, given: Any) -> np.ndarray:
        raw = to_numbers(given, "The readings")
        require(raw.ndim and 0 < len(raw) <= LONGEST_EPISODE, f"An episode has 1 to {LONGEST_EPISODE:,} readings.")
        readings = self.sensor.parse_readings(raw)
        first = self.facts.reading.shape
        require(
            readings.shape[1:] == first, f"A reading has the shape {readings.shape[1:]}, but the first had {first}."
        )
        return readings

    def parse_layout(self, given: Any) -> np.ndarray:
        """Class numbers [x, y] -> kinds."""
        numbers = to_numbers(given, "The layouts")
        require(numbers.ndim == 2, f"A layout is class numbers [x, y], not of shape {numbers.shape}.")
        check_grid_size(numbers.shape)
        return (parse_classes(numbers, len(self.facts.legend.names), "The layout") + FIRST_CLASS).astype(np.uint8)

    def _parse_layouts(self, given: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
        """One layout, or one for each of `count` readings -> the first one's kinds, and a walk's `changes`."""
        is_a_sequence = isinstance(given, Sequence) or np.ndim(given)
        if not (is_a_sequence and len(given) and to_numbers(given[0], "The layouts").ndim == 2):
            return self.parse_layout(given), NO_CHANGES
        require(
            len(given) == count, f"There are {count} readings, but {len(given)} layouts. Give one, or one for each."
        )
        first = before = self.parse_layout(given[0])
        changes = [NO_CHANGES]
        for step in range(1, count):
            if given[step] is not given[step - 1]:
                after = self.parse_layout(given[step])
                require(after.shape == first.shape, f"The layout changes its size at step {step}. Keep it fixed.")
                x, y = np.nonzero(after != before)
                changes.append(np.column_stack([np.full(len(x), step), x, y, CODES[after[x, y]]]).astype(np.int32))
                before = after
        return first, np.concatenate(changes)


def check_keys(episode: object) -> None:
    advice = "Give a dict with readings and poses, and perhaps layout, actions and rewards."
    if not isinstance(episode, Mapping):
        raise EnvmapError(f"It is a {type(episode).__name__}. {advice}")
    for key in episode:
        require(key in KEYS, f"Unknown key {key!r}.{did_you_mean(str(key), KEYS)} {advice}")
    for key in KEYS[:2]:
        require(key in episode, f"It has no {key}. {advice}")


def _by_step(episode: Mapping[str, Any], key: str, count: int, default: int) -> np.ndarray:
    """[count - 1]: what follows each reading but the last."""
    if episode.get(key) is None:
        return np.full(count - 1, default)
    values = to_numbers(episode[key], f"The {key}")
    advice = "Drop the first if each led to its reading, as in Dreamer's logs, or the last if each followed it"
    require(
        values.shape == (count - 1,),
        f"There are {count} readings, but {key} of shape {values.shape}. "
        f"{advice if values.shape == (count,) else 'Give one number between each two readings'}.",
    )
    return values


def _from_a_corner(poses: np.ndarray, reach: int) -> np.ndarray:
    """A stored map starts at (0, 0). So a walk that goes below that, or stays far from it, is moved by whole blocks."""
    box = Box.around((poses[:, :2] // 1).astype(np.int64)).checked()
    corner = np.array(box.low)
    is_astray = corner.min() < 0 or max(box.high) > LARGEST_GRID
    return (poses - np.append((corner - reach) // BLOCK * BLOCK, 0) * is_astray).astype(poses.dtype)


def nearest_cells(poses: np.ndarray) -> np.ndarray:
    return np.column_stack([poses[:, :2] // 1, np.round(poses[:, 2] / (np.pi / 2)) % 4]).astype(np.int64)


def _piece_together(readings: Readings, size: tuple[int, int] | None) -> tuple[np.ndarray, np.ndarray]:
    """A stand-in for a true layout: each cell's kind as it was first seen, and the changes that were seen later."""
    reach = readings.poses[:, :2].max(axis=0) + readings.window.reach + 1
    width, height = size or np.minimum(reach, LARGEST_GRID).tolist()
    covered = readings.place((width, height))
    step, spot = np.nonzero(covered < width * height)
    order = np.argsort(covered[step, spot], kind="stable")
    step = step[order]
    cell = covered[step, spot[order]]
    kind = readings.patches.reshape(covered.shape)[step, spot[order]]
    x, y = np.divmod(cell, height)
    is_first = np.diff(cell, prepend=-1) != 0
    has_changed = ~is_first & (kind != np.roll(kind, 1))
    places = np.vstack([np.column_stack([x, y]), readings.poses[:, :2]])
    kinds = np.full(size or np.maximum(places.max(axis=0) + 1, SMALLEST_SIDE), UNSEEN, np.uint8)
    kinds[x[is_first], y[is_first]] = kind[is_first]
    changes = np.column_stack([step, x, y, CODES[kind]])[has_changed]
    return kinds, changes[np.argsort(changes[:, 0], kind="stable")].astype(np.int32)
