"""Importing: the user's own code, and MiniGrid. A name that comes from a file must never be imported."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from envmap.errors import EnvmapError, did_you_mean, require


def import_module(name: str) -> ModuleType:
    """An installed module, one under the working folder, or a `.py` file by its path."""
    file = Path(name) if name.endswith(".py") and Path(name).is_file() else None
    # As `python -m` would, but last, so that a file in the working folder shadows no package.
    folder = str(file.absolute().parent if file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        module = importlib.import_module(file.stem if file else name)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        advice = "Check the path." if name.endswith(".py") and not file else "Install it, or run from its folder."
        raise EnvmapError(f"Cannot import {name}: {error}. {advice}") from error
    if file and not file.samefile(getattr(module, "__file__", None) or file.parent):
        raise EnvmapError(f"Cannot import {name}, since another module is called {file.stem}. Rename the file.")
    return module


def import_object(name: str) -> object:
    """What `my_package.module:thing` names."""
    module, _, attribute = name.rpartition(":")
    try:
        return getattr(import_module(module), attribute)
    except AttributeError as error:
        raise EnvmapError(f"Cannot import {name}: {error}. Check the name.") from error


def find_class(given: str | type, base: type, registry: Mapping[str, type]) -> Any:
    """The subclass of `base` that a name in `registry`, `module:Class` or the class itself stands for."""
    noun = base.__name__.lower()
    if isinstance(given, str) and ":" not in given:
        require(
            given in registry,
            f"Unknown {noun} '{given}'.{did_you_mean(given, registry)} "
            f"Use one of {', '.join(registry)}, or my_package.module:My{base.__name__}.",
        )
        return registry[given]
    found = import_object(given) if isinstance(given, str) else given
    require(
        isinstance(found, type) and issubclass(found, base),
        f"{given} is not a subclass of envmap.{base.__name__}. Derive your {noun} from it.",
    )
    return found


def class_name(cls: type, registry: Mapping[str, type]) -> str:
    """Its name in `registry`, or else `module:Class`."""
    return next((name for name, found in registry.items() if found is cls), f"{cls.__module__}:{cls.__qualname__}")


def object_name(thing: object) -> str:
    """What files and results call an object that was passed in Python, such as `<my_policy>`."""
    return f"<{getattr(thing, '__name__', type(thing).__name__).strip('<>')}>"


def is_object_name(name: str) -> bool:
    """Whether `object_name` made it."""
    return name.startswith("<") and name.endswith(">")


def is_code_name(name: str) -> bool:
    """Whether it reads as `my_package.module:thing` or `folder/file.py:thing`, and not as a path."""
    module, _, attribute = name.rpartition(":")
    return attribute.isidentifier() and (module.endswith(".py") or all(map(str.isidentifier, module.split("."))))


def is_importable(cls: type) -> bool:
    """Whether another process could find the class by its name."""
    return cls.__module__ != "__main__" and "<locals>" not in cls.__qualname__


class _MiniGridAfterGymnasium:
    """An import hook."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path, target) if name == "gymnasium" else None
        if spec is None or spec.loader is None:
            return None
        run_gymnasium = spec.loader.exec_module

        def run_both(module: ModuleType) -> None:
            run_gymnasium(module)
            importlib.import_module("minigrid")

        spec.loader.exec_module = run_both
        return spec


def register_minigrid() -> None:
    """Now if Gymnasium is loaded, and otherwise when it is, since MiniGrid would triple the time of `--help`."""
    if "gymnasium" in sys.modules:
        importlib.import_module("minigrid")
    else:
        sys.meta_path.insert(0, _MiniGridAfterGymnasium())
