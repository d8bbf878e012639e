"""What there is to draw after each view of a walk."""

from collections.abc import Container, Iterator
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
from envmap.grid.world.cells import to_kinds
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
        return self.runner.decode(self.belief.fuse(), self.paste)

    @cached_property
    def likeliest(self) -> np.ndarray | None:
        """Kinds [x, y]. None without a settler, on a very large grid, or where the decoder alone is wanted."""
        network = self.runner.network
        if not (network.settler and self.paste) or max(self.truth.shape) > LARGEST_STOCK_GRID:
            return None
        return likeliest_maps(network, self.belief.fuse())[0]

    @property
    def wrong_cells(self) -> int:
        """The number of wrong cells in the map that is shown."""
        shown = self.maps.kinds[0] if self.likeliest is None else self.likeliest
        return int(((shown != self.truth) & self.legend.is_known(self.truth)).sum())

    def samples(self, count: int) -> np.ndarray:
        """Kinds [count, x, y]. All steps share one seed, so that samples change no more than they must."""
        return sampled_maps(self.runner.network, self.belief.fuse(), np.zeros(count, np.int64), rng_for("shown"))


def moments_along(
    runner: Runner, walk: Walk, paste: bool, pose_config: PoseConfig, steps: Container[int] | None = None
) -> Iterator[Moment]:
    """One for each of the walk's views, or for those after these numbers of `steps`."""
    looks = zip(follow_walk(runner, walk, pose_config), walk.grids(), strict=True)
    for step, ((follower, reading), grid) in enumerate(looks):
        if steps is None or step in steps:
            trail = walk.sensor_poses[: step + 1]
            yield Moment(runner, follower.belief, follower.tracked, reading, trail, walk.layout, to_kinds(grid), paste)
