"""A decoded map."""

from dataclasses import dataclass, fields

import numpy as np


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
