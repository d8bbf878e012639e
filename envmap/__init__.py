"""envmap turns an agent's partial views into a live map with honest uncertainty.

What this module exports is the public API. Each name loads on first use, so `import envmap` is quick.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from envmap.errors import EnvmapError

if TYPE_CHECKING:
    from envmap.agents.vec_env import MapVecEnv
    from envmap.core.encoders import Encoder, Encoding
    from envmap.core.placement import Parts
    from envmap.core.tasks import Support, Task, Views
    from envmap.grid.belief import Belief
    from envmap.grid.estimate import Estimate
    from envmap.grid.loading import load
    from envmap.grid.mapper import Mapper
    from envmap.grid.worlds import pose_of
    from envmap.grid.wrapper import MapWrapper
    from envmap.learners.base import Learner, LiveLearner
    from envmap.workflows.evaluate import evaluate
    from envmap.workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "Belief",
    "Encoder",
    "Encoding",
    "EnvmapError",
    "Estimate",
    "Learner",
    "LiveLearner",
    "MapVecEnv",
    "MapWrapper",
    "Mapper",
    "Parts",
    "Support",
    "Task",
    "Views",
    "evaluate",
    "load",
    "pose_of",
    "train",
]

_HOMES = {
    "Belief": "grid.belief",
    "Encoder": "core.encoders",
    "Encoding": "core.encoders",
    "Estimate": "grid.estimate",
    "Learner": "learners.base",
    "LiveLearner": "learners.base",
    "MapVecEnv": "agents.vec_env",
    "MapWrapper": "grid.wrapper",
    "Mapper": "grid.mapper",
    "Parts": "core.placement",
    "Support": "core.tasks",
    "Task": "core.tasks",
    "Views": "core.tasks",
    "evaluate": "workflows.evaluate",
    "load": "grid.loading",
    "pose_of": "grid.worlds",
    "train": "workflows.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'envmap' has no attribute '{name}'")
    globals()[name] = getattr(_import_module(f"envmap.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
