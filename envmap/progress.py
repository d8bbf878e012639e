"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

SECONDS_BETWEEN_LINES = 15


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str | None, total: int, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yields `report(done, note)`. Without a label it shows nothing."""
    if label is None:
        yield lambda done, note: None
        return

    # Workers share their parent's terminal, where several bars would overwrite each other.
    if sys.stderr.isatty() and multiprocessing.parent_process() is None:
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
