"""After `import envmap`, `gym.make` knows MiniGrid's ids.

Importing MiniGrid would triple the time of `envmap --help`, so it waits until somebody imports Gymnasium.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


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
            import_module("minigrid")

        spec.loader.exec_module = run_both
        return spec


def register_minigrid() -> None:
    """Now if Gymnasium is loaded, and otherwise when it is."""
    if "gymnasium" in sys.modules:
        import_module("minigrid")
    else:
        sys.meta_path.insert(0, _MiniGridAfterGymnasium())
