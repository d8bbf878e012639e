"""A decoded map."""

from dataclasses import dataclass, fields
from itertools import islice

import numpy as np

SHOWN_OF_A_BATCH = 4


@dataclass(frozen=True, eq=False)
class Estimate:
    """Plain data that copies and compares by value. From a batch, each array has a leading axis."""

    grid: np.ndarray
    """uint8 [x, y, 3], as MiniGrid's `grid.encode()`."""
    confidence: np.ndarray
    """float32 [x, y]: the probability that the cell is as `grid` says."""
    seen: np.ndarray
    """bool [x, y]."""
    entropy: np.ndarray
    """float32 [x, y], in nats."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Estimate):
            return NotImplemented
        return all(np.array_equal(getattr(self, field.name), getattr(other, field.name)) for field in fields(self))

    def _repr_png_(self) -> bytes:
        """How a notebook shows it. Of a batch, the first few."""
        from envmap.grid import panels  # which imports this module
        from envmap.reports import layout

        rows = zip(*(getattr(self, field.name) for field in fields(self)), strict=True)
        shown = [self] if self.seen.ndim == 2 else [Estimate(*row) for row in islice(rows, SHOWN_OF_A_BATCH)]
        return layout.stack([panels.estimate_picture(estimate) for estimate in shown])._repr_png_() or b""
