"""Arrays that are slow to make, kept on disk and memory-mapped."""

import hashlib
import math
import mmap
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from envmap import storage
from envmap.errors import EnvmapError

LAYOUT = 2  # raise it when the same inputs would give other rows
MOST_RESIDENT_BYTES = 2**28


def cache_folder() -> Path:
    """`$ENVMAP_CACHE`, else the user's usual cache. It is made if need be."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "envmap"
    folder = Path(os.environ.get("ENVMAP_CACHE") or usual)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EnvmapError(f"Cannot make {folder}: {error.strerror}. Set ENVMAP_CACHE to another folder.") from error
    return folder


def digest(*facts: object) -> str:
    """A short name for these facts, by their text."""
    return hashlib.sha256(ascii((LAYOUT, facts)).encode()).hexdigest()[:20]


class Rows:
    """A read-only array on disk that never holds more than a little of itself in memory."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: type) -> None:
        self.path = path
        self.shape = shape
        self.dtype = dtype
        self.touched = 0
        with path.open("rb") as file:
            self.map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.array: np.ndarray = np.frombuffer(self.map, dtype).reshape(shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.path, self.shape, self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        taken = self.array[rows]
        self.touched += taken.nbytes
        if self.touched > MOST_RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self.map.madvise(mmap.MADV_DONTNEED)  # the system still caches the pages, but may now drop them
            self.touched = 0
        return taken

    def on_device(self, device: torch.device) -> torch.Tensor:
        """A copy of all rows, made a piece at a time."""
        whole = torch.empty(self.shape, dtype=torch.from_numpy(np.empty(0, self.dtype)).dtype, device=device)
        for rows in np.array_split(np.arange(len(self)), min(len(self), 1 + self.array.nbytes // MOST_RESIDENT_BYTES)):
            whole[rows[0] : rows[-1] + 1] = torch.from_numpy(self[rows])
        return whole


class StreamedRows:
    """Rows that `make(numbers)` gives when they are asked for. The first that fit in memory are kept."""

    def __init__(self, make: Callable[[np.ndarray], Iterable[np.ndarray]], shape: tuple[int, ...]) -> None:
        self.make = make
        self.shape = shape
        self.kept: dict[int, np.ndarray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamedRows, (self.make, self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        missing = np.array(sorted({row for row in rows.tolist() if row not in self.kept}), np.int64)
        made = dict(zip(missing.tolist(), self.make(missing), strict=True))
        taken = np.stack([made[row] if row in made else self.kept[row] for row in rows.tolist()])
        if len(self.kept) * taken[0].nbytes < MOST_RESIDENT_BYTES:
            self.kept |= made
        return taken


AnyRows = Rows | StreamedRows


def cached_rows(
    subject: str, state: str, shape: tuple[int, ...], dtype: type, make: Callable[[], Iterable[np.ndarray]]
) -> Rows:
    """The rows that `make` yields. They are made again, and the old ones deleted, when `subject` has a new `state`."""
    folder = cache_folder()
    size = math.prod(shape) * np.dtype(dtype).itemsize
    path = folder / f"{subject}-{state}.rows"
    storage.check_writable(path)
    with FileLock(folder / f"{subject}.lock"):
        if not (path.is_file() and path.stat().st_size == size):
            with storage.replacing(path) as file:
                for rows in make():
                    file.write(np.ascontiguousarray(rows, dtype).data)
            for old in set(folder.glob(f"{subject}-*.rows")) - {path}:
                with suppress(OSError):
                    old.unlink()
        return Rows(path, shape, dtype)
