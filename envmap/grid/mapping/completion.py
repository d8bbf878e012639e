"""Predicting the rest of a map whose seen cells are given, and not the readings that they came from."""

import numpy as np
import torch

from envmap.core.placement import Placement
from envmap.core.tasks import Views
from envmap.errors import require
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.runner import Runner
from envmap.grid.sensors.range import Range
from envmap.grid.sensors.symbolic import Symbolic
from envmap.grid.world.cells import UNSEEN
from envmap.learners.pooling import PoolingLearner


def check_completes(network: MapNetwork) -> None:
    """Fail unless its experts follow from the kinds of the cells alone."""
    reads_kinds = type(network.inputs.sensor) in (Range, Symbolic)
    require(
        reads_kinds and network.architecture.any_size and isinstance(network.learner, PoolingLearner),
        f"{network.source} cannot complete a plan: it needs readings and poses. Use buildings or minigrid.",
    )


@torch.inference_mode()
def chances_given(network: MapNetwork, known: np.ndarray) -> np.ndarray:
    """[palette, x, y], after one reading that shows every cell of the kinds `known` [x, y] that is not unseen."""
    learner = network.learner
    assert isinstance(learner, PoolingLearner)
    width, height = known.shape
    inputs = network.inputs
    cells = inputs.tensor(np.flatnonzero(known != UNSEEN))
    placement = Placement(torch.zeros_like(cells), cells, cells, 1, known.size)
    no_pose = inputs.tensor(np.zeros((1, inputs.pose_features), np.float32))
    views = Views(inputs.tensor(inputs.kind_rows[known][None]), no_pose, placement, size=(width, height))
    item = cells.new_zeros(1)
    state = learner.pool(views, item, 1, revisits=item == 0)  # the global expert would need a pose
    return Runner(network).probabilities(state, (width, height)).reshape(-1, width, height)
