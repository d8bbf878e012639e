"""The records of sensors that do not give exact codes. They know where a reading fell, but not what is there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import NOTHING_HIDDEN, News, SeenRecord
from envmap.grid.world.cells import AGENT, READ, UNSEEN
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import Window


@dataclass(frozen=True, eq=False)
class FootprintRecord(SeenRecord):
    """For an inexact sensor."""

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
    """For an exact sensor: each cell as last read, such as its tile, by which a change shows and views are redrawn."""

    values: np.ndarray  # [items, x, y, ...]
    footprints: np.ndarray  # uint8 [items, x, y, direction, bytes]: a bit for each cell of the first reading from there

    def write(self, items: np.ndarray, readings: Readings) -> News:
        assert readings.values is not None
        known = self.cells == READ
        covered = readings.place(self.size)
        news = super().write(items, readings)
        new = news.new_pose
        patches = readings.patches.reshape(covered.shape)
        self.footprints[items[new], *readings.poses[new].T] = np.packbits(patches[new] != UNSEEN, axis=1)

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

    def redraw(self, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, Readings]]:
        items, *pose = np.nonzero(wanted)
        if not len(items):
            return
        poses = np.column_stack(pose)
        side = int(self.sights[wanted][0]) % NOTHING_HIDDEN
        footprints = np.unpackbits(self.footprints[wanted], axis=1, count=side**2).reshape(-1, side, side)
        read = Readings.from_footprints(footprints, Window.ahead(side), poses)
        cells = read.place(self.size) % self.cells[0].size  # any will do outside the footprint
        values = self.values[items[:, None], *np.divmod(cells, self.size[1])]
        yield items, replace(read, values=values.reshape(*footprints.shape, *self.values.shape[3:]))


def blank_record(sensor: Sensor, example: Readings, items: int, size: tuple[int, int]) -> SeenRecord:
    """Of the type that suits a sensor whose readings are like `example`."""
    blank = SeenRecord.blank(items, size)
    if not sensor.exact:
        return FootprintRecord(blank.cells, blank.sights)
    if sensor.gives_kinds:
        return blank
    assert example.values is not None
    values = np.zeros((items, *size, *example.values.shape[3:]), example.values.dtype)
    bits = np.zeros((items, *size, 4, math.ceil(example.patches[0].size / 8)), np.uint8)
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
