"""The one rule for what counts as evidence, in training and in live mapping."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import SeenRecord


class Evidence(NamedTuple):
    """What some views add to beliefs, and what they take out."""

    counts: np.ndarray  # bool [views]: whether any of the view's experts does
    whole: np.ndarray  # bool [views]: whether its global expert does
    cells: np.ndarray | None = None  # bool [views, side, side]: the local experts that do; None for all that `counts`
    outdated: np.ndarray | None = None  # bool [items, x, y]: the cells whose evidence from before these views is void

    def take(self, views: np.ndarray, items: np.ndarray) -> "Evidence":
        """The evidence of some of the views and items only."""
        cells = None if self.cells is None else self.cells[views]
        outdated = None if self.outdated is None else self.outdated[items]
        return Evidence(self.counts[views], self.whole[views], cells, outdated)


@dataclass(frozen=True)
class EvidenceRule:
    """A view from a new pose counts in full. From a visited one, only the cells that look different do.

    A cell that has changed loses its older evidence, since many poses may have seen it and would outvote the news.
    With an inexact sensor every look counts and no change is certain, so old evidence fades instead; see `Fading`.
    """

    drops_repeats: bool  # if not, every view counts as if its pose were new

    def weigh(self, record: SeenRecord, items: np.ndarray, readings: Readings) -> Evidence:
        """Write these views into `record`, in order, and say what counts. View i is of item `items[i]`."""
        news = record.write(items, readings)
        whole = news.new_pose if self.drops_repeats else np.ones_like(news.new_pose)
        if not news.any_changed and (whole.all() or not news.fresh[~whole].any()):
            return Evidence(whole, whole)

        cells = news.fresh | whole[:, None, None]
        counts = cells.any(axis=(1, 2))
        if not news.any_changed:
            return Evidence(counts, whole, cells)
        changed_at = np.pad(news.changed_at.reshape(len(news.changed_at), -1), ((0, 0), (0, 1)))  # and hidden cells
        covered = readings.place(record.size)
        last_change = changed_at[items[:, None], covered].reshape(cells.shape)
        current = np.arange(len(items))[:, None, None] >= last_change
        return Evidence(counts, whole, cells & current, news.changed_at >= 0)

    def weigh_merge(self, record: SeenRecord, other: SeenRecord) -> tuple[np.ndarray, np.ndarray]:
        """The poses [items, x, y, 4] that only `other` has visited, and the cells [items, x, y] that it overrules."""
        return other.visited & ~record.visited, record.overruled_by(other)
