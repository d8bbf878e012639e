"""The classes that episodes are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from envmap.errors import require
from envmap.images.config import FEWEST_WAYS, IMAGES_PER_CLASS, EpisodeConfig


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
