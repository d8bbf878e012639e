"""Putting evidence into beliefs, and merging them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from envmap.core.placement import Parts
from envmap.errors import EnvmapError
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.network import MapNetwork, covered_cells
from envmap.grid.sensors.evidence import Evidence
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import NOTHING_HIDDEN, SeenRecord
from envmap.grid.world.cells import IS_WALL, UNSEEN
from envmap.learners.pooling import PoolingLearner

SURE = 0.99
INNOCENT_MISREADINGS = 2


def update(runner: Runner, known: Knowledge, readings: Readings) -> Knowledge:
    """What is known after one more view for each item."""
    known = known.holding(readings)
    if runner.network.architecture.ignores_place:
        copied = known.take(np.arange(known.items))
        update_in_place(runner, copied, np.arange(known.items), readings)
        return copied
    readings = known.to_own(readings)
    record = known.record.copy()
    evidence = runner.network.evidence_rule.weigh(record, np.arange(len(readings)), readings)
    return Knowledge(_absorb(runner, known.state, readings, evidence, record.size), record, known.origin)


def update_in_place(runner: Runner, known: Knowledge, items: np.ndarray, readings: Readings) -> np.ndarray:
    """Take in a view for each of `items`. Returns those whose view was evidence; the others cost nothing."""
    readings = known.to_own(readings)
    if not runner.network.architecture.ignores_place:
        return _update_whole(runner, known, items, readings)
    counted = [_update_nearby(runner, known, item, readings[np.array([n])]) for n, item in enumerate(items)]
    return items[np.array(counted, bool)]


@torch.inference_mode()
def _update_nearby(runner: Runner, known: Knowledge, item: int, reading: Readings) -> bool:
    """Update only the part of the grid that the reading's window can lie on, so that a large map costs no more."""
    reach = reading.window.reach
    x, y, _ = reading.poses[0].tolist()
    box = (slice(item, item + 1), slice(max(x - reach, 0), x + reach + 1), slice(max(y - reach, 0), y + reach + 1))
    local = known.state.local.unflatten(1, known.record.size)[box]
    part = Knowledge(Parts(local.clone().flatten(1, 2), known.state.global_[box[0]]), known.record[box].copy())
    moved = replace(reading, poses=reading.poses - (box[1].start, box[2].start, 0))
    counted = _update_whole(runner, part, np.zeros(1, np.int64), moved)
    local.copy_(part.state.local.view(local.shape))
    for whole, updated in zip(vars(known.record).values(), vars(part.record).values(), strict=True):
        whole[box] = updated
    return bool(len(counted))


def _update_whole(runner: Runner, known: Knowledge, items: np.ndarray, readings: Readings) -> np.ndarray:
    evidence = runner.network.evidence_rule.weigh(known.record, items, readings)
    counts = evidence.counts
    items = items[counts]
    if len(items):
        index = runner.network.inputs.tensor(items)
        before = known.state.map(lambda part: part[index])
        after = _absorb(runner, before, readings[counts], evidence.take(counts, items), known.record.size)
        for whole, part in zip(known.state, after, strict=True):
            whole[index] = part
    return items


def _absorb(runner: Runner, state: Parts, readings: Readings, evidence: Evidence, size: tuple[int, int]) -> Parts:
    network = runner.network
    if evidence.outdated is not None:
        current = _where_cell(network, evidence.outdated, torch.zeros_like(state.local), state.local)
        state = state._replace(local=current)
    if evidence.whole.all():
        return runner.advance(state, readings, size)
    if not evidence.counts.any():
        return state

    counted = evidence.whole[:, None, None] if evidence.cells is None else evidence.cells
    patches = np.where(counted, readings.patches, np.uint8(UNSEEN))
    after = runner.advance(state, replace(readings, patches=patches), size)
    whole = network.inputs.tensor(evidence.whole)[:, None]
    return after._replace(global_=torch.where(whole, after.global_, state.global_))


