"""The history of each cell along a batch of walks, with no map for each step.

A look is one step's reading of one cell. Looks lie in order of time, then of walk: [time, batch, cells in view].
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

NONE = -1  # in place of a look's number


class Histories:
    """The looks, sorted by walk, episode, cell and time. The number `cells` stands for no cell."""

    def __init__(self, looked_at: Tensor, starts: Tensor, cells: int) -> None:
        """`looked_at` is [time, batch, k], and `starts` bool [time, batch]."""
        self.steps, batch, _ = looked_at.shape
        self.cells = cells
        self.looked_at = looked_at
        self.starts = starts
        self.episode = starts.cumsum(dim=0)[..., None]  # 0 goes on from the state that was given
        self.walk = torch.arange(batch, device=starts.device)[:, None]
        self.keys, self.order = self._keys(looked_at).flatten().sort()
        self.follows = (self.keys // self.steps).diff() == 0  # whether the next look in that order is at the same cell

    def earlier(self) -> Tensor:
        """[looks]: the look before each at its cell, in its episode, or `NONE`."""
        before = torch.cat([self.order.new_full((1,), NONE), torch.where(self.follows, self.order[:-1], NONE)])
        return torch.empty_like(before).index_copy(0, self.order, before)

    def latest(self, asked: Tensor) -> Tensor:
        """[asked]: each step's latest look at the cells `asked` [time, batch, n], in its episode, or `NONE`."""
        keys = self._keys(asked).flatten()
        place = torch.searchsorted(self.keys, keys, right=True) - 1
        gap = keys - self.keys[place]
        is_found = (place >= 0) & (gap <= keys % self.steps) & (asked.flatten() < self.cells)
        return torch.where(is_found, self.order[place], NONE)

    def given(self, state: Tensor, asked: Tensor) -> Tensor:
        """[asked, c]: what a `state` [batch, cells, c] holds at the cells `asked`, or zeros once it is cleared."""
        rows = self.walk * self.cells + asked.clamp(max=self.cells - 1)
        holds = (self.episode == 0) & (asked < self.cells)
        return state.flatten(0, 1).index_select(0, rows.flatten()) * holds.reshape(-1, 1)

    def last(self, state: Tensor, values: Tensor) -> Tensor:
        """The `state` [batch, cells, c] after all steps, where the looks left their cells with `values` [looks, c]."""
        is_last = torch.cat([~self.follows, self.follows.new_ones(1)])
        is_last = torch.empty_like(is_last).index_copy(0, self.order, is_last).view_as(self.looked_at)
        stays = is_last & (self.episode == self.episode[-1]) & (self.looked_at < self.cells)
        rows = (self.walk * self.cells + self.looked_at.clamp(max=self.cells - 1)).flatten()
        kept = (state * (self.episode[-1:] == 0).view(-1, 1, 1)).flatten(0, 1)
        # Adding in place of writing needs no spare row for the looks that do not stay, and so no copy of the map.
        stays = stays.reshape(-1, 1)
        kept.index_add_(0, rows, -self.given(state, self.looked_at) * stays)
        return kept.index_add_(0, rows, values * stays).view_as(state)

    def _keys(self, cells: Tensor) -> Tensor:
        time = torch.arange(self.steps, device=cells.device)[:, None, None]
        return ((self.walk * (self.steps + 1) + self.episode) * (self.cells + 1) + cells) * self.steps + time


def scan(update: Callable[[Tensor, int], Tensor], given: Tensor, earlier: Tensor, steps: Sequence[int]) -> Tensor:
    """[looks, c]: each cell's state after each look, where `update(states, step)` takes one step's looks in.

    A look starts from its `earlier` look [looks], or else from what is `given` [looks, c]. The first half of the steps
    hands its results to the second, and so on down, so time and memory grow as looks x log(steps).
    """
    if len(steps) == 1:
        return update(given, steps[0])
    half = len(steps) // 2
    split = len(given) // len(steps) * half
    given_first, given_second = given.split([split, len(given) - split])
    first = scan(update, given_first, earlier[:split], steps[:half])
    wanted = earlier[split:]
    is_in_first = ((wanted >= 0) & (wanted < split))[:, None]
    handed = torch.where(is_in_first, first.index_select(0, wanted.clamp(0, split - 1)), given_second)
    return torch.cat([first, scan(update, handed, wanted - split, steps[half:])])
