"""The classes of a world that is not MiniGrid: their names, their colours, and the kinds that stand for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import ImageColor

from envmap.config import MOST_CLASSES
from envmap.errors import EnvmapError, require
from envmap.grid.world.cells import CODES, FIRST_CLASS, UNSEEN

NO_CLASS = 255  # in an array of class numbers, a cell whose class nobody knows
UNKNOWN_COLOUR = (44, 40, 60)
# For classes that were given no colours: Tableau's ten, and then hues that lie this far apart.
FIRST_COLOURS = (
    "#bab0ac",
    "#4e79a7",
    "#59a14f",
    "#e15759",
    "#edc948",
    "#b07aa1",
    "#76b7b2",
    "#f28e2b",
    "#9c755f",
    "#ff9da7",
)
GOLDEN_ANGLE = 137.5


@dataclass(frozen=True)
class Legend:
    """Class n is the kind `FIRST_CLASS + n`."""

    names: tuple[str, ...]
    colours: tuple[str, ...]  # as #rrggbb

    def __post_init__(self) -> None:
        require(1 < len(self.names) <= MOST_CLASSES, f"Give 2 to {MOST_CLASSES} classes, not {len(self.names)}.")
        require(len(set(self.names)) == len(self.names), "Two classes have the same name. Give each its own.")
        require(len(list(map(_to_rgb, self.colours))) == len(self.names), "Give each class one colour.")

    @staticmethod
    def from_classes(classes: object) -> "Legend":
        """From the user's names in order, or a mapping from those to colours."""
        is_ordered = isinstance(classes, Iterable) and not isinstance(classes, str | set | frozenset)
        names: tuple[Any, ...] = tuple(classes) if is_ordered else ()  # type: ignore[arg-type]
        require(
            names and all(isinstance(name, str) and name.strip() for name in names),
            'classes are names in order, such as ("grass", "water"), or a dict from names to colours.',
        )
        spread = (f"hsl({(100 + n * GOLDEN_ANGLE) % 360:.0f},55%,{(52, 68, 40)[n % 3]}%)" for n in range(len(names)))
        colours = classes.values() if isinstance(classes, Mapping) else [*FIRST_COLOURS, *spread][: len(names)]
        return Legend(tuple(map(str, names)), tuple(f"#{bytes(_to_rgb(colour)).hex()}" for colour in colours))

    @property
    def kinds(self) -> np.ndarray:
        return np.arange(FIRST_CLASS, FIRST_CLASS + len(self.names), dtype=np.uint8)

    @cached_property
    def rgb(self) -> np.ndarray:
        """uint8 [kind, RGB]."""
        table = np.full((len(CODES), 3), UNKNOWN_COLOUR, np.uint8)
        table[self.kinds] = list(map(_to_rgb, self.colours))
        return table


def to_classes(kinds: np.ndarray) -> np.ndarray:
    """uint8 class numbers, with `NO_CLASS` where a cell is unknown."""
    return np.where(kinds == UNSEEN, NO_CLASS, kinds - FIRST_CLASS).astype(np.uint8)


def _to_rgb(colour: object) -> tuple[int, ...]:
    try:
        text = f"rgb{tuple(map(int, colour))}" if isinstance(colour, tuple | list | np.ndarray) else str(colour)
        return tuple(bytes(ImageColor.getrgb(text.strip())[:3]))
    except (TypeError, ValueError) as error:
        raise EnvmapError(f"{colour!r} is not a colour. Give one such as '#7cb342', 'green' or (0, 99, 0).") from error
