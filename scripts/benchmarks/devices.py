"""A map training step on this machine's best device, against the CPU and against torch.compile."""

from itertools import count
from typing import Any

import torch

from envmap.core.devices import resolve_device

from .steps import make_descent, make_training
from .timing import Figures, Job, fresh_compiler_cache, in_turns, seconds

STEPS = 20


def steps_on(device: torch.device, compiled: bool = False) -> Job:
    training = make_training(device, steps_per_round=4096)  # so that no collection is timed
    network: Any = training.network
    if compiled:  # every task has its own number of views and of cells in them
        network.losses = torch.compile(network.losses, dynamic=True)
    descent = make_descent(training)
    numbers = count()

    def job() -> int:
        losses = [descent.take(next(numbers)) for _ in range(STEPS)]
        losses[-1]["map"].item()  # waits for the device
        return STEPS

    return job


def compiling() -> Figures:
    device = resolve_device("auto")
    eager = steps_on(device)
    compiled = steps_on(device, compiled=True)
    with fresh_compiler_cache():
        first = seconds(compiled)
        plain, fused = in_turns(eager, compiled, rounds=9)
    return {
        f"{device.type}_step_milliseconds": 1e3 * plain,
        "compiled_speed_up": plain / fused,
        "compile_seconds": [first],
    }


def cuda() -> Figures:
    if not torch.cuda.is_available():
        return {}
    cpu, gpu = in_turns(steps_on(torch.device("cpu")), steps_on(resolve_device("cuda")), rounds=9)
    return {"step_milliseconds": 1e3 * gpu, "times_one_cpu_thread": cpu / gpu}


ROWS = [compiling, cuda]
