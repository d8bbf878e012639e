"""envmap turns an agent's partial views into a live map with honest uncertainty.

What `envmap` exports is public, and everything else may change. Names load on first use, so importing is quick.

Each job is a function that takes its command's options as keywords, and returns what that prints under `--json`.
`env_args`, `sensor_args`, `settings` and `sweep` are dicts, and `learners`, `agents`, `against` and a mix of envs are
lists. In place of a name you may pass an env or a function that makes one, a policy, a learner's class, a sensor, or a
loaded mapper. After `import envmap`, `gym.make` knows MiniGrid's ids.
"""

import lazy_loader as _lazy_loader

from envmap.imports import register_minigrid as _register_minigrid

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)  # the names are in __init__.pyi
__all__.remove("fewshot")  # it needs an extra

_register_minigrid()
