"""Learners by name."""

from envmap.errors import require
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


def is_external(name: str) -> bool:
    """Whether a learner's name is `module:Class`, and not one of ours."""
    return ":" in name


def name_of(learner: LearnerName) -> str:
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
    moved = is_external(stored) and is_external(name_of(given))
    require(
        moved or name_of(given) == stored,
        f"{folder} was trained with {stored}, not {name_of(given)}. Name that.",
    )
    return find_learner(given)
