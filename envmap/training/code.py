"""Digests of the user's own code, by which a run notices that it has been edited."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType

_NEVER_THE_USERS = {"envmap", "minigrid", *sys.stdlib_module_names}
_CONSTANTS = (bool, int, float, str, bytes, tuple)


def code_digest(thing: object) -> str | None:
    """Of a function, a class or an object's class; None if it is envmap's or MiniGrid's.

    It covers the code and constants, and those of the user's functions and classes that it names. Comments, layout
    and the rest of a file do not count.
    """
    root = thing if isinstance(thing, type | FunctionType) else type(thing)
    parts = list(_Reader(_package(root.__module__)).parts(root))
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16] if parts else None


def digests(**things: str | None) -> dict[str, str]:
    """A manifest's `code`: those of these digests that exist, by what they are of."""
    return {name: digest for name, digest in things.items() if digest}


class _Reader:
    """Follows names through one `package`, and through any code that is not installed."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.met: set[object] = set()

    def parts(self, thing: object) -> Iterator[str]:
        thing = thing.fget if isinstance(thing, property) else thing
        thing = thing.__func__ if isinstance(thing, staticmethod | classmethod) else thing
        thing = inspect.unwrap(thing) if isinstance(thing, FunctionType) else thing
        if isinstance(thing, _CONSTANTS) and " at 0x" not in repr(thing):  # an address differs from run to run
            yield repr(thing)
        elif isinstance(thing, type | FunctionType) and thing not in self.met and self._is_the_users(thing.__module__):
            self.met.add(thing)
            yield from self._of_class(thing) if isinstance(thing, type) else self._of_function(thing)

    def _of_class(self, cls: type) -> Iterator[str]:
        members = [member for name, member in vars(cls).items() if callable(member) or not name.startswith("__")]
        for each in (*cls.__bases__, *members):
            yield from self.parts(each)

    def _of_function(self, function: FunctionType) -> Iterator[str]:
        yield from self.parts(function.__defaults__)
        for code in _codes(function.__code__):
            literals = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in code.co_consts]
            yield repr((code.co_code, code.co_names, [each for each in literals if not isinstance(each, CodeType)]))
            for value in map(function.__globals__.get, code.co_names):
                in_a_module = inspect.ismodule(value) and self._is_the_users(value.__name__)
                for named in map(vars(value).get, code.co_names) if in_a_module else [value]:
                    yield from self.parts(named)

    def _is_the_users(self, module: str | None) -> bool:
        installed = "-packages" in (getattr(sys.modules.get(module or ""), "__file__", None) or "")
        return _package(module) not in _NEVER_THE_USERS and (_package(module) == self.package or not installed)


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _codes(code: CodeType) -> Iterator[CodeType]:
    """With those of its inner functions."""
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)
