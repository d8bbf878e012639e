"""The episode buffer, and the layouts that fill it. They follow from a run's plan, so they can be listed afterwards."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from envmap.config import LARGEST_GRID, CollectionConfig
from envmap.core.seeding import rng_for
from envmap.grid.data.shards import Selection
from envmap.grid.data.walks import WalkPair
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.layouts import Layout
from envmap.grid.world.source import LayoutSource
from envmap.grid.world.splits import draw_layouts
from envmap.reports.metrics import Metric, estimate_mean

# A world with few layouts may not have `count` distinct ones, so the search for them is bounded.
DRAWS_PER_EPISODE = 4


def sample_distinct(episodes: Sequence[WalkPair], count: int, rng: np.random.Generator) -> list[WalkPair]:
    """Up to `count` episodes, no two on the same layout."""
    chosen: dict[bytes, WalkPair] = {}
    for index in rng.integers(len(episodes), size=DRAWS_PER_EPISODE * count).tolist():
        episode = episodes[index]
        chosen.setdefault(episode.support.layout.grid.tobytes(), episode)
        if len(chosen) == count:
            break
    return list(chosen.values())


def of_one_size(
    episodes: Sequence[WalkPair], sizes: np.ndarray, crop: int | None, rng: np.random.Generator
) -> Selection:
    """The episodes that are, once cropped, the size of a random one. `sizes` are [episodes, 2]."""
    sizes = sizes.clip(max=crop or LARGEST_GRID)
    return Selection(episodes, np.flatnonzero((sizes == sizes[rng.integers(len(sizes))]).all(axis=1)))


class EpisodeBuffer:
    """Holds the newest episodes, and collects more on a fixed schedule of training steps.

    `collect(n)` must give round n's episodes from n alone. What the buffer holds at a step then depends
    on that step only, so a resumed run makes it again instead of storing it.
    """

    def __init__(self, collect: Callable[[int], Iterable[WalkPair]], config: CollectionConfig) -> None:
        self.collect = collect
        self.config = config
        self.rounds = 0
        self.episodes: deque[WalkPair] = deque(maxlen=config.capacity_rounds * config.episodes_per_round)

    def at(self, step: int) -> Sequence[WalkPair]:
        """The episodes to sample from at `step`, which must not fall between calls."""
        due = rounds_by(step, self.config)
        for number in range(max(self.rounds, due - self.config.capacity_rounds), due):
            self.episodes.extend(self.collect(number))
        self.rounds = due
        return self.episodes


def rounds_by(step: int, config: CollectionConfig) -> int:
    """How many rounds have been collected when `step` starts."""
    return config.first_rounds + step // config.steps_per_round


def choose_collection(plan: MapperManifest, world: LayoutSource) -> CollectionConfig:
    """The plan's schedule of collection, with smaller rounds in a world that is slow to walk."""
    config = plan.config.stream
    return config if world.is_quick else replace(config, episodes_per_round=config.stock_episodes_per_round)


def round_rng(plan: MapperManifest, purpose: str, number: int, rank: int) -> np.random.Generator:
    """A round's generator. Each rank has another, and the first has that of a lone process."""
    return rng_for(plan.config.seed, purpose, number, *([rank] if rank else []))


def round_layouts(plan: MapperManifest, world: LayoutSource, number: int, rank: int = 0) -> list[Layout]:
    """The training layouts that round `number` walks on this rank."""
    # Under the seed split the ranks share their layouts, so that `trained_on` need not know how many there were.
    rng = round_rng(plan, "layouts", number, rank if plan.config.split == "layout" else 0)
    return draw_layouts(world, "train", choose_collection(plan, world).episodes_per_round, rng, plan.config.split)


def whose_turn(plan: MapperManifest, step: int) -> tuple[int, int]:
    """The number of the world that this training step is in, and how many steps that world has had before."""
    turns = plan.config.stream.first_world_turns
    cycle = turns + len(plan.more_worlds)
    firsts, firsts_after = (math.ceil(steps * turns / cycle) for steps in (step, step + 1))
    if firsts_after > firsts:
        return 0, firsts
    before, other = divmod(step - firsts, len(plan.more_worlds))
    return 1 + other, before


def trained_on(network: MapNetwork, layout_ids: Iterable[str], worlds: Sequence[LayoutSource]) -> Metric:
    """The share of these layouts that entered the episode buffer of a run in these `worlds`."""
    plan = network.manifest
    last_steps = dict(whose_turn(plan, step) for step in range(network.training_steps))
    rounds = [
        (worlds[turn], n) for turn, step in last_steps.items() for n in range(rounds_by(step, plan.config.stream))
    ]
    known = {layout.id for world, number in rounds for layout in round_layouts(plan, world, number)}
    return estimate_mean([each in known for each in layout_ids], "layouts")
