"""Learners by name, and the options that each takes."""

import inspect
from collections.abc import Mapping
from typing import Any

from envmap.arguments import convert
from envmap.core.encoders import Encoder
from envmap.core.tasks import Views
from envmap.errors import did_you_mean, require
from envmap.imports import class_name, find_class
from envmap.learners.base import Learner
from envmap.learners.cnp import Cnp
from envmap.learners.finetune import Finetune
from envmap.learners.gru import Gru, PaperGru
from envmap.learners.lstm_meta import LstmMeta
from envmap.learners.maml import FirstOrderMaml, HeadMaml, Maml
from envmap.learners.poem import AnyGridPoem, PaperPoem, Poem, TemperedPoem
from envmap.learners.poem_beta import BetaPoem
from envmap.learners.protonet import PaperProtoNet, ProtoNet
from envmap.learners.transformer import Transformer
from envmap.learners.versa import PointVersa, VariationalVersa, Versa

LEARNERS: dict[str, type[Learner]] = {
    "poem": Poem,
    "poem-beta": BetaPoem,
    "protonet": ProtoNet,
    "gru": Gru,
    "transformer": Transformer,
    "versa": Versa,
    "versa-point": PointVersa,
    "versa-variational": VariationalVersa,
    "cnp": Cnp,
    "maml": Maml,
    "maml-first-order": FirstOrderMaml,
    "maml-head": HeadMaml,
    "lstm-meta": LstmMeta,
    "finetune": Finetune,
}

# What `--preset paper` swaps in. Other learners have no variant in that paper's map experiment.
PAPER_VARIANTS: dict[type[Learner], type[Learner]] = {Poem: PaperPoem, ProtoNet: PaperProtoNet, Gru: PaperGru}
# POEM gains the learned weights that ProtoNet and the GRU always have.
CONV_VARIANTS: dict[type[Learner], type[Learner]] = {Poem: AnyGridPoem}
IMAGE_VARIANTS: dict[type[Learner], type[Learner]] = {Poem: TemperedPoem}

LearnerName = str | type[Learner]
PREFIX = "learner."  # of their names among a run's settings


def is_external(name: str) -> bool:
    """Whether a learner's name is `module:Class`, and not one of ours."""
    return ":" in name


def get_name(learner: LearnerName) -> str:
    """A registry name, or `module:Class`."""
    return learner if isinstance(learner, str) else class_name(find_learner(learner), LEARNERS)


def find_learner(learner: LearnerName) -> type[Learner]:
    """The class for a registry name or `module:Class`. This imports code: never pass it a name from a file."""
    found = find_class(learner, Learner, LEARNERS)
    missing = ", ".join(sorted(found.__abstractmethods__))
    require(not missing, f"{found.__name__} lacks {missing}. Define that to complete the learner.")
    return found


def stored_learner(stored: str, given: LearnerName | None, folder: object) -> type[Learner]:
    """The class for the run in `folder`. Outside code is imported only if the user has `given` its name."""
    if given is None:
        require(
            not is_external(stored),
            f"{folder} uses the learner {stored}, whose code envmap imports only when you name it. "
            f"If you trust it, add --learner {stored} (in Python, learner=...).",
        )
        return find_learner(stored)
    # An outside class may have moved since, so only its weights have to fit.
    moved = is_external(stored) and is_external(get_name(given))
    require(
        moved or get_name(given) == stored,
        f"{folder} was trained with {stored}, not {get_name(given)}. Name that.",
    )
    return find_learner(given)


def list_options(learner: type[Learner]) -> dict[str, inspect.Parameter]:
    _, *further = inspect.signature(learner, eval_str=True).parameters.values()
    return {each.name: each for each in further if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}


def parse_options(learner: type[Learner], given: Mapping[str, Any]) -> dict[str, Any]:
    """Each as the type of its annotation, or else of its default."""
    known = list_options(learner)
    advice = f"It takes {', '.join(known)}." if known else "It takes none."
    for name in given:
        require(name in known, f"{learner.__name__} has no option '{name}'.{did_you_mean(name, known)} {advice}")
    for name, option in known.items():
        require(
            name in given or option.default is not option.empty, f"{learner.__name__} needs --set {PREFIX}{name}=VALUE."
        )
    return {name: convert(PREFIX + name, value, _infer_type(known[name])) for name, value in given.items()}


def _infer_type(option: inspect.Parameter) -> Any:
    if option.annotation is not option.empty:
        return option.annotation
    return Any if option.default in (None, option.empty) else type(option.default)


def build_learner(learner: type[Learner], usual: Encoder, example: Views, options: Mapping[str, Any]) -> Learner:
    """With the encoder that it chooses."""
    encoder = learner.choose_encoder(usual, example)
    require(isinstance(encoder, Encoder), f"{learner.__name__}.choose_encoder must return an envmap.Encoder.")
    return learner(encoder, **parse_options(learner, options))
