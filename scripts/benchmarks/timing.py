"""Timing jobs against each other, and measuring a process's peak memory."""

import multiprocessing
import os
import re
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np
import torch

T = TypeVar("T")

Job = Callable[[], int]
"""Does some work, and returns how many steps that was."""

Figures = dict[str, Any]
"""By name, a value from each round."""

Row = Callable[[], Figures]


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def make_job(work: Callable[[], object], steps: int) -> Job:
    def job() -> int:
        work()
        return steps

    return job


def in_turns(*jobs: Job, rounds: int = 15) -> np.ndarray:
    """Seconds a step, [jobs, rounds]. The jobs take turns, so that a slow moment hits all alike, after a warm-up."""
    times = np.empty((len(jobs), 1 + rounds))
    for turn, number in np.ndindex(1 + rounds, len(jobs)):
        started = time.perf_counter()
        steps = jobs[number]()
        times[number, turn] = (time.perf_counter() - started) / steps
    return times[:, 1:]


@contextmanager
def fresh_compiler_cache() -> Iterator[None]:
    """So that `torch.compile` takes as long as it does for a new user."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=folder):
        yield


def alone(job: Callable[[], T]) -> tuple[T, float]:
    """The result of `job` in a new process on one thread, and the peak megabytes of it or of a process under it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, job).result()


def _measured(job: Callable[[], T]) -> tuple[T, float]:
    os.dup2(2, 1)  # standard output is for the result alone
    torch.set_num_threads(1)
    result = job()
    own = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    usage = [resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return result, max(int(own[0]) if own else usage[0], usage[1]) * 1024 / 1e6  # Linux counts in kB
