"""The speed of mapping Crafter and Memory Maze, beside their own steps. Each needs its extra."""

from functools import partial
from typing import Any

import numpy as np

import envmap

from .timing import Figures, Job, in_turns, make_job

STEPS = 30
PARTICLES = 64


def crafter() -> Figures:
    """A step of `MapWrapper` whose map is read, less that of the env beneath it."""
    world = envmap.load_world("crafter")
    envs = [world.make_env(), envmap.MapWrapper(world.make_env(), "crafter")]

    def steps(env: Any) -> Job:
        env.reset(seed=0)

        def work() -> None:
            for action in [1, 3, 2, 4] * 3:
                if estimate := env.step(action)[4].get("map"):
                    _ = estimate.classes

        return make_job(work, 12)

    own, wrapped = in_turns(*map(steps, envs), rounds=9)
    return {"crafter_milliseconds": 1e3 * own, "update_and_decode_in_its_steps": (wrapped - own) / own}


def memory_maze() -> Figures:
    """Beside the benchmark's own step. Each mapped or tracked step also decodes its map."""
    world = envmap.load_world("memory-maze-15x15")
    env: Any = world.make_env()
    first, _ = env.reset(seed=0)
    start = world.pose(env)
    actions = np.random.default_rng(0).choice([1, 4, 5], STEPS).tolist()
    walk = [(action, env.step(action)[0], world.pose(env)) for action in actions]
    mapper = envmap.load("memory-maze")
    tracker = envmap.Tracker(mapper, particles=PARTICLES)

    def map_it() -> None:
        belief = mapper.prior((15, 15))
        for _, picture, pose in walk:
            belief = mapper.update(belief, picture, pose)
            mapper.decode(belief)

    def track_it() -> None:
        track = tracker.reset(first, start, size=(15, 15))
        for action, picture, _ in walk:
            track = tracker.update(track, action, picture)
            mapper.decode(track.belief)

    jobs = map(partial(make_job, steps=STEPS), (lambda: list(map(env.stock.step, actions)), map_it, track_it))
    own, mapped, tracked = in_turns(*jobs, rounds=7)
    return {"maze_milliseconds": 1e3 * own, "mapped_in_its_steps": mapped / own, "tracked_in_its_steps": tracked / own}


ROWS = [crafter, memory_maze]
