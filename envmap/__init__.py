"""envmap turns an agent's partial views into a live map with honest uncertainty.

What this module exports is the public API. Each name loads on first use, so `import envmap` is quick.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from envmap.errors import EnvmapError

if TYPE_CHECKING:
    from envmap.agents.ppo.vec_env import MapVecEnv
    from envmap.core.encoders import Encoder, Encoding
    from envmap.core.placement import Parts
    from envmap.core.tasks import Support, Task, Views
    from envmap.grid.mapping.belief import Belief
    from envmap.grid.mapping.estimate import Estimate
    from envmap.grid.mapping.loading import load
    from envmap.grid.mapping.mapper import Mapper
    from envmap.grid.rl.wrapper import MapWrapper
    from envmap.grid.world.worlds import pose_of
    from envmap.learners.base import Learner, LiveLearner
    from envmap.workflows.maps.evaluate import evaluate
    from envmap.workflows.maps.train import train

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
    "Belief": "grid.mapping.belief",
    "Encoder": "core.encoders",
    "Encoding": "core.encoders",
    "Estimate": "grid.mapping.estimate",
    "Learner": "learners.base",
    "LiveLearner": "learners.base",
    "MapVecEnv": "agents.ppo.vec_env",
    "MapWrapper": "grid.rl.wrapper",
    "Mapper": "grid.mapping.mapper",
    "Parts": "core.placement",
    "Support": "core.tasks",
    "Task": "core.tasks",
    "Views": "core.tasks",
    "evaluate": "workflows.maps.evaluate",
    "load": "grid.mapping.loading",
    "pose_of": "grid.world.worlds",
    "train": "workflows.maps.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'envmap' has no attribute '{name}'")
    globals()[name] = getattr(_import_module(f"envmap.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
