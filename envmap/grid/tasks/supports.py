"""Walks as the core's `Support`, under the rules that `fusion` applies to a live belief."""

import numpy as np

from envmap.core.tasks import Support
from envmap.grid.data.walks import Walk
from envmap.grid.model.inputs import Inputs
from envmap.grid.sensors.record import SeenRecord, first_views
from envmap.grid.world.sight import footprints


def support_of(walks: list[Walk], cuts: np.ndarray, inputs: Inputs, drop_repeats: bool) -> Support:
    """`cuts` [walks, stages] says how many of each walk's views have been seen after each stage.

    A cell's evidence from before its last change is left out of every stage, so give changing walks one stage.
    """
    lengths, size = cuts[:, -1], walks[0].layout.size
    item, patches, poses = first_views(walks, lengths)
    number = np.arange(len(item))
    stage = (number[:, None] - (lengths.cumsum() - lengths)[item, None] >= cuts[item]).sum(axis=1)
    news = SeenRecord.none(len(walks), size).write(item, patches, poses)
    counts = news.fresh | (news.new_pose | (not drop_repeats))[:, None, None]
    kept, current = counts.any(axis=(1, 2)), None
    if news.any_changed:
        changed_at = np.pad(news.changed_at.reshape(len(walks), -1), ((0, 0), (0, 1)))  # a column for hidden cells
        outdated = number[:, None] < changed_at[item[:, None], footprints(patches, poses, size)]
        current = (counts & ~outdated.reshape(counts.shape))[kept]
    views = inputs.sized(size).views(patches[kept], poses[kept], current)
    return Support(views, inputs.tensor(item[kept]), inputs.tensor(stage[kept]), *cuts.shape)


def whole_support(walks: list[Walk], inputs: Inputs, drop_repeats: bool) -> Support:
    return support_of(walks, np.array([[len(walk.poses)] for walk in walks]), inputs, drop_repeats)
