"""A belief whose latest readings are fused only when it is needed."""

from typing import Any

from envmap.grid.mapping.belief import Belief
from envmap.grid.mapping.estimate import Estimate
from envmap.grid.mapping.mapper import Mapper

LONGEST_BACKLOG = 2048  # readings
LARGEST_BACKLOG = 2**22  # bytes of them


class PendingBelief:
    """Either a belief, or an earlier one of these with the arguments of one more `Mapper.update`."""

    def __init__(self, mapper: Mapper, start: "Belief | PendingBelief", look: tuple[Any, ...] = ()) -> None:
        self.mapper = mapper
        self.start = start
        self.look = look
        self.backlog: int = start.backlog + 1 if isinstance(start, PendingBelief) else 0

    def after(self, reading: Any, pose: Any, action: Any) -> "PendingBelief":
        """The arguments must not change later."""
        if self.backlog >= LONGEST_BACKLOG or self.backlog * reading.nbytes >= LARGEST_BACKLOG:
            self.belief()
        return PendingBelief(self.mapper, self, (reading, pose, action))

    def belief(self) -> Belief:
        waiting = [self]
        while isinstance(start := waiting[-1].start, PendingBelief):
            waiting.append(start)
        waiting.pop()
        while waiting:  # each keeps its own belief, which lasts only if an estimate holds it
            each = waiting.pop()
            each.start = start = self.mapper.update(start, *each.look)
            each.backlog = 0
        return start

    def estimate(self) -> Estimate:
        return self.mapper.decode(self.belief())

    def __reduce__(self) -> tuple[Any, ...]:
        return PendingBelief, (self.mapper, self.belief())
