"""What a run writes as it goes: scalars for TensorBoard, and checkpoints on a timer, a signal or a lost rank."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import nn

from envmap import storage
from envmap.config import check_count
from envmap.errors import EnvmapError, Interrupted, require
from envmap.signals import on_stop
from envmap.training.ranks import ALONE, Ranks, lost_a_rank, rank_failure
from envmap.training.weights import fill, save_weights, to_arrays

CHECKPOINT = "checkpoint.safetensors"
SECONDS_BETWEEN_CHECKPOINTS = 30.0
INTERVAL_VARIABLE = "ENVMAP_CHECKPOINT_SECONDS"
BOARD = "tensorboard"
REPLACEMENT = ".replacement"  # in a finished run's folder, the forced run that takes its place once it is whole

Log = Callable[[Mapping[str, float | bytes], int], None]
"""Takes numbers or GIFs by name, and their step."""


class Diverged(EnvmapError):
    """The loss or the weights stopped being finite."""


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)  # validation scores, each with its "step"

    def __post_init__(self) -> None:
        check_count("step", self.step, least=0, most=2**32)


def checkpoint_interval() -> float:
    """In seconds."""
    given = os.environ.get(INTERVAL_VARIABLE, "")
    require(not given or given.replace(".", "", 1).isdecimal(), f"{INTERVAL_VARIABLE} is {given!r}. Give seconds.")
    return float(given or SECONDS_BETWEEN_CHECKPOINTS)


class Checkpointer:
    """Loads the folder's checkpoint, if any, into the network and the optimiser. Keep `position` up to date."""

    def __init__(
        self, folder: Path, network: nn.Module, optimizer: torch.optim.Optimizer, ranks: Ranks = ALONE
    ) -> None:
        self.folder = folder
        self.path = folder / CHECKPOINT
        self.ranks = ranks
        self.network = network
        self.optimizer = optimizer
        self.interval = checkpoint_interval()
        stored = ranks.from_writer(lambda: self.path.exists() and storage.read_tensors(self.path, "checkpoint"))
        self.position = self._restore(*stored) if stored else Position()
        self.saved_step = self.position.step
        self.stop_requested = False
        self.saved_at = self.stamped_at = time.monotonic()

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Inside, a stop signal waits for the next `offer`, and a failure says what is kept."""
        try:
            with on_stop(self._request_stop):
                yield
        except (OSError, storage.CannotWrite) as error:
            failure = storage.cannot_write(self.folder, error) if isinstance(error, OSError) else error
            raise EnvmapError(f"{failure.cause}. {self._kept()} Make room or mend that, then add --resume.") from error
        except RuntimeError as error:
            if not lost_a_rank(error):
                raise
            with on_stop(self._request_stop):  # torchrun now sends SIGTERM
                self._save_on_leaving()
            raise EnvmapError(f"{rank_failure(error)} {self._kept()} Add --resume to continue.") from error

    def offer(self) -> None:
        """Call between steps. Saves if it is time to, and raises `Interrupted` if asked to stop."""
        if self.stop_requested:
            self._save_on_leaving()
            out = self.folder.parent if self.folder.name == REPLACEMENT else self.folder
            raise Interrupted(f"Stopped at step {self.position.step}. Add --resume to continue {out}.")
        if self.ranks.writes and time.monotonic() - self.saved_at >= self.interval:
            self._save()

    def finish(self, network: nn.Module) -> None:
        """Leave the weights of `network` in the folder."""
        self.check_finite()
        self._stamp()
        if self.ranks.writes:
            save_weights(network, self.folder)

    def check_finite(self, loss_is: bool = True) -> None:
        """A bad gradient spoils the weights for good, so looking now and then misses none."""
        if not (loss_is and torch.stack([weight.isfinite().all() for weight in self.network.parameters()]).all()):
            raise Diverged(
                f"Training diverged by step {self.position.step}: the loss or a weight is not finite. {self._kept()} "
                "Start again with --force and a lower --learning-rate or another --seed."
            )

    def _kept(self) -> str:
        return f"The checkpoint of step {self.saved_step} is kept." if self.saved_step else "No checkpoint was due yet."

    def _request_stop(self, number: int) -> None:
        if self.stop_requested and number == signal.SIGINT and self.ranks.count == 1:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait; torchrun repeats the first by itself
        self.stop_requested = True

    def _stamp(self) -> None:
        now = time.monotonic()
        self.position.seconds += now - self.stamped_at
        self.stamped_at = now

    def _save_on_leaving(self) -> None:
        """The writer may be the rank that died, so any rank that shares its folder saves. All hold the same weights."""
        if self.ranks.writes or any(self.folder.glob("*.plan.json")):
            self._save()

    def _save(self) -> None:
        self.check_finite()
        self._stamp()
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        for number, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": tensor for name, tensor in moments.items()}
        storage.write_tensors(self.path, "checkpoint", to_arrays(tensors), **storage.plain(self.position))
        self.saved_at = time.monotonic()
        self.saved_step = self.position.step

    def _restore(self, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> Position:
        state = self.optimizer.state_dict()
        for number, parameter in enumerate(self.optimizer.param_groups[0]["params"]):
            shapes = {"step": (), "exp_avg": parameter.shape, "exp_avg_sq": parameter.shape}
            moments = {name: arrays.pop(key) for name in shapes if (key := f"optimizer/{number}/{name}") in arrays}
            if not moments:  # this weight has had no gradient yet
                continue
            if {name: array.shape for name, array in moments.items()} != shapes:
                raise storage.damaged(self.path, "the optimiser's state does not fit the network")
            state["state"][number] = {name: torch.tensor(a, dtype=parameter.dtype) for name, a in moments.items()}
        fill(self.network, {key.removeprefix("network/"): array for key, array in arrays.items()}, self.path)
        self.optimizer.load_state_dict(state)
        return storage.parse(Position, header, self.path)


@contextmanager
def board(folder: Path | None, first_step: int) -> Iterator[Log]:
    """What an earlier attempt logged after `first_step` is hidden. Without a folder it logs nothing.

    TensorBoard's own writers use a thread, in which a full disk would fail unseen.
    """
    if folder is None:
        yield lambda values, step: None
        return
    (folder / BOARD).mkdir(exist_ok=True)
    with (folder / BOARD / f"events.out.tfevents.{int(time.time())}.{os.getpid()}").open("ab", buffering=0) as file:

        def write(**content: Any) -> None:
            RecordWriter(file).write(Event(wall_time=time.time(), **content).SerializeToString())

        def log(values: Mapping[str, float | bytes], step: int) -> None:
            write(step=step, summary=Summary(value=[_to_summary(name, value) for name, value in values.items()]))

        write(file_version="brain.Event:2")
        write(step=first_step + 1, session_log=SessionLog(status=SessionLog.START))
        yield log


def _to_summary(name: str, value: float | bytes) -> Any:
    if not isinstance(value, bytes):
        return Summary.Value(tag=name, simple_value=float(value))
    width, height = Image.open(BytesIO(value)).size
    return Summary.Value(tag=name, image=Summary.Image(width=width, height=height, encoded_image_string=value))
