"""The rule that keeps test layouts out of training."""

import hashlib

import numpy as np

from envmap.config import Split


def layout_id(grid: np.ndarray) -> str:
    """16 hex digits of the hash of a grid [x, y, 3]."""
    return hashlib.sha256(np.ascontiguousarray(grid, np.uint8).tobytes()).hexdigest()[:16]


def split_of(number: int) -> Split:
    """The split of a layout id or a seed, by its last decimal digit."""
    digit = number % 10
    return "test" if digit < 2 else "valid" if digit == 2 else "train"


def split_of_layout(hex_id: str) -> Split:
    """From its `layout_id`."""
    return split_of(int(hex_id, 16))
