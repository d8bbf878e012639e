"""The pose source: one walk's belief, from true poses, from dead reckoning or from a tracker."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from envmap.config import PoseConfig
from envmap.errors import require
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import Walk
from envmap.grid.localisation.free_poses import FreePoseFilter, FreeState
from envmap.grid.localisation.particle_filter import FilterState, make_filter
from envmap.grid.localisation.predicted_maps import BeliefMaps
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.lazy_belief import LazyBelief
from envmap.grid.mapping.runner import Runner

Tracked = FilterState | FreeState


class PoseFilter(Protocol):
    """Finds poses while it maps. It keeps no state between calls."""

    def start(self, grids: Any, reading: np.ndarray, pose: Any) -> Tracked:
        """The state after the first reading, on the one map of `grids`."""

    def step(self, state: Any, action: int, reading: np.ndarray) -> Tracked:
        """The state after an action and the reading that followed it."""


def filter_for(runner: Runner, pose_config: PoseConfig, motion: Any = None, seed: int = 0) -> PoseFilter | None:
    """The filter that finds this mapper's poses. None if they are given."""
    if pose_config.pose == "true":
        return None
    network = runner.network
    if runner.sensor.has_free_poses:
        require(motion is None, "A camera's motion is fitted to its training walks. Leave motion out.")
        return FreePoseFilter(runner, pose_config, seed)
    return make_filter(pose_config, runner.sensor, network.palette, network.manifest.world.view_size, motion, seed)


class Follower:
    """One walk's belief, kept up to date in place. With a `pose_filter`, it uses only the first of the true poses."""

    def __init__(self, runner: Runner, size: tuple[int, int] | None, pose_filter: PoseFilter | None) -> None:
        self.runner = runner
        self.filter = pose_filter
        self.belief = LazyBelief(runner, Knowledge.prior(runner.network, 1, size))
        self.tracked: Tracked | None = None

    def look(self, action: int, reading: np.ndarray, true_pose: np.ndarray) -> np.ndarray:
        """Take in the reading after `action`, which is `NO_ACTION` for the first. Returns the pose that it believes."""
        if self.filter is None:
            self.belief = self.belief.after(reading, true_pose, action)
            return true_pose
        if self.tracked is None:
            prior = BeliefMaps.decode(self.runner, self.belief.fuse())
            self.tracked = self.filter.start(prior, reading, true_pose)
        else:
            self.tracked = self.filter.step(self.tracked, action, reading)
        self.belief = LazyBelief(self.runner, self.tracked.known)
        return self.tracked.pose


def follow_walk(runner: Runner, walk: Walk, pose_config: PoseConfig) -> Iterator[tuple[Follower, np.ndarray]]:
    """One follower after each view of a recorded walk, with that reading."""
    follower = Follower(runner, walk.layout.size, filter_for(runner, pose_config))
    for action, reading, pose in zip(
        walk.actions_before, sense_walk(runner.sensor, walk), walk.sensor_poses, strict=True
    ):
        follower.look(action, reading, pose)
        yield follower, reading
