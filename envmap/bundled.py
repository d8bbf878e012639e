"""Where the shipped mappers and agents are, in a wheel and in a checkout."""

import os
from pathlib import Path
from typing import Literal

from envmap.errors import EnvmapError, did_you_mean

RunType = Literal["mapper", "agent"]


def shipped(run_type: RunType) -> dict[str, Path]:
    """The folder of each shipped model of this type, by name."""
    package = Path(__file__).parent
    root = package / "_bundled" if (package / "_bundled").is_dir() else package.parent
    folder = root / ("assets/mappers" if run_type == "mapper" else "agents")
    return {manifest.parent.name: manifest.parent for manifest in sorted(folder.glob(f"*/{run_type}.json"))}


def locate(run_type: RunType, name: str | os.PathLike[str], also: tuple[str, ...] = ()) -> Path:
    """The folder that a shipped name or a path stands for. `also` are further names to suggest."""
    known = shipped(run_type)
    if isinstance(name, str) and name in known:
        return known[name]
    if Path(name).is_dir():
        return Path(name)
    names = [*known, *also]
    raise EnvmapError(
        f"There is no {run_type} named '{name}' and no such folder.{did_you_mean(str(name), names)} "
        f"Give a folder or one of: {', '.join(names)}."
    )
