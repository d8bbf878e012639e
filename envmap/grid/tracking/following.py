"""The pose source: one walk's belief, from true poses, from dead reckoning or from a tracker."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from envmap.config import Posing
from envmap.grid.data.sensing import sense_walk
from envmap.grid.data.walks import Walk
from envmap.grid.mapping.checks import checked_views
from envmap.grid.mapping.mapper import Mapper, knowledge_of, network_of, reading_model_of
from envmap.grid.tracking.motion import checked_action
from envmap.grid.tracking.particles import Swarm, filter_for
from envmap.grid.tracking.tracker import Track, grids_of


class Follower:
    """Kept up to date in place. Of the true poses, only the first is used unless the source is `true`."""

    def __init__(self, mapper: Mapper, size: tuple[int, int], posing: Posing, motion: np.ndarray | None = None) -> None:
        self.mapper = mapper
        self.belief = mapper.prior(size)
        self.has_looked = False
        self.track: Track | None = None
        self.swarm: Swarm | None = None
        told = posing.pose == "true"
        self.filter = None if told else filter_for(posing, reading_model_of(mapper), mapper.sensor.exact, motion)

    def look(self, action: Any, reading: np.ndarray, true_pose: np.ndarray) -> np.ndarray:
        """Take in the reading after `action`, which is ignored for the first. Returns the pose that it believes."""
        if self.filter is None:
            self.belief = self.mapper.update(self.belief, reading, true_pose, action if self.has_looked else None)
            self.has_looked = True
            return true_pose
        reading = checked_views(network_of(self.mapper), reading, ())[0]
        if self.swarm is None:
            grids = grids_of(self.mapper, knowledge_of(self.mapper, self.belief))
            self.swarm = self.filter.start(grids, reading, true_pose.astype(np.int64))
        else:
            self.swarm = self.filter.step(self.swarm, checked_action(action), reading)
        self.track = Track(self.mapper, self.swarm)
        self.belief = self.track.belief
        return self.swarm.pose


def following(mapper: Mapper, walk: Walk, posing: Posing) -> Iterator[tuple[Follower, np.ndarray]]:
    """One follower after each view of a recorded walk, with that reading."""
    follower = Follower(mapper, walk.layout.size, posing)
    for action, reading, pose in zip([None, *walk.actions], sense_walk(mapper.sensor, walk), walk.poses, strict=True):
        follower.look(action, reading, pose)
        yield follower, reading
