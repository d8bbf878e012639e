"""Running jobs in worker processes that stop with their parent, and save a checkpoint first."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from envmap.errors import EnvmapError, Interrupted, require
from envmap.signals import interrupt_once, on_stop

K = TypeVar("K")
T = TypeVar("T")


def usable_cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers_for(jobs: int | None, objects: Sequence[str]) -> int | None:
    """`jobs`, or 1 if the work uses `objects` that exist only in this process."""
    if not objects:
        return jobs
    require(
        jobs in (None, 1),
        f"{objects[0]} exists only in this process, so jobs must be 1. For more, put it in a module and name it.",
    )
    return 1


def run_jobs(
    jobs: Mapping[K, Callable[[], T]], workers: int | None = None, report: Callable[[Collection[K]], object] = len
) -> dict[K, T]:
    """Each job's result. Jobs start in order, and must be picklable. `report` hears which are done, as each ends."""
    workers = min(workers or usable_cores(), len(jobs))
    results = {}
    if workers <= 1:
        for key, job in jobs.items():
            results[key] = job()
            report(results)
        return results
    waiting = list(jobs)
    running: dict[Future[T], K] = {}
    context = multiprocessing.get_context("spawn")
    stop_asked, ask_to_stop = context.Pipe(duplex=False)
    with on_stop(interrupt_once), ProcessPoolExecutor(workers, context, _start_worker, (stop_asked,)) as pool:
        try:
            while waiting or running:
                # Never queued ahead, or a stopped worker would start on its next job.
                while waiting and len(running) < workers:
                    running[pool.submit(jobs[waiting[0]])] = waiting[0]
                    del waiting[0]
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    results[running.pop(future)] = future.result()
                report(results)
        except BaseException as error:
            ask_to_stop.send_bytes(b"stop")  # not `terminate`, which on Windows leaves a worker no time to save
            if isinstance(error, KeyboardInterrupt):
                raise Interrupted("Stopped. Run the same command with --resume to continue.") from None
            if isinstance(error, BrokenProcessPool):
                raise EnvmapError(
                    "A worker died, perhaps for lack of memory. Add --resume to continue. "
                    "A script that uses several jobs must call envmap under `if __name__ == '__main__':`."
                ) from error
            raise
    return {key: results[key] for key in jobs}


def _start_worker(stop_asked: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threading.Thread(target=_stop_when_asked, args=(stop_asked,), daemon=True).start()


def _stop_when_asked(stop_asked: Any) -> None:
    stop_asked.poll(None)  # nobody reads the message, so every worker sees it
    signal.raise_signal(signal.SIGTERM)  # one that is training saves a checkpoint on this


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
