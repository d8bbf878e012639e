"""What a learner pays for a step, and how much it must keep."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from envmap.core.devices import cpu_threads
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.registry import example_readings
from envmap.grid.world.envs import reset
from envmap.learners.base import LiveLearner
from envmap.learners.posteriors import as_state

WALK_VIEWS = 25  # about a walk through Crossing
ROUNDS = 20
CALLS = 10  # in a round


@torch.no_grad()
def step_cost(network: MapNetwork) -> dict[str, Any]:
    """Of one view and one map, in plain torch. A learner that takes whole walks reads `WALK_VIEWS` views again."""
    learner = network.learner
    inputs = network.inputs
    lives = isinstance(learner, LiveLearner)
    examples = example_readings(network.sensor, network.palette, network.manifest.world.view_size)
    example = inputs.sensor.to_readings(examples, np.zeros((len(examples), 3), np.int64))  # blank ones cost less
    support = replace(inputs, example=example).example_support([1 if lives else WALK_VIEWS])

    def step() -> None:
        if isinstance(learner, LiveLearner):
            state: object = learner.update(prior, learner.encoder(support.views))
        else:
            state = learner.infer(support)
        if network.decoder and (parts := as_state(state, 1)):
            network.chances(parts, inputs.size)

    if isinstance(learner, LiveLearner):
        prior = learner.prior(1, inputs.cells)
    kept = prior if lives else (support.views.patches, support.views.poses)
    env = network.manifest.world.make()
    reset(env, 0)
    with cpu_threads(1):
        ratios = [_seconds(step) / _seconds(partial(env.step, 0)) for _ in range(ROUNDS)]
    return {"stock_steps": float(np.median(ratios)), "state_numbers": sum(map(torch.numel, kept)), "grows": not lives}


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        work()
    return time.perf_counter() - start
