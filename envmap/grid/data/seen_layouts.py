"""Finding the walks that met one layout, where nobody knows the layouts: they agree over a large overlap."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from envmap.config import LARGEST_GRID, Split
from envmap.core.seeding import rng_for
from envmap.grid.data.recordings import BLOCK
from envmap.grid.world.cells import UNSEEN, to_kinds
from envmap.grid.world.layouts import Layout

PATCH = 4  # cells a side
KEYS = 24  # patches by which a walk is looked up: those with the least hashes, which walks of one layout tend to share
WALKS_PER_KEY = 8
COMPARED = 4  # earlier walks, of those that share most keys
LEAST_OVERLAP = 1 / 3  # of the cells that the walk saw
LEAST_EDGES = 8  # changes of class in the overlap. Any two layouts may agree on plain ground
LEAST_AGREEMENT = 0.98  # a few cells may have changed
_FACTORS = rng_for("patch hashes").integers(2**63, size=PATCH**2 + 2, dtype=np.uint64)


class _Seen(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    kinds: np.ndarray
    split: Split

    def moved(self, x: int, y: int) -> "_Seen":
        return self._replace(x=self.x + x, y=self.y + y)


class SeenLayouts:
    """What some walks saw of their layouts."""

    def __init__(self) -> None:
        self.walks: list[_Seen] = []
        self.by_key: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
        self.first = np.zeros((LARGEST_GRID, LARGEST_GRID), np.uint8)  # each cell's kind in the first walk to see it
        self.varies = np.zeros(self.first.shape, bool)
        self.any_varies = False

    def add(self, layout: Layout) -> None:
        kinds = to_kinds(layout.grid)
        for key, corner in _find_keys(kinds):
            if len(self.by_key[key]) < WALKS_PER_KEY:
                self.by_key[key].append((len(self.walks), corner))
        x, y = np.array(np.nonzero(kinds != UNSEEN), np.int16)
        self.walks.append(_Seen(x, y, kinds[x, y], layout.split))
        self.first[x, y] = np.where(self.first[x, y] == UNSEEN, kinds[x, y], self.first[x, y])
        self.varies[x, y] |= self.first[x, y] != kinds[x, y]
        self.any_varies |= bool(self.varies[x, y].any())

    def split_of(self, layout: Layout) -> Split | None:
        """The split of an earlier walk that met this layout, if any did."""
        kinds = to_kinds(layout.grid)
        votes = Counter(
            (number, *(ours - theirs).tolist())
            for key, ours in _find_keys(kinds)
            for number, theirs in self.by_key.get(key, ())
        )
        likeliest = (self.walks[number].moved(x, y) for (number, x, y), _ in votes.most_common(COMPARED))
        # Ground that all layouts share, such as an outer wall, tells nothing. Unless there is just one layout.
        tells = self.varies[: kinds.shape[0], : kinds.shape[1]] | (not self.any_varies)
        return next((other.split for other in likeliest if _agree(kinds, other, tells)), None)


def _find_keys(kinds: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Of patches that were seen whole and are not plain: a hash of content and place in a block, and the corner."""
    if min(kinds.shape) < PATCH:
        return []
    windows = sliding_window_view(kinds, (PATCH, PATCH))
    corners = np.argwhere(kinds[: 1 - PATCH, : 1 - PATCH] != UNSEEN)
    patches = windows[*corners.T].reshape(len(corners), PATCH**2)
    tells = (patches != UNSEEN).all(axis=1) & (patches != patches[:, :1]).any(axis=1)
    keys = np.hstack([patches, corners % BLOCK])[tells].astype(np.uint64) @ _FACTORS
    least = keys.argsort()[:KEYS]
    return list(zip(keys[least].tolist(), corners[tells][least], strict=True))


def _agree(kinds: np.ndarray, other: _Seen, tells: np.ndarray) -> bool:
    theirs = np.full(kinds.shape, UNSEEN)
    is_inside = (np.minimum(other.x, other.y) >= 0) & (other.x < kinds.shape[0]) & (other.y < kinds.shape[1])
    theirs[other.x[is_inside], other.y[is_inside]] = other.kinds[is_inside]
    both = (kinds != UNSEEN) & (theirs != UNSEEN)
    shared = np.where(both & tells, kinds, np.nan)
    edges = sum((np.abs(np.diff(shared, axis=axis)) > 0).sum() for axis in (0, 1))
    is_large = edges >= LEAST_EDGES and both.sum() >= LEAST_OVERLAP * (kinds != UNSEEN).sum()
    return bool(is_large and (kinds == theirs)[both].mean() >= LEAST_AGREEMENT)
