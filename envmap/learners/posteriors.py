"""Reading a decoder's input out of the posterior of a learner that takes whole walks."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from envmap.core.placement import Parts
from envmap.core.tasks import Support, support_until
from envmap.learners.base import Learner


def as_state(posterior: object, ways: int) -> Parts | None:
    """`Parts` stay as they are. Other tensors with a row for each way are joined as a global part. Else None."""
    tensors = list(_leaves(posterior))
    rows = [each for each in tensors if isinstance(each, Tensor) and each.shape[:1] == (ways,)]
    if not rows or len(rows) < len(tensors):
        return None
    if isinstance(posterior, Parts) and (posterior.local.dim(), posterior.global_.dim()) == (3, 2):
        return posterior
    joined = torch.cat([each.reshape(ways, -1).float() for each in rows], dim=1)
    return Parts(joined.new_zeros(ways, 0, 1), joined)


def _leaves(thing: object) -> Iterator[object]:
    if isinstance(thing, Mapping | tuple | list):
        for part in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _leaves(part)
    elif hasattr(thing, "__dataclass_fields__"):
        yield from _leaves(vars(thing))
    else:
        yield thing


def infer_state(learner: Learner, support: Support) -> tuple[object, Parts]:
    """The posterior, and the same as a state."""
    posterior = learner.infer(support)
    state = as_state(posterior, support.ways)
    assert state, "this learner's posterior had a fixed size when its decoder was built"
    return posterior, state


def infer_stages(learner: Learner, support: Support) -> tuple[object, Parts]:
    """The posterior from all views, and the states [ways, stages, ...] after each stage."""
    posteriors, states = zip(
        *(infer_state(learner, support_until(support, n)) for n in range(support.stages)), strict=True
    )
    return posteriors[-1], Parts(*(torch.stack(parts, dim=1) for parts in zip(*states, strict=True)))


@torch.no_grad()
def fixed_state(learner: Learner, examples: list[Support]) -> Parts | None:
    """An example of its state, if that has one shape for each item of all these supports."""
    was_training = learner.training
    states = [as_state(learner.eval().infer(support), support.ways) for support in examples]
    learner.train(was_training)
    shapes = {state and (state.local.shape[1:], state.global_.shape[1:]) for state in states}
    return states[0] if len(shapes) == 1 else None
