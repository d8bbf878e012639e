"""A learner's options, which are the keywords of its `__init__`."""

import inspect
from collections.abc import Mapping
from typing import Any

from envmap.arguments import converted
from envmap.core.encoders import Encoder
from envmap.core.tasks import Views
from envmap.errors import did_you_mean, require
from envmap.learners.base import Learner

PREFIX = "learner."  # of their names among a run's settings


def options_of(learner: type[Learner]) -> dict[str, inspect.Parameter]:
    _, *further = inspect.signature(learner, eval_str=True).parameters.values()
    return {each.name: each for each in further if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}


def checked_options(learner: type[Learner], given: Mapping[str, Any]) -> dict[str, Any]:
    """Each as the type of its annotation, or else of its default."""
    known = options_of(learner)
    advice = f"It takes {', '.join(known)}." if known else "It takes none."
    for name in given:
        require(name in known, f"{learner.__name__} has no option '{name}'.{did_you_mean(name, known)} {advice}")
    for name, option in known.items():
        require(
            name in given or option.default is not option.empty, f"{learner.__name__} needs --set {PREFIX}{name}=VALUE."
        )
    return {name: converted(PREFIX + name, value, _type_of(known[name])) for name, value in given.items()}


def _type_of(option: inspect.Parameter) -> Any:
    if option.annotation is not option.empty:
        return option.annotation
    return Any if option.default in (None, option.empty) else type(option.default)


def built(learner: type[Learner], usual: Encoder, example: Views, options: Mapping[str, Any]) -> Learner:
    """With the encoder that it chooses."""
    encoder = learner.choose_encoder(usual, example)
    require(isinstance(encoder, Encoder), f"{learner.__name__}.choose_encoder must return an envmap.Encoder.")
    return learner(encoder, **checked_options(learner, options))
