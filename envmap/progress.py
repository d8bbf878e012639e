"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TextColumn

SECONDS_BETWEEN_LINES = 15


def printable(text: str) -> str:
    """The user's text with its control characters spelt out, so that no terminal obeys them and no SVG breaks."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    """A line for the user on standard error, which `--json` leaves free."""
    print(printable(message), file=sys.stderr, flush=True)


def is_in_a_job() -> bool:
    """Whether the environment describes a job of several ranks, as `torchrun` or its user would set it."""
    return os.environ.get("WORLD_SIZE", "1") != "1" and "MASTER_ADDR" in os.environ


def is_silent_rank() -> bool:
    """In a job, the first process speaks for all."""
    return is_in_a_job() and os.environ.get("RANK", "0") != "0"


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
            task = bar.add_task(escape(label), total=total, completed=done, note="")
            yield lambda done, note: bar.update(task, completed=done, note=note)
        return

    last_line = time.monotonic()

    def report(done: int, note: str) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(f"{label}: {done}/{total} {note}".rstrip())

    yield report
