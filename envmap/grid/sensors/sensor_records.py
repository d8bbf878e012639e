"""The records of other sensors than MiniGrid's exact view. Most know where a reading fell, but not what is there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import News, SeenRecord
from envmap.grid.world.cells import AGENT, READ, UNSEEN
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import Window


@dataclass(frozen=True, eq=False)
class WindowRecord(SeenRecord):
    """The record of exact class windows. Nobody knows what hides a cell in them, so their footprints are kept."""

    footprints: np.ndarray  # uint8 [items, x, y, direction, bytes]: a bit for each cell of the first reading from there

    def write(self, items: np.ndarray, readings: Readings) -> News:
        news = super().write(items, readings)
        _keep_footprints(self.footprints, items[news.new_pose], readings[news.new_pose])
        return news

    def merge(self, other: Self) -> Self:
        plain = SeenRecord(self.cells, self.sights).merge(SeenRecord(other.cells, other.sights))
        footprints = np.where(self.visited[..., None], self.footprints, other.footprints)
        return type(self)(plain.cells, plain.sights, footprints)

    def redraw(self, wanted: np.ndarray, window: Window) -> Iterator[tuple[np.ndarray, Readings]]:
        if wanted.any():
            items, read, cells = _read_again(self.footprints, wanted, window)
            yield items, replace(read, patches=np.where(read.patches, self.cells[cells], np.uint8(UNSEEN)))


@dataclass(frozen=True, eq=False)
class FootprintRecord(SeenRecord):
    """The record of an inexact sensor."""

    pastes: ClassVar[bool] = False

    @property
    def last_seen(self) -> np.ndarray:
        """All unseen: only the decoder can say what a cell is."""
        return np.zeros_like(self.cells)

    def write(self, items: np.ndarray, readings: Readings) -> News:
        return super().write(
            items, Readings.from_footprints(readings.patches != UNSEEN, readings.window, readings.poses)
        )


@dataclass(frozen=True, eq=False)
class ValueRecord(FootprintRecord):
    """An exact sensor's record: each cell as last read, by which a change shows and views are redrawn."""

    values: np.ndarray  # [items, x, y, ...]
    footprints: np.ndarray  # as a `WindowRecord`'s

    def write(self, items: np.ndarray, readings: Readings) -> News:
        assert readings.values is not None
        known = self.cells == READ
        covered = readings.place(self.size)
        news = super().write(items, readings)
        patches = readings.patches.reshape(covered.shape)
        _keep_footprints(self.footprints, items[news.new_pose], readings[news.new_pose])

        covered[patches == AGENT] = known[0].size  # it shows what is carried
        changed = _write_values(
            self.values.reshape(len(known), known[0].size, -1),
            known.reshape(len(known), -1),
            news.changed_at.reshape(len(known), -1),
            items,
            readings.values.reshape(*covered.shape, -1),
            covered,
        )
        return news._replace(fresh=news.fresh | changed.reshape(news.fresh.shape), any_changed=bool(changed.any()))

    def merge(self, other: Self) -> Self:
        plain = SeenRecord(self.cells, self.sights).merge(SeenRecord(other.cells, other.sights))
        merged = replace(self.copy(), cells=plain.cells, sights=plain.sights)
        theirs = other.cells == READ
        merged.values[theirs] = other.values[theirs]
        merged.footprints[~self.visited] = other.footprints[~self.visited]
        return merged

    def overruled_by(self, other: Self) -> np.ndarray:
        differs = (self.values != other.values).reshape(*self.cells.shape, -1).any(axis=3)
        return differs & (self.cells == READ) & (other.cells == READ)

    def redraw(self, wanted: np.ndarray, window: Window) -> Iterator[tuple[np.ndarray, Readings]]:
        if wanted.any():
            items, read, cells = _read_again(self.footprints, wanted, window)
            marked = Readings.from_footprints(read.patches, window, read.poses)
            yield items, replace(marked, values=self.values[cells])


def _keep_footprints(footprints: np.ndarray, items: np.ndarray, readings: Readings) -> None:
    flat = readings.patches.reshape(len(readings), math.prod(readings.window.shape))
    footprints[items, *readings.poses.T] = np.packbits(flat != UNSEEN, axis=1)


def _read_again(footprints: np.ndarray, wanted: np.ndarray, window: Window) -> tuple[np.ndarray, Readings, Any]:
    """The items at the poses `wanted`, the footprints there, and an index of the record's cells under each window."""
    items, *pose = np.nonzero(wanted)
    _, width, height, _ = wanted.shape
    bits = np.unpackbits(footprints[wanted], axis=1, count=math.prod(window.shape))
    read = Readings(bits.reshape(-1, *window.shape), window, np.column_stack(pose))
    cells = read.place((width, height)).reshape(read.patches.shape) % (width * height)  # any will do where it hid
    return items, read, (items[:, None, None], *np.divmod(cells, height))


def blank_record(sensor: Sensor, example: Readings, items: int, size: tuple[int, int]) -> SeenRecord:
    """An empty record, of the type that suits a sensor whose readings are like `example`."""
    blank = SeenRecord.blank(items, size)
    if not sensor.exact:
        return FootprintRecord(blank.cells, blank.sights)
    if sensor.gives_kinds and not sensor.is_recorded:  # MiniGrid's rules of sight redraw its views
        return blank
    bits = np.zeros((items, *size, 4, math.ceil(example.patches[0].size / 8)), np.uint8)
    if example.values is None:
        return WindowRecord(blank.cells, blank.sights, bits)
    values = np.zeros((items, *size, *example.values.shape[3:]), example.values.dtype)
    return ValueRecord(blank.cells, blank.sights, values, bits)


@compiled
def _write_values(
    stored: np.ndarray,
    known: np.ndarray,
    changed_at: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    covered: np.ndarray,
) -> np.ndarray:
    """Updates its first three arguments. Returns bool [views, cells of a view]: those that have changed."""
    changed = np.zeros(covered.shape, np.bool_)
    for n, item in enumerate(items):
        for k, cell in enumerate(covered[n]):
            if cell < known.shape[1]:
                for number in range(values.shape[2]):
                    changed[n, k] |= known[item, cell] and stored[item, cell, number] != values[n, k, number]
                    stored[item, cell, number] = values[n, k, number]
                known[item, cell] = True
                if changed[n, k]:
                    changed_at[item, cell] = n
    return changed
