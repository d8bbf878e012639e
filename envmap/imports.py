"""Importing the user's own code. A name that comes from a file must never get here."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from envmap.errors import EnvmapError


def import_module(name: str) -> ModuleType:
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
