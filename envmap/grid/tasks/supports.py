"""Walks as the core's `Support`."""

import numpy as np

from envmap.core.tasks import Support
from envmap.grid.data.walks import Walk, first_views
from envmap.grid.model.inputs import Inputs
from envmap.grid.sensors.evidence import EvidenceRule
from envmap.grid.sensors.record import SeenRecord


def support_of(walks: list[Walk], cuts: np.ndarray, inputs: Inputs, rule: EvidenceRule) -> Support:
    """`cuts` [walks, stages] says how many of each walk's views have been seen after each stage.

    A cell's evidence from before its last change is left out of every stage, so give changing walks one stage.
    """
    lengths = cuts[:, -1]
    size = walks[0].layout.size
    item, patches, poses = first_views(walks, lengths)
    number_in_walk = np.arange(len(item)) - (lengths.cumsum() - lengths)[item]
    stage = (number_in_walk[:, None] >= cuts[item]).sum(axis=1)

    evidence = rule.weigh(SeenRecord.blank(len(walks), size), item, patches, poses)
    kept = evidence.counts
    current = None if evidence.cells is None else evidence.cells[kept]
    revisits = ~evidence.whole[kept]
    return Support(
        views=inputs.sized(size).views(patches[kept], poses[kept], current),
        item=inputs.tensor(item[kept]),
        stage=inputs.tensor(stage[kept]),
        ways=len(walks),
        stages=cuts.shape[1],
        revisits=inputs.tensor(revisits) if revisits.any() else None,
    )


def whole_support(walks: list[Walk], inputs: Inputs, rule: EvidenceRule) -> Support:
    """All of each walk, in one stage."""
    return support_of(walks, np.array([[len(walk.poses)] for walk in walks]), inputs, rule)
