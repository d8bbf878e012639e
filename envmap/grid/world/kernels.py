"""Compiling inner loops with numba. Its cache only saves time, so a disk that cannot hold it stops nothing."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import njit
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, data)


def compiled(function: Function) -> Function:
    """As `njit(cache=True)`."""
    return _cached(njit(function), function)


def vectorised(function: Function) -> Function:
    """As `compiled`, for sums of finite floats that may be reordered. It lets other threads run."""
    return _cached(njit(function, fastmath=True, error_model="numpy", nogil=True), function)


def _cached(dispatcher: Any, function: Function) -> Function:
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _OptionalCache(function)  # noqa: SLF001
    return dispatcher
