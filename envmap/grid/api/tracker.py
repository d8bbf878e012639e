"""The tracker: actions and readings in; a pose, the chance that it is right, and a belief out."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from envmap.config import LARGEST_GRID, USUAL_SLIP, USUAL_WORLD_SIDE, PoseConfig, check_count
from envmap.errors import EnvmapError, refusing_system_errors, require
from envmap.grid.api.belief import Belief, unwrap_belief
from envmap.grid.api.checks import parse_motion, parse_poses, parse_size, parse_views
from envmap.grid.api.mapper import Mapper, unwrap_mapper
from envmap.grid.localisation.pose_source import Tracked, filter_for
from envmap.grid.localisation.predicted_maps import BeliefMaps
from envmap.grid.world.sight import Pose


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """What a `Tracker` knows after some steps. A value: nothing changes it, and it does not grow with the walk."""

    _mapper: str  # the fingerprint of its weights
    _state: Tracked
    _in_start_frame: bool = False

    @property
    def pose(self) -> tuple[Any, Any, Any]:
        """The likeliest (x, y, direction), on the grid of `belief`. With a `CameraSensor`, (x, y, heading)."""
        x, y, direction = self._state.pose.tolist()
        return x, y, direction

    @property
    def confidence(self) -> float:
        """The chance that `pose` is exactly right, or with a `CameraSensor` within half a cell and 0.25 radians."""
        return self._state.confidence

    @cached_property
    def belief(self) -> Belief:
        """The map of the likeliest walk to `pose`."""
        return Belief(self._state.known(), False, self._mapper)

    @property
    def particles(self) -> tuple[np.ndarray, np.ndarray]:
        """Their poses [n, 3] and chances [n]. What these lack of 1 is the chance that none is right."""
        return self._state.particles.poses.copy(), self._state.particles.weights.copy()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Track):
            return NotImplemented
        return all(map(np.array_equal, self.particles, other.particles)) and self.belief == other.belief

    def __repr__(self) -> str:
        return f"Track(pose={self.pose}, confidence={self.confidence:.3f})"


class Tracker:
    """Finds the pose while it maps. It keeps no state between calls.

    `slip` is the chance that an action does nothing. `motion` is for worlds where it may become another: a 7x7 table
    whose row a holds the chances of what action a becomes. With that, `slip` is 0 by default, and otherwise 0.1.

    With a `CameraSensor` it needs neither: how actions move the agent was fitted to the mapper's training walks.
    """

    def __init__(
        self,
        mapper: Mapper,
        slip: float | None = None,
        particles: int = PoseConfig.particles,
        seed: int = 0,
        *,
        motion: Any = None,
    ) -> None:
        self._runner = unwrap_mapper(mapper)
        check_count("seed", seed, least=0, most=2**64 - 1)
        pose_config = PoseConfig("tracked", assumed_slip(slip, motion), particles)
        table = None if motion is None else parse_motion(motion)
        self.mapper = mapper
        pose_filter = filter_for(self._runner, pose_config, table, seed)
        assert pose_filter
        self._filter: Any = pose_filter

    def reset(
        self, view: Any, start: Any = None, belief: Belief | None = None, *, size: tuple[int, int] | None = None
    ) -> Track:
        """The track after the first `view`, taken at the pose `start`. A mapper for any size needs the world's `size`.

        With a `belief` it goes on from that map, and without a `start` finds itself in it. With neither, a mapper for
        any size maps in a frame of its own, and a mapper for one size finds itself in the worlds that it knows.

        In its own frame it starts in the middle of a canvas, facing east. The world may then have 32 cells a side, or
        up to 512 if `size` is given. A camera needs no size: it starts in the cell (0, 0), and its map grows.
        """
        reading = parse_views(self._runner.network, view, ())[0]
        has_no_frame = self._runner.network.needs_no_frame
        in_start_frame = belief is None and start is None and self.mapper.size is None and not has_no_frame
        if in_start_frame:
            size, start = _start_frame(size)
        is_its_own = (
            has_no_frame and start is None and belief is None
        )  # nobody knows where it is in a frame of that size
        prior = self.mapper.prior(None if is_its_own else size) if belief is None else belief
        known, _ = unwrap_belief(prior, self._runner, single=True)
        fits = size is None or belief is None or parse_size(size, None) == known.record.size
        require(fits, "size is not the belief's. Leave it out.")
        pose = None if start is None else parse_poses(self._runner.network, start, (), known.frame)[0]
        with refusing_system_errors():
            state = self._filter.start(BeliefMaps.decode(self._runner, known), reading, pose)
        return Track(self._runner.fingerprint, state, in_start_frame)

    def update(self, track: Track, action: Any, view: Any) -> Track:
        """The track after `action`, as it was given to the env, and the `view` that came of it."""
        if not isinstance(track, Track):
            raise EnvmapError(f"Expected a track, not {type(track).__name__}. Start from tracker.reset(view).")
        require(track._mapper == self._runner.fingerprint, "This track was made with another mapper. Use that one.")
        reading = parse_views(self._runner.network, view, ())[0]
        pose_filter = self._start_frame_filter if track._in_start_frame else self._filter
        with refusing_system_errors():
            state = pose_filter.step(track._state, self._runner.sensor.parse_action(action), reading)
        side = state.best_map.known.record.size[0] if track._in_start_frame else 0
        require(
            not (track._in_start_frame and {0, side - 1} & set(state.pose[:2].tolist())),
            f"This walk has left a world of {side // 2 + 1} cells a side. Give tracker.reset a larger size=.",
        )
        return Track(self._runner.fingerprint, state, track._in_start_frame)

    @cached_property
    def _start_frame_filter(self) -> Any:
        model = copy(self._filter.model)
        model.has_outer_wall = False
        return replace(self._filter, model=model)


def assumed_slip(slip: float | None, motion: object) -> float:
    """The user's, or else the default."""
    return (USUAL_SLIP if motion is None else 0.0) if slip is None else slip


def _start_frame(size: Any) -> tuple[tuple[int, int], Pose]:
    """A canvas that holds the world wherever the agent starts and whichever way it faces, and its middle."""
    side = USUAL_WORLD_SIDE if size is None else max(parse_size(size, None))
    require(
        2 * side - 1 <= LARGEST_GRID,
        f"With no start, a world may have {LARGEST_GRID // 2} cells a side, not {side}. Give the start pose.",
    )
    return (2 * side - 1, 2 * side - 1), (side - 1, side - 1, 0)
