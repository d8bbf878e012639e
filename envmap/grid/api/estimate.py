"""A decoded map."""

from collections.abc import Callable, Iterable, Set
from copy import deepcopy
from dataclasses import InitVar, dataclass, fields
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from envmap.arguments import to_list
from envmap.errors import EnvmapError, did_you_mean, require
from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.world.cells import CODES, to_kinds
from envmap.grid.world.legend import Legend
from envmap.grid.world.tiles import TILES

SHOWN_OF_A_BATCH = 4


@dataclass(frozen=True, eq=False)
class Estimate:
    """Plain data that copies and compares by value. From a batch, each array has a leading axis."""

    grid: np.ndarray
    """uint8 [x, y, 3], as MiniGrid's `grid.encode()`. Outside MiniGrid, read `classes`."""
    confidence: np.ndarray
    """float32 [x, y]: the probability that the cell is as `grid` says."""
    seen: np.ndarray
    """bool [x, y]: whether the cell was in some reading's footprint. A camera's stops at the walls on the map."""
    entropy: np.ndarray
    """float32 [x, y], in nats."""
    _chances: InitVar[DecodedMaps | None] = None

    def __post_init__(self, _chances: DecodedMaps | None) -> None:
        object.__setattr__(self, "_chances", _chances)

    def _settle(self) -> dict[str, Any]:
        """The estimate's attributes, which one from `defer_estimate` works out now."""
        attributes = vars(self)
        if decode := attributes.get("_decode"):
            attributes |= vars(decode())
            attributes.pop("_decode", None)
        return attributes

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dataclass_fields__ or name not in self._settle():
                raise AttributeError(f"'Estimate' object has no attribute '{name}'")
            return vars(self)[name]

    def __getstate__(self) -> dict[str, Any]:
        return self._settle()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Estimate":
        """Vector envs copy every `info`, and that must not draw the map."""
        copied = object.__new__(Estimate)
        vars(copied).update(vars(self) if "_decode" in vars(self) else deepcopy(vars(self), memo))
        return copied

    @property
    def origin(self) -> tuple[int, int]:
        """The (x, y) of the cell `classes[0, 0]`. It is (0, 0) on a map of given size."""
        chances: DecodedMaps | None = self._settle().get("_chances")
        return chances.origin if chances else (0, 0)

    @property
    def classes(self) -> np.ndarray:
        """uint8 [x, y]: each cell's likeliest class, as a number into `mapper.classes`."""
        return self._legend.to_classes(to_kinds(self.grid))

    def probability(self, *types: str | Iterable[str]) -> np.ndarray:
        """float32 [x, y]: the chance that a cell is of one of these classes, such as MiniGrid's "wall" or "door"."""
        chances: DecodedMaps | None = self._settle().get("_chances")
        if chances is None or not len(chances.palette):
            raise EnvmapError("No mapper made this estimate, so it has no probabilities. Use mapper.decode(belief).")
        wanted = _class_numbers(types, self._legend)
        palette = self._legend.to_classes(chances.palette)
        drawn = chances.drawn[:, np.isin(palette, wanted)].sum(axis=1).clip(max=1)
        decoded = chances.on_whole_grid(drawn).reshape(self.seen.shape)
        return np.where(self.seen & chances.pasted, np.isin(self.classes, wanted), decoded)

    @property
    def _legend(self) -> Legend:
        chances: DecodedMaps | None = self._settle().get("_chances")
        return chances.legend if chances else TILES

    @property
    def expected_errors(self) -> Any:
        """How many cells of `grid` the mapper expects to be wrong: a float, or from a batch an array."""
        errors = (1 - self.confidence).sum(axis=(-2, -1), dtype=np.float64)
        return errors if errors.ndim else float(errors)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Estimate):
            return NotImplemented
        names = ["origin", *(field.name for field in fields(self))]
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def _repr_png_(self) -> bytes:
        """How a notebook shows it. Of a batch, the first few."""
        from envmap.grid.map_pictures import estimate_picture  # loads matplotlib
        from envmap.reports.layout import png_bytes, stack

        arrays = (to_kinds(self.grid), self.seen, self.entropy)
        shown = [arrays] if self.seen.ndim == 2 else islice(zip(*arrays, strict=True), SHOWN_OF_A_BATCH)
        return png_bytes(stack([estimate_picture(kinds, seen, nats, self._legend) for kinds, seen, nats in shown]))


def defer_estimate(decode: Callable[[], Estimate]) -> Estimate:
    """Equal to `decode()`, which is called when it is first read. It must give equal, new arrays at every call."""
    estimate = object.__new__(Estimate)
    vars(estimate)["_decode"] = decode
    return estimate


def _class_numbers(types: tuple[Any, ...], legend: Legend) -> list[int]:
    """A name counts as it is spelt, or else in any letter case."""
    known = legend.numbers
    numbers = {name.lower(): number for name, number in known.items()} | known
    parts = (
        [given]
        if isinstance(given, str) and given in known
        else to_list(list(given) if isinstance(given, Set) else given)
        for given in types
    )
    names = [name if name in known else name.lower() for part in parts for name in map(str, part)]
    advice = f"Use any of: {', '.join(known)}."
    require(names, f"Name a type of cell. {advice}")
    for name in names:
        require(name in numbers, f"Unknown type of cell '{name}'.{did_you_mean(name, known)} {advice}")
    return [numbers[name] for name in names]


def to_estimate(maps: DecodedMaps, batched: bool = True) -> Estimate:
    """An estimate that shares the maps' arrays. A single map loses its leading axis unless it is `batched`."""
    rows = slice(None) if batched else 0
    return Estimate(CODES.take(maps.kinds[rows], 0), maps.confidence[rows], maps.seen[rows], maps.entropy[rows], maps)
