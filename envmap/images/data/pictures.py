"""Where pictures lie. The large sources keep a few bytes for each, and make a `Picture` when one is asked for."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

Box = tuple[int, int, int, int]  # left, top, right, bottom


class Picture(NamedTuple):
    """A file, and the part of it to keep."""

    path: Path
    box: Box | None = None
    row: int | None = None  # in a .npy file of drawings


Classes = Mapping[str, Sequence[Picture]]


class LazyPictures(Sequence[Picture]):
    """`make(key)` for each of `keys`."""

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
