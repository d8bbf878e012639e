"""ROS's tree of frames over time, of which only the recent past is kept."""

from bisect import bisect
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

KEPT = 4000  # transforms of one frame, at least
STALE = 5.0  # seconds, beyond which a transform says nothing of a scan
NEARBY = 8  # transforms on each side, which show how often a frame is published
MISSED = 1  # periods by which the nearest may miss a scan
STILL = 0.01  # metres, and of a quaternion


class Transform(NamedTuple):
    """Where the frame `child` is in its `parent`."""

    stamp: float  # seconds
    parent: str
    child: str
    place: np.ndarray  # [3]
    turn: np.ndarray  # a quaternion x, y, z, w
    is_static: bool


class FrameHistory:
    """The transforms of each frame, in order of time."""

    def __init__(self) -> None:
        self.transforms: dict[str, list[Transform]] = defaultdict(list)

    def add(self, transform: Transform) -> None:
        earlier = self.transforms[transform.child]
        earlier.insert(bisect(earlier, transform.stamp, key=lambda each: each.stamp), transform)
        if len(earlier) > 2 * KEPT:
            del earlier[:KEPT]

    def carry(self, points: np.ndarray, chain: list[str], stamp: float) -> np.ndarray | None:
        """`points` [n, 3] in the frame `chain[0]`, as they lie in the parent of the last. None if that is not known."""
        for frame in chain:
            if (pose := self._pose_at(frame, stamp)) is None:
                return None
            points = pose[0] + Rotation.from_quat(pose[1]).apply(points)
        return points

    def _pose_at(self, frame: str, stamp: float) -> tuple[np.ndarray, np.ndarray] | None:
        known = self.transforms[frame]
        if not known:
            return None
        later = bisect(known, stamp, key=lambda each: each.stamp)
        before = known[max(later - 1, 0)]
        after = known[min(later, len(known) - 1)]
        if not (before.is_static or _speak_for(stamp, before, after, known[max(later - NEARBY, 0) : later + NEARBY])):
            return None
        share = 0.0 if before is after or before.is_static else (stamp - before.stamp) / (after.stamp - before.stamp)
        same_way_round = after.turn * np.copysign(1, before.turn @ after.turn)
        return before.place + share * (after.place - before.place), before.turn + share * (same_way_round - before.turn)


def _speak_for(stamp: float, before: Transform, after: Transform, nearby: list[Transform]) -> bool:
    """Whether two transforms tell the pose at `stamp`: one is as near as usual, or the frame stood still between."""
    gap = min(abs(stamp - before.stamp), abs(after.stamp - stamp))
    periods = np.diff(sorted({each.stamp for each in nearby}))
    period = np.median(periods) if len(periods) else STALE
    stood_still = (
        before is not after and np.abs([*(after.place - before.place), *(after.turn - before.turn)]).max() < STILL
    )
    return bool(gap <= STALE and (gap <= MISSED * period or stood_still))
