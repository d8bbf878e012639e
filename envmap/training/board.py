"""Scalars for TensorBoard. Its own writers use a thread, in which a full disk would fail unseen."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

BOARD = "tensorboard"

Log = Callable[[Mapping[str, float], int], None]
"""Takes values by name, and their step."""


@contextmanager
def board(folder: Path | None, first_step: int) -> Iterator[Log]:
    """What an earlier attempt logged after `first_step` is hidden. Without a folder it logs nothing."""
    if folder is None:
        yield lambda values, step: None
        return
    (folder / BOARD).mkdir(exist_ok=True)
    with (folder / BOARD / f"events.out.tfevents.{int(time.time())}.{os.getpid()}").open("ab", buffering=0) as file:

        def write(**content: Any) -> None:
            RecordWriter(file).write(Event(wall_time=time.time(), **content).SerializeToString())

        def log(values: Mapping[str, float], step: int) -> None:
            scalars = [Summary.Value(tag=name, simple_value=float(value)) for name, value in values.items()]
            write(step=step, summary=Summary(value=scalars))

        write(file_version="brain.Event:2")
        write(step=first_step + 1, session_log=SessionLog(status=SessionLog.START))
        yield log