def on_one_box(known: Knowledge, other: Knowledge) -> tuple[Knowledge, Knowledge]:
    """Two maps of one world, on the least box that holds what both have seen."""
    if known.box == other.box and known.origin == other.origin:
        return known, other
    boxes = [each.box for each in (known, other) if each.is_framed or each.record.visited.any()] or [known.box]
    box = (boxes[0] | boxes[-1]).checked()
    origin = None if known.is_framed and other.is_framed else box.low
    return replace(known.on(box), origin=origin), replace(other.on(box), origin=origin)


def merge(network: MapNetwork, known: Knowledge, other: Knowledge) -> Knowledge:
    """What two walks know together. Where they disagree, `other` wins."""
    learner = network.learner
    if not isinstance(learner, PoolingLearner):
        raise EnvmapError(
            f"{network.manifest.config.learner} cannot merge beliefs, as its state is not a sum over views. "
            "Update one belief with both walks, or use poem."
        )
    state = known.state
    record = known.record.merge(other.record)
    if not network.evidence_rule.drops_repeats:
        return Knowledge(learner.joined(state, other.state), record, known.origin)

    # Adding the two states would count shared poses twice, so the other's further views are redrawn.
    further_poses, overruled = network.evidence_rule.weigh_merge(known.record, other.record)
    state = _with_redrawn_views(network, state, other.record, further_poses)
    local = _where_cell(network, overruled, other.state.local, state.local)
    return Knowledge(state._replace(local=local), record, known.origin)


@torch.inference_mode()
def redraw(network: MapNetwork, record: SeenRecord) -> Knowledge:
    """What the network knows after the views that an exact symbolic `record` holds."""
    prior = Knowledge.prior(network, len(record.cells), record.size).state
    state = _with_redrawn_views(network, prior, record, record.visited)
    # A door that has been shut since hides cells that were seen through it. Views that hide nothing give those.
    unhidden = SeenRecord(record.cells, record.sights | np.uint8(NOTHING_HIDDEN))
    everything = _with_redrawn_views(network, prior, unhidden, record.visited)
    local = torch.where(covered_cells(state)[..., None], state.local, everything.local)
    return Knowledge(state._replace(local=local), record)


def _with_redrawn_views(network: MapNetwork, state: Parts, record: SeenRecord, poses: np.ndarray) -> Parts:
    learner = network.learner
    assert isinstance(learner, PoolingLearner)
    inputs = network.inputs.sized(record.size)
    for items, readings in record.redraw(poses, inputs.example.window):
        state = learner.joined(state, learner.pool(inputs.views(readings), inputs.tensor(items), len(record.cells)))
    return state


def _where_cell(network: MapNetwork, mask: np.ndarray, chosen: Tensor, otherwise: Tensor) -> Tensor:
    if not otherwise.shape[1]:  # the encoder has no local part
        return otherwise
    return torch.where(network.inputs.tensor(mask.reshape(len(mask), -1, 1)), chosen, otherwise)


def plain_conflicts(runner: Runner, known: Knowledge, other: Knowledge) -> int:
    """The most cells of any item that one surely saw as a wall and the other as none, or 0 if noise explains them.

    Doors and things may change between two walks in one world, but walls do not.
    """
    if not IS_WALL[runner.network.palette].any():
        return 0
    apart = np.abs(_seen_walls(runner, known) - _seen_walls(runner, other)) > SURE
    most = int(apart.sum(axis=(1, 2)).max())
    return most if runner.network.sensor.exact or most > INNOCENT_MISREADINGS else 0


def _seen_walls(runner: Runner, known: Knowledge) -> np.ndarray:
    """[items, x, y]: the chance of a wall in each seen cell, and NaN in the others."""
    record = known.record
    chances = IS_WALL[record.cells]
    if not record.pastes:
        chances = runner.decode(known).probabilities[:, IS_WALL[runner.network.palette]].sum(axis=1)
    return np.where(record.seen, chances.reshape(record.cells.shape), np.nan)
