"""Scans in the map's frame, and the occupancy grid that they draw."""

from typing import NamedTuple

import numpy as np

from envmap.config import MOST_PLAN_PIXELS
from envmap.errors import require
from envmap.grid.world.cells import EMPTY, UNSEEN, WALL
from envmap.grid.world.jit import compiled
from envmap.worlds.buildings.plans.plan import Plan, to_codes

WALL_SHARE = 0.25  # of the rays that reach a pixel, those that must end in it
MARGIN = 8.0  # metres of unknown around all that was seen, in which `complete` can draw


class Scan(NamedTuple):
    """One sweep of a laser, in metres."""

    start: np.ndarray  # [2]: the laser
    ends: np.ndarray  # [rays, 2]
    hits: np.ndarray  # bool [rays]: false for a ray with no return, whose end is at the laser's full range


class RayCounts:
    """Counts of the rays that reach each pixel, and that end there. It grows with the floor, and not with the log."""

    def __init__(self, resolution: float, clears_no_return: bool) -> None:
        self.resolution = resolution
        self.clears_no_return = clears_no_return
        self.corner = np.zeros(2, np.int64)  # in pixels from the frame's origin
        self.counts = np.zeros((0, 0, 2), np.uint32)  # [x, y, 2], with y running up
        self.place = np.zeros(2)  # of the last scan
        self.scans = 0

    def add(self, scan: Scan) -> None:
        kept = scan.hits | self.clears_no_return
        points = np.vstack([scan.start, scan.ends[kept]]) / self.resolution
        self._make_room(np.floor(points.min(axis=0)), np.floor(points.max(axis=0)) + 1)
        _trace(self.counts, points - self.corner, scan.hits[kept])
        self.place = scan.start
        self.scans += 1

    def blank_copy(self) -> "RayCounts":
        """An empty map with room for the same scans."""
        other = RayCounts(self.resolution, self.clears_no_return)
        other.corner = self.corner
        other.counts = np.zeros_like(self.counts)
        return other

    def to_plan(self) -> Plan:
        reached, ended = np.moveaxis(self.counts, 2, 0)
        kinds = np.select([reached == 0, ended > WALL_SHARE * reached], [UNSEEN, WALL], EMPTY).astype(np.uint8)
        x, y = (self.corner * self.resolution).round(9).tolist()
        return Plan(to_codes(kinds[:, ::-1]), self.resolution, (x, y, 0.0))

    def _make_room(self, low: np.ndarray, high: np.ndarray) -> None:
        """Where a side must grow, it grows to twice the margin, so that it seldom does."""
        margin = np.ceil(MARGIN / self.resolution)
        old_low = self.corner if self.counts.size else low
        old_high = old_low + self.counts.shape[:2]
        before = np.where(low - margin < old_low, old_low - low + 2 * margin, 0)
        after = np.where(high + margin > old_high, high - old_high + 2 * margin, 0)
        if before.any() or after.any():
            size = before + self.counts.shape[:2] + after
            width, height = size * self.resolution
            require(
                size.prod() <= MOST_PLAN_PIXELS,
                f"This log spans {width:.0f} x {height:.0f} m, which is over {MOST_PLAN_PIXELS:,} pixels. "
                "Use a coarser resolution, or check its poses.",
            )
            self.counts = np.pad(self.counts, [*zip(before.astype(int), after.astype(int), strict=True), (0, 0)])
            self.corner = (old_low - before).astype(np.int64)


@compiled
def _trace(counts: np.ndarray, points: np.ndarray, hits: np.ndarray) -> None:
    """Draw a ray from `points[0]` to each of the others, a pixel at a time along the ray's longer axis."""
    x, y = points[0]
    for ray in range(len(hits)):
        end_x, end_y = points[ray + 1]
        steps = max(abs(int(end_x) - int(x)), abs(int(end_y) - int(y)))
        for step in range(steps):
            counts[int(x + (end_x - x) * step / steps), int(y + (end_y - y) * step / steps), 0] += 1
        counts[int(end_x), int(end_y), 0] += 1
        counts[int(end_x), int(end_y), 1] += hits[ray]
