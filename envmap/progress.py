"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

SECONDS_BETWEEN_LINES = 15


def say(message: str) -> None:
    """A line for the user on standard error, which `--json` leaves free."""
    print(message, file=sys.stderr, flush=True)


def is_silent_rank() -> bool:
    """Under `torchrun`, the first process speaks for all."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("RANK") != "0"


@contextmanager
def progress(label: str | None, total: int, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yields `report(done, note)`. Without a label it shows nothing."""
    if label is None:
        yield lambda done, note: None
        return

    # Workers share their parent's terminal, where several bars would overwrite each other.
    if sys.stderr.isatty() and multiprocessing.parent_process() is None and not is_silent_rank():
        columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[note]}"))
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, transient=True) as bar:
            task = bar.add_task(label, total=total, completed=done, note="")
            yield lambda done, note: bar.update(task, completed=done, note=note)
        return

    last_line = time.monotonic()

    def report(done: int, note: str) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"{label}: {done}/{total} {note}".rstrip())

    yield report
