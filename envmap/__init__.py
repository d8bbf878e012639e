"""envmap turns an agent's partial views into a live map with honest uncertainty.

What `envmap` exports is public, and everything else may change. Names load on first use, so importing is quick.

Each job is a function that takes its command's options as keywords, and returns what that prints under `--json`.
`env_args`, `sensor_args`, `settings` and `sweep` are dicts, and `learners`, `agents`, `against` and a mix of envs are
lists. In place of a name you may pass an env or a function that makes one, a policy, a learner's class, a sensor, or a
loaded mapper. After `import envmap`, `gym.make` knows MiniGrid's ids.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from envmap.errors import EnvmapError
from envmap.registration import register_minigrid as _register_minigrid

if TYPE_CHECKING:
    from envmap import fewshot as fewshot
    from envmap.agents.ppo.vec_env import MapVecEnv
    from envmap.core.encoders import Encoder, Encoding
    from envmap.core.placement import Parts
    from envmap.core.tasks import Support, Task, Views
    from envmap.grid.mapping.belief import Belief
    from envmap.grid.mapping.estimate import Estimate
    from envmap.grid.mapping.loading import load
    from envmap.grid.mapping.mapper import Mapper
    from envmap.grid.rl.wrapper import MapWrapper
    from envmap.grid.sensors.base import Sensor
    from envmap.grid.sensors.truth import Truth
    from envmap.grid.tracking.tracker import Track, Tracker
    from envmap.grid.world.envs import pose_of
    from envmap.grid.world.plans.env import PlanEnv
    from envmap.grid.world.plans.plan import Plan, read_plan
    from envmap.learners.base import Learner, LiveLearner
    from envmap.learners.pooling import PoolingLearner
    from envmap.workflows.maps.agents import evaluate_agent, train_agent
    from envmap.workflows.maps.collect import collect, read_episodes
    from envmap.workflows.maps.compare import compare
    from envmap.workflows.maps.complete import complete
    from envmap.workflows.maps.evaluate import evaluate
    from envmap.workflows.maps.explore import explore
    from envmap.workflows.maps.pipeline import pipeline
    from envmap.workflows.maps.probe import probe
    from envmap.workflows.maps.render import render
    from envmap.workflows.maps.train import train
    from envmap.workflows.maps.watch import watch

__version__ = "0.2.0"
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
    "Plan",
    "PlanEnv",
    "PoolingLearner",
    "Sensor",
    "Support",
    "Task",
    "Track",
    "Tracker",
    "Truth",
    "Views",
    "collect",
    "compare",
    "complete",
    "evaluate",
    "evaluate_agent",
    "explore",
    "load",
    "pipeline",
    "pose_of",
    "probe",
    "read_episodes",
    "read_plan",
    "render",
    "train",
    "train_agent",
    "watch",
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
    "Plan": "grid.world.plans.plan",
    "PlanEnv": "grid.world.plans.env",
    "PoolingLearner": "learners.pooling",
    "Sensor": "grid.sensors.base",
    "Support": "core.tasks",
    "Task": "core.tasks",
    "Track": "grid.tracking.tracker",
    "Tracker": "grid.tracking.tracker",
    "Truth": "grid.sensors.truth",
    "Views": "core.tasks",
    "collect": "workflows.maps.collect",
    "compare": "workflows.maps.compare",
    "complete": "workflows.maps.complete",
    "evaluate": "workflows.maps.evaluate",
    "evaluate_agent": "workflows.maps.agents",
    "explore": "workflows.maps.explore",
    "load": "grid.mapping.loading",
    "pipeline": "workflows.maps.pipeline",
    "pose_of": "grid.world.envs",
    "probe": "workflows.maps.probe",
    "read_episodes": "workflows.maps.collect",
    "read_plan": "grid.world.plans.plan",
    "render": "workflows.maps.render",
    "train": "workflows.maps.train",
    "train_agent": "workflows.maps.agents",
    "watch": "workflows.maps.watch",
}

_register_minigrid()


def __getattr__(name: str) -> object:
    if name == "fewshot":  # not in __all__, since it needs an extra
        return _import_module("envmap.fewshot")
    if name not in _HOMES:
        raise AttributeError(f"module 'envmap' has no attribute '{name}'")
    globals()[name] = getattr(_import_module(f"envmap.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
