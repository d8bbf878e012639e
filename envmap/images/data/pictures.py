"""Where pictures lie, and the pools of classes that episodes are drawn from."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from envmap.errors import require
from envmap.images.config import FEWEST_WAYS, IMAGES_PER_CLASS, EpisodeConfig

Box = tuple[int, int, int, int]  # left, top, right, bottom


class Picture(NamedTuple):
    """A file, and the part of it to keep."""

    path: Path
    box: Box | None = None
    row: int | None = None  # in a .npy file of drawings


Classes = Mapping[str, Sequence[Picture]]


class LazyPictures(Sequence[Picture]):
    """`make(key)` for each of `keys`, so that a large source keeps only a few bytes for each picture."""

    def __init__(self, make: Callable[[Any], Picture], keys: Any) -> None:
        self.make = make
        self.keys = keys

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, number: Any) -> Any:
        return self.make(self.keys[number])


class Numbered:
    """The pictures of all classes, numbered class after class."""

    def __init__(self, classes: Classes) -> None:
        self.by_class = list(classes.values())
        self.starts = list(accumulate(map(len, self.by_class), initial=0))
        self.numbers = {name: range(*ends) for name, ends in zip(classes, pairwise(self.starts), strict=True)}

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, number: int) -> Picture:
        place = bisect_right(self.starts, number) - 1
        return self.by_class[place][number - self.starts[place]]


@dataclass(frozen=True)
class Pool:
    """The classes of one split, each with the numbers of its images."""

    classes: dict[str, Sequence[int]]
    by_alphabet: bool = False  # whether a standard episode keeps to classes whose names agree up to the last /
    nodes: list[list[str]] | None = None  # of a hierarchy, if a standard episode takes all the classes under one

    @cached_property
    def groups(self) -> list[list[str]]:
        """The sets of classes that may meet in one episode."""
        if self.nodes is not None:
            return [[name for name in node if name in self.classes] for node in self.nodes]
        groups: dict[str, list[str]] = {}
        for name in self.classes:
            groups.setdefault(name.rpartition("/")[0] if self.by_alphabet else "", []).append(name)
        return list(groups.values())

    def groups_for(self, config: EpisodeConfig) -> list[list[str]]:
        """As in Meta-Dataset, episodes with a fixed number of ways span the alphabets."""
        return [list(self.classes)] if config.ways else self.groups


def check_pool(pool: Pool, config: EpisodeConfig, where: str) -> None:
    """Fail unless every episode can be drawn. `where` names the pool for the user."""
    ways = 1 if config.partial else config.ways or FEWEST_WAYS
    remedy = "Add classes." if config.partial else "Add classes, or lower --ways."
    most = len(pool.classes) if config.partial else max(map(len, pool.groups_for(config)), default=0)
    require(most >= ways, f"Episodes need {ways} classes, but {where} offers {most}. {remedy}")
    needed = IMAGES_PER_CLASS if config.partial else (config.shots or 1) + 1
    for name, images in pool.classes.items():
        require(
            len(images) >= needed,
            f"The class '{name}' in {where} has {len(images)} pictures, and episodes need {needed}. "
            "Add pictures or remove the class.",
        )
