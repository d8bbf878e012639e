"""A belief that is written to in patches, so that a step costs what the view does, however large the map."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

import numpy as np
import torch

from envmap.grid.mapping.fusion import update_in_place
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.batch import FIRST_ENV
from envmap.grid.world.boxes import Box

SLACK = 4  # cells that an agent can move before its patch is cut afresh


@dataclass(frozen=True, eq=False)
class PatchedBelief:
    """A value: a single belief, and patches of it that have learnt more since. The last is where the agent is."""

    base: Knowledge
    patches: tuple[Knowledge, ...] = ()

    @property
    def near(self) -> Knowledge:
        return self.patches[-1]

    def covering(self, box: Box) -> "PatchedBelief":
        """The same belief, whose last patch holds as much of the `box` as its frame does."""
        if self.patches and self.near.box.holds(self._in_frame(box)):
            return self
        cells = sum(math.prod(patch.box.size) for patch in self.patches)
        earlier = PatchedBelief(self.whole) if cells > math.prod(self.base.box.size) else self
        return replace(earlier, patches=(*earlier.patches, earlier.cut(self._in_frame(box.widened(SLACK)))))

    def after(self, runner: Runner, reading: Readings) -> "PatchedBelief":
        """The belief after a reading that lies in its last patch."""
        near = self.near.take(FIRST_ENV)
        update_in_place(runner, near, FIRST_ENV, reading)
        return replace(self, patches=(*self.patches[:-1], near))

    @cached_property
    def whole(self) -> Knowledge:
        if self.base.is_framed:
            return self.cut(self.base.box)
        cells = [np.argwhere(part.record.seen[0]) + part.box.low for part in (self.base, *self.patches)]
        boxes = [Box.around(seen) for seen in cells if len(seen)]
        return self.cut(reduce(or_, boxes).checked() if boxes else self.base.box)

    def _in_frame(self, box: Box) -> Box:
        return box & self.base.box if self.base.is_framed else box

    @torch.inference_mode()
    def cut(self, box: Box) -> Knowledge:
        """A copy of all that is known in the box."""
        cut = self.base.on(box)
        for patch in self.patches:
            if min((patch.box & box).size):
                cut.paste(patch)
        return cut
