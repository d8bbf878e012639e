"""Speed as ratios to stock MiniGrid, both measured in this run on one thread. Run it on a quiet machine.

python3 scripts/run.py python scripts/benchmark.py [--json]
"""

import json
import sys
import time
from collections.abc import Callable
from statistics import median, quantiles

import gymnasium as gym
import numpy as np
import torch

import envmap
from envmap.agents.team import load_agent
from envmap.config import DEFAULT_ENV
from envmap.core.seeding import stream
from envmap.grid.layouts import Bank, layouts_at
from envmap.grid.simulator import Simulator
from envmap.grid.worlds import World

ENVS, STEPS, ROUNDS = 256, 500, 15

Job = Callable[[], int]
"""Does some work, and returns how many steps that was."""


def stock_steps() -> Job:
    env, rng = gym.make(DEFAULT_ENV), stream(0)
    env.reset(seed=0)

    def job() -> int:
        for action in rng.integers(3, size=STEPS).tolist():
            if any(env.step(action)[2:4]):
                env.reset()
        return STEPS

    return job


def simulator_steps(world: World) -> Job:
    bank, rng = Bank.of(layouts_at(world, range(4 * ENVS))), stream(0)
    simulator = Simulator(world, bank, np.arange(ENVS))

    def job() -> int:
        for actions in rng.integers(3, size=(STEPS, ENVS)):
            outcome = simulator.step(actions)
            if len(ended := np.flatnonzero(outcome.terminated | outcome.truncated)):
                simulator.reset(ended, rng.integers(len(bank.grids), size=len(ended)))
        return STEPS * ENVS

    return job


def live_updates(world: World) -> Job:
    """Along walks to the goal, where every pose is new: a repeated one would cost less."""
    mapper = envmap.load("crossing", device="cpu")
    walks = load_agent("shortest-path").walk(world, layouts_at(world, range(20)), stream(0))

    def job() -> int:
        for walk in walks:
            belief = mapper.prior()
            for view, pose in zip(walk.views, walk.poses.tolist(), strict=True):
                belief = mapper.update(belief, view, pose)
                mapper.decode(belief)
        return sum(len(walk.views) for walk in walks)

    return job


def seconds_per_step(job: Job) -> float:
    started = time.perf_counter()
    steps = job()
    return (time.perf_counter() - started) / steps


def main() -> None:
    torch.set_num_threads(1)
    world = World.named(DEFAULT_ENV)
    jobs = (stock_steps(), simulator_steps(world), live_updates(world))
    # The jobs take turns, so that a slow moment hits all alike. The first round is a warm-up.
    stock, simulator, live = np.array([[seconds_per_step(job) for job in jobs] for _ in range(1 + ROUNDS)])[1:].T
    rows = {
        "stock_steps_per_second": 1 / stock,
        "simulator_steps_per_second": 1 / simulator,
        "simulator_times_stock": stock / simulator,
        "update_and_decode_microseconds": 1e6 * live,
        "update_and_decode_in_stock_steps": live / stock,
    }
    if "--json" in sys.argv:
        print(
            json.dumps({name: {"median": median(row), "quartiles": quantiles(row)[::2]} for name, row in rows.items()})
        )
        return
    for name, row in rows.items():
        print("{:34}{:12,.1f}   (quartiles {:,.1f} to {:,.1f})".format(name, median(row), *quantiles(row)[::2]))


if __name__ == "__main__":
    main()
