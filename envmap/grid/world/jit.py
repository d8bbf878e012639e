"""Compiling inner loops with numba. Its cache only saves time, so a disk that cannot hold it stops nothing."""

import ast
import hashlib
import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, data)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):  # as after a crash
            with suppress(OSError):
                self.flush()
            return None

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _digest(self._py_func)


@cache
def _digest(function: Callable[..., Any]) -> bytes:
    """A digest of the constants and kernels that a kernel uses. numba compiles them in, but watches only its file."""
    source = inspect.getsource(function)
    digest = hashlib.sha256(source.encode())
    for name in sorted({node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}):
        value = function.__globals__.get(name)
        if isinstance(value, Dispatcher):
            digest.update(_digest(value.py_func))
        elif isinstance(value, Number | np.ndarray):
            digest.update(np.asarray(value).tobytes())
    return digest.digest()


def compiled(function: Function) -> Function:
    """As `njit(cache=True)`."""
    return _cached(njit(function), function)


def vectorised(function: Function) -> Function:
    """As `compiled`, for sums of finite floats that may be reordered. It lets other threads run."""
    return _cached(njit(function, fastmath=True, error_model="numpy", nogil=True), function)


def is_cached(kernel: Any) -> bool:
    """Whether an earlier process has left this kernel compiled."""
    folder = kernel._cache.cache_path  # noqa: SLF001
    return bool(folder) and any(Path(folder).glob(f"*.{kernel.__name__}-*.nbi"))


def _cached(dispatcher: Any, function: Function) -> Function:
    with suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = _OptionalCache(function)  # noqa: SLF001
    return dispatcher
