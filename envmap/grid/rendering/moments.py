"""What there is to draw after each view of a walk."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from envmap.config import LARGEST_STOCK_GRID, Posing
from envmap.core.seeding import rng_for
from envmap.grid.data.walks import Walk
from envmap.grid.mapping.belief import Belief, contents_of
from envmap.grid.mapping.drawing import PANEL_SIDE, tile_pixels
from envmap.grid.mapping.estimate import Estimate
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.mapping.whole_maps import likeliest_maps, sampled_maps
from envmap.grid.sensors.range import Range
from envmap.grid.sensors.readings import Readings
from envmap.grid.tracking.following import following
from envmap.grid.tracking.tracker import Track
from envmap.grid.world.cells import CODES


@dataclass(frozen=True)
class Moment:
    """The world after a step, and what a mapper makes of it. Each map is worked out when it is first drawn."""

    mapper: Mapper
    belief: Belief  # which has taken the reading in
    track: Track | None  # unless it is told its pose
    reading: np.ndarray
    trail: np.ndarray  # [views, 3]: the poses so far
    truth: np.ndarray  # codes [x, y, 3]
    paste: bool = True

    @property
    def step(self) -> int:
        return len(self.trail) - 1

    def pixels(self, side: int = PANEL_SIDE) -> int:
        """The side of a cell, in a panel of about `side` pixels."""
        return tile_pixels(self.truth.shape[:2], side, isinstance(self.mapper.sensor, Range))

    @cached_property
    def patch(self) -> np.ndarray:
        """The reading's footprint."""
        return Readings.of(network_of(self.mapper).inputs.sensor, self.reading[None], self.trail[-1:]).patches[0]

    @cached_property
    def estimate(self) -> Estimate:
        return self.mapper.decode(self.belief, self.paste)

    @cached_property
    def likeliest(self) -> np.ndarray | None:
        """Codes [x, y, 3]. None without a settler, on a very large grid, or where the decoder alone is wanted."""
        network = network_of(self.mapper)
        if not (network.settler and self.paste) or max(self.truth.shape) > LARGEST_STOCK_GRID:
            return None
        return CODES[likeliest_maps(network, contents_of(self.belief).known)[0]]

    def samples(self, count: int) -> np.ndarray:
        """Codes [count, x, y, 3]. All steps share one seed, so that samples change no more than they must."""
        items = np.zeros(count, np.int64)
        return CODES[sampled_maps(network_of(self.mapper), contents_of(self.belief).known, items, rng_for("shown"))]


def moments_along(
    mapper: Mapper, walk: Walk, paste: bool, posing: Posing, steps: Container[int] | None = None
) -> Iterator[Moment]:
    """One for each of the walk's views, or for those after these numbers of `steps`."""
    for step, ((follower, reading), truth) in enumerate(
        zip(following(mapper, walk, posing), walk.grids(), strict=True)
    ):
        if steps is None or step in steps:
            yield Moment(mapper, follower.belief, follower.track, reading, walk.poses[: step + 1], truth, paste)
