"""Speed as ratios, both sides measured in this run on one thread. Run it on a quiet machine.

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
from envmap.config import DEFAULT_ENV, GENERAL_MAPPER
from envmap.core.seeding import stream
from envmap.grid.layouts import Bank, layouts_at
from envmap.grid.sight import look
from envmap.grid.simulator import Simulator
from envmap.grid.worlds import World

ENVS, STEPS, ROUNDS = 256, 500, 15
LONG_WALK, TIMED_VIEWS = 10_000, 30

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


def general_updates(side: int, walked: int) -> Job:
    """The general mapper in an empty room, after `walked` views. All poses differ, and come in random order."""
    mapper, world = envmap.load(GENERAL_MAPPER, device="cpu"), World.named("MiniGrid-Empty-5x5-v0", {"size": side})
    poses = stream(0).permutation(np.argwhere(np.ones((side - 2, side - 2, 4))))[: walked + TIMED_VIEWS]
    poses[:, :2] += 1
    views = look(Bank.of(layouts_at(world, [0])).grids, np.zeros(len(poses)), poses, world.view_size, world.see_through)
    start = mapper.prior(world.size)
    for view, pose in zip(views[:walked], poses[:walked], strict=True):
        start = mapper.update(start, view, pose)

    def job() -> int:
        belief = start
        for view, pose in zip(views[walked:], poses[walked:], strict=True):
            belief = mapper.update(belief, view, pose)
            mapper.decode(belief)
        return TIMED_VIEWS

    return job


def seconds_per_step(job: Job) -> float:
    started = time.perf_counter()
    steps = job()
    return (time.perf_counter() - started) / steps


def main() -> None:
    torch.set_num_threads(1)
    world = World.named(DEFAULT_ENV)
    jobs = [stock_steps(), simulator_steps(world), live_updates(world)]
    jobs += [general_updates(*case) for case in ((16, 0), (64, 0), (128, 0), (64, 1000), (64, LONG_WALK))]
    # The jobs take turns, so that a slow moment hits all alike. The first round is a warm-up.
    times = np.array([[seconds_per_step(job) for job in jobs] for _ in range(1 + ROUNDS)])[1:].T
    stock, simulator, live, small, large, largest, midway, late = times
    rows = {
        "stock_steps_per_second": 1 / stock,
        "simulator_steps_per_second": 1 / simulator,
        "simulator_times_stock": stock / simulator,
        "update_and_decode_microseconds": 1e6 * live,
        "update_and_decode_in_stock_steps": live / stock,
        "general_16x16_microseconds": 1e6 * small,
        "general_64x64_times_16x16": large / small,
        "general_128x128_times_16x16": largest / small,
        "general_step_1000_times_first": midway / large,
        "general_step_10000_times_first": late / large,
    }
    if "--json" in sys.argv:
        print(
            json.dumps({name: {"median": median(row), "quartiles": quantiles(row)[::2]} for name, row in rows.items()})
        )
        return
    for name, row in rows.items():
        print("{:34}{:14,.2f}   (quartiles {:,.2f} to {:,.2f})".format(name, median(row), *quantiles(row)[::2]))


if __name__ == "__main__":
    main()
