"""The episode buffer: agents stream walks in while the learner samples them out."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from envmap.config import CollectionConfig
from envmap.grid.data.walks import WalkPair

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
