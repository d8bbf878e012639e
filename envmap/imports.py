"""The user's own code: importing it, and naming it. A name that comes from a file must never be imported."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from envmap.errors import EnvmapError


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
