"""Walks as the core's `Support`."""

import numpy as np

from envmap.core.tasks import Support
from envmap.grid.data.sensing import WalkReadings
from envmap.grid.data.walks import Walk
from envmap.grid.model.inputs import Inputs
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.evidence import EvidenceRule


def support_of(walks: WalkReadings, cuts: np.ndarray, inputs: Inputs, rule: EvidenceRule) -> Support:
    """`cuts` [walks, stages] says how many of each walk's views have been seen after each stage, the last being all.

    A cell's evidence from before its last change is left out of every stage, so give changing walks one stage.
    """
    item = walks.items
    stage = (walks.numbers[:, None] >= cuts[item]).sum(axis=1)

    evidence = rule.weigh(inputs.blank_record(len(cuts), inputs.size), item, walks.readings)
    kept = evidence.counts
    current = None if evidence.cells is None else evidence.cells[kept]
    revisits = ~evidence.whole[kept]
    return Support(
        views=inputs.views(walks.readings[kept], current),
        item=inputs.tensor(item[kept]),
        stage=inputs.tensor(stage[kept]),
        ways=len(cuts),
        stages=cuts.shape[1],
        revisits=inputs.tensor(revisits) if revisits.any() else None,
    )


def whole_support(walks: list[Walk], network: MapNetwork, rule: EvidenceRule | None = None) -> Support:
    """All of each walk, in one stage, by default under the network's own rule."""
    read = network.read_along(walks)
    inputs = network.inputs.sized(walks[0].layout.size)
    return support_of(read, read.lengths[:, None], inputs, rule or network.evidence_rule)
