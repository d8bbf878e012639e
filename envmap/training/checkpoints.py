"""Checkpoints: written every so often, and at the next whole step after Ctrl-C or SIGTERM."""

import signal
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from envmap import storage
from envmap.training.weights import arrays_of, fill

CHECKPOINT = "checkpoint.safetensors"
SECONDS_BETWEEN_CHECKPOINTS = 30


class Interrupted(KeyboardInterrupt):
    """Training stopped on request, and left a checkpoint."""


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)  # validation scores, each with its "step"


class Checkpointer:
    """A context inside which a stop signal waits for the next `offer`. A second signal does not wait."""

    def __init__(self, folder: Path, network: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.path, self.network, self.optimizer = folder / CHECKPOINT, network, optimizer
        self.stop_requested = False
        self.saved_at = self.stamped_at = time.monotonic()
        self.handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self.handlers = {s: signal.signal(s, self._request_stop) for s in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    def _request_stop(self, number: int, _frame: object) -> None:
        if self.stop_requested and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.stop_requested = True

    def stamp(self, position: Position) -> None:
        """Add the time since the last stamp to the position."""
        now = time.monotonic()
        position.seconds += now - self.stamped_at
        self.stamped_at = now

    def offer(self, position: Position) -> None:
        """Call between steps. Saves if it is time to, and raises `Interrupted` if asked to stop."""
        stopping = self.stop_requested
        if stopping or time.monotonic() - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            self.stamp(position)
            self._save(position)
        if stopping:
            raise Interrupted(f"Stopped at step {position.step}. Add --resume to continue {self.path.parent}.")

    def _save(self, position: Position) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        for number, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": tensor for name, tensor in moments.items()}
        storage.write_tensors(self.path, "checkpoint", arrays_of(tensors), **storage.plain(position))
        self.saved_at = time.monotonic()

    def restore(self) -> Position:
        """Load the folder's checkpoint into the network and the optimiser; the start if there is none."""
        if not self.path.exists():
            return Position()
        arrays, header = storage.read_tensors(self.path, "checkpoint")
        weights, state = {}, self.optimizer.state_dict()
        for key, array in arrays.items():
            match key.split("/"):
                case ["network", name]:
                    weights[name] = array
                case ["optimizer", number, name] if number.isdecimal():
                    state["state"].setdefault(int(number), {})[name] = torch.tensor(array)
                case _:
                    raise storage.damaged(self.path, f"unexpected entry '{key}'")
        fill(self.network, weights, self.path)
        self.optimizer.load_state_dict(state)
        return storage.parse(Position, header, self.path)
