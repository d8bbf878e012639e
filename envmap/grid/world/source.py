"""The seam through which layouts come."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import get_args

import numpy as np

from envmap.config import Split
from envmap.grid.world.batch import Batch
from envmap.grid.world.layouts import Layout
from envmap.grid.world.spec import WorldSpec

RESETS_FOR_A_SPLIT = 500  # one that so many never hit is taken to be empty


class LayoutSource(WorldSpec, ABC):
    """A world that is loaded: it has layouts, says which split each is in, and steps them. Files keep its `spec`."""

    __eq__ = object.__eq__  # two env objects may have one spec
    __hash__ = object.__hash__

    files: Sequence[Path] = ()  # those of the user's that it reads
    envs_at_once: int | None = None  # the most in a batch of walks, where a larger one would be no faster
    most_envs: int | None = None  # the same, for an agent that `gains_by_batches`
    is_quick = False  # whether its walks cost little beside training

    def __init__(self, spec: WorldSpec) -> None:
        super().__init__(**vars(spec))

    @abstractmethod
    def layout_maker(self) -> Callable[[int], Layout]:
        """A function from a seed to its layout."""

    @abstractmethod
    def make_batch(self, bank: Sequence[Layout], count: int, needs_envs: bool) -> Batch:
        """`count` envs that are not yet reset. If the caller `needs_envs`, they are real Gymnasium ones."""

    def start_batch(self, bank: Sequence[Layout], chosen: np.ndarray | None = None, needs_envs: bool = False) -> Batch:
        """An env on each of the `chosen` layouts of the bank, or on all."""
        chosen = np.arange(len(bank)) if chosen is None else chosen
        batch = self.make_batch(bank, len(chosen), needs_envs)
        batch.reset(np.arange(len(chosen)), chosen)
        return batch

    @cached_property
    def palette(self) -> np.ndarray:
        """The kinds of cell that can occur."""
        return self.legend.kinds

    @cached_property
    def filled_splits(self) -> frozenset[Split]:
        """The splits in which it has layouts. Some worlds have a single layout."""
        found = set()
        layout_at = self.layout_maker()
        for seed in range(RESETS_FOR_A_SPLIT):
            found.add(self.split_at(seed) or layout_at(seed).split)
            if len(found) == len(get_args(Split)):
                break
        return frozenset(found)

    def draw_seeds(self, rng: np.random.Generator) -> Iterator[int]:
        """Endless seeds of layouts."""
        while True:
            yield int(rng.integers(2**31))

    def count_in(self, splits: Collection[Split]) -> int | None:
        """How many seeds these splits have, if they can all be gone through."""
        return None

    def split_at(self, seed: int) -> Split | None:
        """The split of a seed's layout, or None if it follows from the layout's id."""
        return None
