"""Whole maps from beliefs: the likeliest, and samples."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.way_to_goal import open_way
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.settling import settle
from envmap.grid.world.cells import UNSEEN

CELLS_AT_ONCE = 2**13  # more would leave the CPU's cache


class WholeMaps(NamedTuple):
    """Maps that are drawn as a whole, both as kinds [items, x, y]."""

    likeliest: np.ndarray
    sample: np.ndarray


def likeliest_maps(network: MapNetwork, known: Knowledge) -> np.ndarray:
    """Kinds [items, x, y]."""
    return _settle(network, known, np.arange(known.items), None)


def sampled_maps(network: MapNetwork, known: Knowledge, items: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Kinds [len(items), x, y]: a sample for each of `items`, among which one may come many times."""
    return _settle(network, known, items, torch.Generator().manual_seed(int(rng.integers(2**63))))


@torch.inference_mode()
def _settle(network: MapNetwork, known: Knowledge, items: np.ndarray, noise: torch.Generator | None) -> np.ndarray:
    size = known.record.size
    logits = network.settler.net if network.settler else _independent
    maps = np.empty((len(items), *size), np.uint8)
    at_once = max(1, CELLS_AT_ONCE // (size[0] * size[1]))
    for first in range(0, len(items), at_once):
        distinct, which = np.unique(items[first : first + at_once], return_inverse=True)
        taken = known.take(distinct)
        record = taken.record
        chances = network.chances(taken.state, size, known.is_framed)
        pasted = network.palette_position[network.inputs.tensor(record.last_seen.astype(np.int64))]
        kinds = torch.where(pasted < 0, chances.argmax(dim=3), pasted)
        seen = network.inputs.tensor(record.seen & network.sensor.exact)
        rows = network.inputs.tensor(which)
        drawn = network.palette[settle(logits, chances[rows], kinds[rows], seen[rows], noise).cpu().numpy()]
        last_seen = record.last_seen[which]
        maps[first : first + at_once] = np.where(last_seen == UNSEEN, drawn, last_seen)
        if network.settler and network.settler.manifest.config.reachable_goal:
            for number, row in enumerate(which, start=first):
                knowledge = record.seen[row], record.visited[row].any(axis=2)
                maps[number] = open_way(maps[number], chances[row].cpu().numpy(), network.palette, *knowledge)
    return maps


def _independent(chances: Tensor, kinds: Tensor, settled: Tensor) -> Tensor:
    """Whole maps drawn cell by cell, in place of a settler's."""
    return chances.log()
