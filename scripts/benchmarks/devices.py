"""A map training step on this machine's best device, against the CPU and against torch.compile."""

from itertools import count

import torch

from benchmarks.timing import Figures, Job, fresh_compiler_cache, in_turns, seconds
from envmap.agents.registry import AgentPair
from envmap.config import DEFAULT_ENV, TrainConfig
from envmap.core.devices import resolve_device
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.worlds import World
from envmap.learners.poem import Poem
from envmap.training.descent import Descent
from envmap.workflows.maps.training_job import collected_episodes, objective_of, plan_training

STEPS = 20


def steps_on(device: torch.device, compiled: bool = False) -> Job:
    agents, config, numbers = AgentPair.named(World.named(DEFAULT_ENV)), TrainConfig(), count()
    network = MapNetwork(plan_training(config, agents), Poem, device)
    episodes = collected_episodes(network.manifest, [agents])(0)
    if compiled:  # every task has its own number of views and of cells in them
        network.losses = torch.compile(network.losses, dynamic=True)  # type: ignore[method-assign]
    descent = Descent(network, objective_of(network, lambda step: episodes), config.schedule, 0)

    def job() -> int:
        losses = [descent.take(next(numbers)) for _ in range(STEPS)]
        losses[-1]["map"].item()  # waits for the device
        return STEPS

    return job


def compiling() -> Figures:
    device = resolve_device("auto")
    eager, compiled = steps_on(device), steps_on(device, compiled=True)
    with fresh_compiler_cache():
        first, (plain, fused) = seconds(compiled), in_turns(eager, compiled, rounds=9)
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
