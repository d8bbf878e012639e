"""The user's own code: importing it, and naming it. A name that comes from a file must never be imported."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from envmap.errors import EnvmapError


def import_module(name: str) -> ModuleType:
    """An installed module, or one under the working folder."""
    # As `python -m` would, but last, so that a file in the working folder shadows no package.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(name)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise EnvmapError(f"Cannot import {name}: {error}. Install it, or run from its folder.") from error


def import_object(name: str) -> object:
    """What `my_package.module:thing` names."""
    module, _, attribute = name.partition(":")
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
    """Whether it reads as `my_package.module:thing`, and not as a path."""
    module, colon, attribute = name.partition(":")
    return bool(colon) and all(part.isidentifier() for part in (*module.split("."), attribute))
