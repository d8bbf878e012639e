"""Sources of plans by name."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from envmap.errors import check_names
from envmap.grid.world.plans.files import PlanFiles
from envmap.grid.world.plans.plan import PLAN_SUFFIXES
from envmap.grid.world.plans.sources import OFFICES, Offices, PlanArguments, PlanSource

_OPENED: dict[tuple[str, str, str], PlanSource] = {}


def is_plan_name(name: str) -> bool:
    """Whether an env's name stands for plans."""
    is_a_path = Path(name).suffix.lower() in PLAN_SUFFIXES or os.path.isdir(name)  # noqa: PTH112  # it never raises
    return name == OFFICES or (is_a_path and name not in gym.registry)


def plan_source(name: str, arguments: Mapping[str, Any], afresh: bool = False) -> PlanSource:
    """The source of a plan name. Files are read once, and again only `afresh`."""
    key = (str(Path.cwd()), name, json.dumps(arguments, sort_keys=True, default=repr))
    if afresh or key not in _OPENED:
        check_names(arguments, PlanArguments.__annotations__, "A plan")
        own = PlanArguments(**arguments)
        _OPENED[key] = Offices(own) if name == OFFICES else PlanFiles(Path(name), own)
    return _OPENED[key]
