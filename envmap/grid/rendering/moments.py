"""What there is to draw after each view of a walk."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from envmap.config import LARGEST_STOCK_GRID, PoseConfig
from envmap.core.seeding import rng_for
from envmap.grid.data.walk_readings import building_cell
from envmap.grid.data.walks import Walk
from envmap.grid.localisation.pose_source import Tracked, follow_walk
from envmap.grid.map_pictures import PANEL_SIDE
from envmap.grid.mapping.lazy_belief import LazyBelief
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.mapping.whole_maps import likeliest_maps, sampled_maps
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.boxes import Box, reframed
from envmap.grid.world.cells import UNSEEN, to_kinds
from envmap.grid.world.intents import NO_INTENT, Intent
from envmap.grid.world.layouts import Layout
from envmap.grid.world.legend import Legend


@dataclass(frozen=True)
class Moment:
    """The world after a step, and what a mapper makes of it. Each map is worked out when it is first drawn."""

    runner: Runner
    belief: LazyBelief  # which has taken the reading in
    tracked: Tracked | None  # unless it is told its pose
    reading: np.ndarray
    trail: np.ndarray  # [views, 3]: the poses so far
    layout: Layout
    truth: np.ndarray  # kinds [x, y], as they are now
    paste: bool = True
    intent: Intent = NO_INTENT  # in the frame of the truth
    score: float = 0.0  # the env's rewards so far

    @property
    def pose(self) -> np.ndarray:
        """The one that the agent believes."""
        return (self.tracked.pose if self.tracked else self.trail[-1]) if self.intent.pose is None else self.intent.pose

    @property
    def legend(self) -> Legend:
        return self.runner.network.legend

    @property
    def step(self) -> int:
        return len(self.trail) - 1

    def pixels(self, side: int = PANEL_SIDE) -> int:
        """The side of a cell, in a panel of about `side` pixels."""
        return self.legend.cell_pixels(self.truth.shape, side, bool(building_cell(self.layout, self.runner.sensor)))

    @cached_property
    def footprint(self) -> Readings:
        """The reading, at its true pose."""
        return self.runner.network.inputs.sensor.to_readings(self.reading[None], self.trail[-1:])

    @cached_property
    def maps(self) -> DecodedMaps:
        """A batch of one."""
        return self.intent.maps or self.runner.decode(self.belief.fuse(), self.paste)

    @cached_property
    def likeliest(self) -> np.ndarray | None:
        """Kinds [x, y]. None without a settler, on a very large grid, or where the decoder alone is wanted."""
        network = self.runner.network
        if not (network.settler and self.paste) or self.intent.maps or max(self.truth.shape) > LARGEST_STOCK_GRID:
            return None
        return likeliest_maps(network, self.belief.fuse())[0]

    @property
    def wrong_cells(self) -> int:
        """The number of wrong cells in the map that is shown."""
        shown = self.maps.kinds[0] if self.likeliest is None else self.likeliest
        return int(((shown != self.judged_truth) & self.legend.is_known(self.judged_truth)).sum())

    @property
    def judged_truth(self) -> np.ndarray:
        """The truth, less the cells of which a map that predicts nothing says nothing."""
        return self.truth if self.runner.predicts else np.where(self.maps.seen[0], self.truth, np.uint8(UNSEEN))

    def samples(self, count: int) -> np.ndarray:
        """Kinds [count, x, y]. All steps share one seed, so that samples change no more than they must."""
        return sampled_maps(self.runner.network, self.belief.fuse(), np.zeros(count, np.int64), rng_for("shown"))


def moments_along(
    runner: Runner,
    walk: Walk,
    paste: bool,
    pose_config: PoseConfig,
    steps: Container[int] | None = None,
    intents: Sequence[Intent] = (),
) -> Iterator[Moment]:
    """One for each of the walk's views, or for those after these numbers of `steps`."""
    looks = zip(follow_walk(runner, walk, pose_config), walk.grids(), strict=True)
    for step, ((follower, reading), grid) in enumerate(looks):
        if steps is None or step in steps:
            trail = walk.sensor_poses[: step + 1]
            intent = align(intents, step, walk) if intents else NO_INTENT
            looked = (follower.belief, follower.tracked, reading, trail, walk.layout, to_kinds(grid))
            yield Moment(runner, *looked, paste, intent, float(walk.rewards[:step].sum()))


def align(intents: Sequence[Intent], step: int, walk: Walk) -> Intent:
    """The intent at a step, on the walk's layout. An agent's own frame is whole cells and quarter turns from that."""
    first, intent = intents[0], intents[min(step, len(intents) - 1)]
    start = walk.sensor_poses[0]
    if first.pose is None or intent.pose is None:
        routes = (each.route[0] // 1 - walk.poses[n, :2] for n, each in enumerate(intents) if len(each.route))
        return Intent(intent.route - next(routes, 0)) if step < len(intents) else NO_INTENT
    quarters = round((start[2] - first.pose[2]) / (np.pi / 2)) % 4
    shift = np.round(start[:2] @ (1, 1j) - first.pose[:2] @ (1, 1j) * 1j**quarters)

    def onto_layout(places: np.ndarray) -> np.ndarray:
        moved = places @ (1, 1j) * 1j**quarters + shift
        return np.stack([moved.real, moved.imag], axis=-1)

    maps = intent.maps
    corners = onto_layout(np.array(Box.at(maps.origin, maps.kinds.shape[1:]))).round()
    box, frame = Box.at(corners.min(axis=0), np.ptp(corners, axis=0)), Box.at((0, 0), walk.layout.size)
    kinds, confidence, entropy, seen = (reframed(np.rot90(grid, quarters, (1, 2)), box, frame) for grid in maps[:4])
    shown = DecodedMaps.from_seen(kinds, maps.legend, frame.low)._replace(
        confidence=confidence, entropy=entropy, seen=seen
    )
    pose = np.append(onto_layout(intent.pose[:2]), intent.pose[2] + quarters * np.pi / 2)
    return Intent(onto_layout(intent.route), pose, shown)
