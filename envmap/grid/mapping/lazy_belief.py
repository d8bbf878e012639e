"""A belief whose latest readings are fused only when it is needed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from envmap.grid.mapping import fusion
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner

LONGEST_BACKLOG = 2048  # readings
LARGEST_BACKLOG = 2**22  # bytes of them

Look = tuple[np.ndarray, np.ndarray, int]
"""A reading, its pose, and the action that led to it."""


class LazyBelief:
    """What a single belief knows, or a function that gives that, or an earlier one of these and one more `Look`."""

    def __init__(
        self, runner: Runner, start: "Knowledge | Callable[[], Knowledge] | LazyBelief", look: Look | None = None
    ) -> None:
        self.runner = runner
        self.start = start
        self.look = look
        self.backlog: int = start.backlog + 1 if isinstance(start, LazyBelief) else 0

    def after(self, reading: np.ndarray, pose: np.ndarray, action: int) -> "LazyBelief":
        """The arguments must not change later."""
        if self.backlog >= LONGEST_BACKLOG or self.backlog * reading.nbytes >= LARGEST_BACKLOG:
            self.fuse()
        return LazyBelief(self.runner, self, (reading, pose, action))

    def fuse(self) -> Knowledge:
        waiting = [self]
        while isinstance(start := waiting[-1].start, LazyBelief):
            waiting.append(start)
        waiting.pop()
        start = start() if callable(start) else start
        while waiting:  # each keeps its own belief, which lasts only if an estimate holds it
            each = waiting.pop()
            assert each.look
            reading, pose, action = each.look
            readings = self.runner.network.inputs.sensor.to_readings(reading[None], pose[None], np.array([action]))
            each.start = start = fusion.update(self.runner, start, readings)
            each.backlog = 0
        return start

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyBelief, (self.runner, self.fuse())
