"""A decoded map."""

from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

import numpy as np

from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.cells import AGENT, CODES, EMPTY, UNSEEN
from envmap.grid.world.kernels import compiled

SHOWN_OF_A_BATCH = 4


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


def estimate_of(
    probabilities: np.ndarray, palette: np.ndarray, record: SeenRecord, paste: bool, batched: bool = True
) -> Estimate:
    """From the decoder's `probabilities` [items, palette, cells]. A single item loses its axis unless `batched`."""
    cells = record.cells if batched else record.cells[0]
    flat = cells.reshape(len(probabilities), -1)
    grid, confidence, entropy = _likeliest(probabilities, palette, flat, paste and record.pastes, CODES)
    shape = cells.shape
    return Estimate(grid.reshape(*shape, 3), confidence.reshape(shape), cells != UNSEEN, entropy.reshape(shape))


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
