"""A belief, as users hold it."""

import operator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from envmap import storage
from envmap.arguments import checked
from envmap.errors import EnvmapError, require
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner


@dataclass(frozen=True, eq=False, repr=False)
class Belief:
    """What a mapper knows of one world, or of a batch of them. A value: nothing changes it.

    Make one with `Mapper.prior`.
    """

    _known: Knowledge
    _batched: bool
    _mapper: str  # the fingerprint of the weights that made it

    def __len__(self) -> int:
        if not self._batched:
            raise TypeError("A single belief has no length. Use prior(batch=n) for a batch.")
        return self._known.items

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> "Belief":
        item = range(len(self))[operator.index(index)]
        return Belief(self._known.take(np.array([item])), False, self._mapper)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Belief):
            return NotImplemented
        ours, theirs = ((each._batched, each._mapper, each._known.origin) for each in (self, other))
        return ours == theirs and all(
            map(np.array_equal, self._known.arrays().values(), other._known.arrays().values())
        )

    def __repr__(self) -> str:
        record = self._known.record
        batch = f"batch={len(self)}, " if self._batched else ""
        return f"Belief({batch}size={record.size}, poses={record.visited.sum()})"

    @checked
    def save(self, path: storage.PathLike) -> None:
        """Write one safetensors file, which `Mapper.load_belief` reads."""
        storage.write_tensors(Path(path), "belief", self._known.arrays(), batched=self._batched, mapper=self._mapper)


def unwrap_belief(belief: Belief, runner: Runner, single: bool = False) -> tuple[Knowledge, tuple[int, ...]]:
    """What a belief of this mapper's knows, and the leading axes that its views and maps have."""
    if not isinstance(belief, Belief):
        raise EnvmapError(f"Expected a belief, not {type(belief).__name__}. Start from mapper.prior().")
    require(belief._mapper == runner.fingerprint, "This belief was made by another mapper. Use that one.")
    require(
        belief._known.state.global_.is_cpu == (runner.network.inputs.device.type == "cpu"),
        "This belief is on another device. Move it with belief.save and mapper.load_belief.",
    )
    require(not (single and belief._batched), "This takes a single belief, not a batch. Pass beliefs[i].")
    return belief._known, (belief._known.items,) if belief._batched else ()
