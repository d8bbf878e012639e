"""Drawing whole maps: settle a few cells, ask the network again, and so on. It is trained in that same order.

A cell's doubt is the chance that it is not of its likeliest kind. Kinds here are places in the palette.

Each pass settles the cells that are all but sure. A sample then draws its most doubtful cell, or several where each is
in little doubt. The likeliest map takes the next surest choice, and breaks near ties by a fixed rule, because a network
would break them toward its training layouts. After 48 passes, or fewer on a grid of over 400 cells, each pass settles
twice as much as the last.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from envmap.config import SettlerConfig
from envmap.grid.model.decoders import NOT_IN_PALETTE

# What a pass may settle, in total doubt. Under 1, cells that are each of their likeliest kind can all be so together.
SURE_IN_THE_LIKELIEST = 0.25
SURE_IN_A_SAMPLE = 0.15
DRAWN_TOGETHER = 0.1
NEARLY = 0.6  # a chance this close to the best counts as a tie
PATIENT_PASSES = 48  # after these the limits double at each pass, so that any map ends soon
PATIENT_CELLS = 400  # a larger grid gets fewer of them
SAMPLED_IN_TRAINING = 0.6
MOSTLY_REVEALED = 0.5  # the share of such maps
CELLS_PER_LOSS = 20

Logits = Callable[[Tensor, Tensor, Tensor], Tensor]
"""As `SettlerNet.forward`."""


class Choice(NamedTuple):
    """The cells that one pass settles, both bool [maps, cells]."""

    sure: Tensor  # as their likeliest kind
    decided: Tensor  # by a draw in a sample, and by `_first_of_the_best` in the likeliest map


def choose_cells(chances: Tensor, settled: Tensor, sampling: Tensor, haste: float = 1.0) -> Choice:
    """Cells to settle, from `chances` [maps, cells, palette], `settled` [maps, cells] and `sampling` [maps, 1].

    A sample decides its most doubtful cell, which tells the most, or several where each is in little doubt. The
    likeliest map decides the cell that is in the least doubt after the sure ones.
    """
    confidence = chances.amax(dim=2)
    doubt, order = ((1 - confidence) * ~settled).sort(dim=1)
    up_to = torch.empty_like(doubt).scatter(1, order, doubt.cumsum(dim=1))
    limit = torch.where(sampling, SURE_IN_A_SAMPLE, haste * SURE_IN_THE_LIKELIEST)
    sure = ~settled & (up_to <= limit)
    left = ~settled & ~sure
    most_doubtful = up_to.amax(dim=1, keepdim=True) - up_to < haste * DRAWN_TOGETHER
    least_doubtful = _first_of_the_best(confidence * left)[:, None] == torch.arange(left.shape[1], device=left.device)
    return Choice(sure, left & torch.where(sampling, most_doubtful, least_doubtful & ~sure.any(dim=1, keepdim=True)))


def _first_of_the_best(chances: Tensor) -> Tensor:
    """[..., n] -> [...]. A network would break true ties toward the layouts that it was trained on."""
    return (chances >= NEARLY * chances.amax(dim=-1, keepdim=True)).byte().argmax(dim=-1)


def settle(logits: Logits, chances: Tensor, kinds: Tensor, settled: Tensor, noise: torch.Generator | None) -> Tensor:
    """Kinds [maps, x, y], which are `kinds` where `settled`: samples with `noise`, else the likeliest maps."""
    kinds = kinds.clone()
    settled = settled.clone()
    size = settled.shape[1:]
    patience = PATIENT_PASSES * min(1.0, PATIENT_CELLS / size.numel())
    sampling = torch.tensor([[noise is not None]], device=kinds.device)
    passes = 0
    while len(going := (~settled).flatten(1).any(dim=1).nonzero()[:, 0]):
        now = logits(chances[going], kinds[going], settled[going]).flatten(1, 2).softmax(dim=2).nan_to_num(1.0)
        haste = 2 ** max(0, passes - patience)
        sure, decided = choose_cells(now, settled[going].flatten(1), sampling, haste)
        decisions = _first_of_the_best(now) if noise is None else _drawn(now, noise)
        chosen = torch.where(sure, now.argmax(dim=2), decisions).unflatten(1, size)
        kinds[going] = torch.where(settled[going], kinds[going], chosen)
        settled[going] |= (sure | decided).unflatten(1, size)
        passes += 1
    return kinds


def _drawn(chances: Tensor, noise: torch.Generator) -> Tensor:
    """[maps, cells, palette] -> [maps, cells]. The numbers are the CPU's, so that a seed means the same anywhere."""
    levels = torch.rand(*chances.shape[:2], 1, generator=noise).to(chances.device)
    return (chances.cumsum(dim=2)[..., :-1] < levels).sum(dim=2)


def settling_loss(logits: Logits, chances: Tensor, truth: Tensor, seen: Tensor, config: SettlerConfig) -> Tensor:
    """The cross-entropy of open cells over some passes, in which the chosen cells are settled as `truth` has them.

    Some doubtful cells are revealed beforehand, so that later passes are trained too. For a census, so are
    most of the others in some maps.
    """
    maps = len(truth)
    sampling = torch.rand(maps, 1, device=truth.device) < SAMPLED_IN_TRAINING
    revealed_share = 1.3 * torch.rand(maps, 1, 1, device=truth.device) - 0.3
    doubt = 1 - chances.amax(dim=3)
    settled = seen | (torch.rand_like(doubt) < revealed_share * doubt)
    if config.census:
        left_open = (torch.rand(maps, 1, 1, device=truth.device) / MOSTLY_REVEALED) ** 3
        settled = settled | (torch.rand_like(doubt) > left_open)
    total = chances.new_zeros(())
    for _ in range(config.passes):
        now = logits(chances, truth.clamp(min=0), settled).flatten(1, 2)
        targets = truth.masked_fill(settled, NOT_IN_PALETTE).flatten()
        total = total + cross_entropy(now.flatten(0, 1), targets, ignore_index=NOT_IN_PALETTE, reduction="sum")
        sure, decided = choose_cells(now.detach().softmax(dim=2), settled.flatten(1), sampling)
        settled = settled | (sure | decided).view_as(settled)
    return total / (maps * config.passes * CELLS_PER_LOSS)
