"""A decoded map."""

from collections.abc import Callable, Iterable, Set
from copy import deepcopy
from dataclasses import InitVar, dataclass, fields
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX

from envmap.arguments import listed
from envmap.errors import EnvmapError, did_you_mean, require
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.cells import AGENT, CODES, EMPTY, UNSEEN
from envmap.grid.world.kernels import compiled

SHOWN_OF_A_BATCH = 4


class Chances(NamedTuple):
    """The decoder's own, from which `Estimate.probability` is worked out when it is asked for."""

    probabilities: np.ndarray  # [items, palette, cells]
    palette: np.ndarray
    pasted: bool
    cell_of: np.ndarray | None = None  # [x, y]: if the map was drawn folded, each cell's place in `probabilities`


@dataclass(frozen=True, eq=False)
class Estimate:
    """Plain data that copies and compares by value. From a batch, each array has a leading axis."""

    grid: np.ndarray
    """uint8 [x, y, 3], as MiniGrid's `grid.encode()`."""
    confidence: np.ndarray
    """float32 [x, y]: the probability that the cell is as `grid` says."""
    seen: np.ndarray
    """bool [x, y]: whether the cell was in some reading's footprint."""
    entropy: np.ndarray
    """float32 [x, y], in nats."""
    _chances: InitVar[Chances | None] = None

    def __post_init__(self, _chances: Chances | None) -> None:
        object.__setattr__(self, "_chances", _chances)

    def _settled(self) -> dict[str, Any]:
        """Its attributes, which one from `deferred` works out now."""
        attributes = vars(self)
        if decode := attributes.get("_decode"):
            attributes |= vars(decode())
            attributes.pop("_decode", None)
        return attributes

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dataclass_fields__ or name not in self._settled():
                raise AttributeError(f"'Estimate' object has no attribute '{name}'")
            return vars(self)[name]

    def __getstate__(self) -> dict[str, Any]:
        return self._settled()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Estimate":
        """Vector envs copy every `info`, and that must not draw the map."""
        copied = object.__new__(Estimate)
        vars(copied).update(vars(self) if "_decode" in vars(self) else deepcopy(vars(self), memo))
        return copied

    def probability(self, *types: str | Iterable[str]) -> np.ndarray:
        """float32 [x, y]: the chance that a cell is of one of these MiniGrid types, such as "wall" or "door"."""
        chances: Chances | None = self._settled().get("_chances")
        if chances is None:
            raise EnvmapError("This estimate was made by hand, so it has no probabilities. Use mapper.decode(belief).")
        wanted = _type_numbers(types)
        of_the_types = np.isin(CODES[chances.palette, 0], wanted)
        decoded = chances.probabilities[:, of_the_types].sum(axis=1).clip(max=1)
        decoded = (decoded if chances.cell_of is None else decoded[:, chances.cell_of]).reshape(self.seen.shape)
        return np.where(self.seen & chances.pasted, np.isin(self.grid[..., 0], wanted), decoded)

    @property
    def expected_errors(self) -> Any:
        """How many cells of `grid` the mapper expects to be wrong: a float, or from a batch an array."""
        errors = (1 - self.confidence).sum(axis=(-2, -1), dtype=np.float64)
        return errors if errors.ndim else float(errors)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Estimate):
            return NotImplemented
        return all(np.array_equal(getattr(self, field.name), getattr(other, field.name)) for field in fields(self))

    def _repr_png_(self) -> bytes:
        """How a notebook shows it. Of a batch, the first few."""
        from envmap.grid.mapping.drawing import estimate_picture  # loads matplotlib
        from envmap.reports.layout import png_bytes, stack

        arrays = (self.grid, self.seen, self.entropy)
        shown = [arrays] if self.seen.ndim == 2 else islice(zip(*arrays, strict=True), SHOWN_OF_A_BATCH)
        return png_bytes(stack([estimate_picture(*each) for each in shown]))


def deferred(decode: Callable[[], Estimate]) -> Estimate:
    """Equal to `decode()`, which is called when it is first read. It must give equal, new arrays at every call."""
    estimate = object.__new__(Estimate)
    vars(estimate)["_decode"] = decode
    return estimate


def unfolded(small: Estimate, cell_of: np.ndarray) -> Estimate:
    """Of the whole grid, whose cells [x, y] lie at `cell_of` in the flattened `small` one."""
    leading = small.seen.shape[:-2]
    arrays = (small.grid, small.confidence, small.seen, small.entropy)
    axis = len(leading)
    whole = [array.reshape(*leading, -1, *array.shape[axis + 2 :]).take(cell_of, axis=axis) for array in arrays]
    return Estimate(whole[0], whole[1], whole[2], whole[3], vars(small)["_chances"]._replace(cell_of=cell_of))


def _type_numbers(types: tuple[Any, ...]) -> list[int]:
    names = [name for given in types for name in listed(list(given) if isinstance(given, Set) else given)]
    known = {name: number for name, number in OBJECT_TO_IDX.items() if name not in ("unseen", "agent")}
    advice = f"Use any of: {', '.join(known)}."
    require(names, f"Name a type of cell. {advice}")
    for name in map(str, names):
        require(name.lower() in known, f"Unknown type of cell '{name}'.{did_you_mean(name, known)} {advice}")
    return [known[name.lower()] for name in names]


def estimate_of(
    probabilities: np.ndarray, palette: np.ndarray, record: SeenRecord, paste: bool, batched: bool = True
) -> Estimate:
    """From the decoder's `probabilities` [items, palette, cells]. A single item loses its axis unless `batched`."""
    cells = record.cells if batched else record.cells[0]
    flat = cells.reshape(len(probabilities), -1)
    chances = Chances(probabilities, palette, paste and record.pastes)
    grid, confidence, entropy = _likeliest(probabilities, palette, flat, chances.pasted, CODES)
    shape = cells.shape
    return Estimate(
        grid.reshape(*shape, 3), confidence.reshape(shape), cells != UNSEEN, entropy.reshape(shape), chances
    )


@compiled
def _likeliest(
    probabilities: np.ndarray, palette: np.ndarray, known: np.ndarray, paste: bool, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    items, cells = known.shape
    grid = np.empty((items, cells, 3), np.uint8)
    confidence = np.ones((items, cells), np.float32)
    entropy = np.zeros((items, cells), np.float32)
    for n in range(items):
        for cell in range(cells):
            kind = EMPTY if known[n, cell] == AGENT else known[n, cell]
            if kind == UNSEEN or not paste:
                confidence[n, cell] = 0
                for k in range(len(palette)):
                    chance = probabilities[n, k, cell]
                    if chance > confidence[n, cell]:
                        kind = palette[k]
                        confidence[n, cell] = chance
                    if chance > 0:
                        entropy[n, cell] -= chance * np.log(chance)
            for field in range(3):
                grid[n, cell, field] = codes[kind, field]
    return grid, confidence, entropy
