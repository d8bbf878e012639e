"""The rules by which evidence enters a learner's state: it counts once, and newer evidence wins."""

import numpy as np
import torch
from torch import Tensor

from envmap.core.placement import Parts
from envmap.errors import EnvmapError
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.runner import Runner
from envmap.grid.sensors.record import News, SeenRecord
from envmap.grid.world.cells import AGENT, UNSEEN
from envmap.learners.base import PoolingLearner


def absorb(runner: Runner, state: Parts, patches: np.ndarray, poses: np.ndarray, news: News) -> Parts:
    """The states after one view each."""
    network, size = runner.network, (news.changed_at.shape[1], news.changed_at.shape[2])
    if news.any_changed:
        # Many poses may have seen the old cell, so their evidence is taken out and not outvoted.
        changed = news.changed_at >= 0
        state = state._replace(local=_where_cell(network, changed, torch.zeros_like(state.local), state.local))
    if not network.drops_repeats or all(news.new_pose.tolist()):
        return runner.advance(state, patches, poses, size)
    if not (news.new_pose.any() or news.fresh.any()):
        return state

    # From a pose already visited, only cells that look different are evidence, and only locally.
    patches = np.where(news.new_pose[:, None, None] | news.fresh, patches, np.uint8(UNSEEN))
    updated = runner.advance(state, patches, poses, size)
    return updated._replace(
        global_=torch.where(network.inputs.tensor(news.new_pose)[:, None], updated.global_, state.global_)
    )


def combine(network: MapNetwork, state: Parts, record: SeenRecord, other: Parts, others: SeenRecord) -> Parts:
    """The state of two walks together. Where they disagree, `other` wins."""
    learner, inputs = network.live_parts()[0], network.inputs.sized(record.size)
    if not isinstance(learner, PoolingLearner):
        raise EnvmapError(
            f"{network.manifest.config.learner} cannot merge beliefs, as its state is not a sum over views. "
            "Update one belief with both walks, or use poem."
        )
    if not network.drops_repeats:
        return state.map(torch.add, other)

    # Adding the two states would count shared poses twice, so the other's further views are redrawn.
    for items, patches, poses in others.redraw(others.visited & ~record.visited):
        views = inputs.views(patches, poses)
        state = state.map(torch.add, learner.pool(views, inputs.tensor(items), len(state.global_)))
    merged = record.merged(others).cells
    # Having stood on a cell does not contradict what the other walk saw there.
    overruled = (merged != record.cells) & (record.cells != AGENT)
    return state._replace(local=_where_cell(network, overruled, other.local, state.local))


def _where_cell(network: MapNetwork, mask: np.ndarray, chosen: Tensor, otherwise: Tensor) -> Tensor:
    if not otherwise.shape[1]:  # the encoder has no local part
        return otherwise
    return torch.where(network.inputs.tensor(mask.reshape(len(mask), -1, 1)), chosen, otherwise)
