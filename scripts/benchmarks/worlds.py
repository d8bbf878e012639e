"""The speed of mapping Crafter, Memory Maze and MiniHack, beside their own steps. Each needs its extra."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

import envmap

from .timing import Figures, Job, in_turns, make_job

STEPS = 30
PARTICLES = 64
MINIHACK = "minihack-MazeWalk-45x19"
ENVS = 16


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


def minihack() -> Figures:
    """A `MapVecEnv` step, over that of the same envs in a `DummyVecEnv`. The belief's mapper is untrained."""
    world = envmap.load_world(MINIHACK)
    with tempfile.TemporaryDirectory() as folder:
        envmap.train(
            MINIHACK, folder, steps=1, settings={"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 2}
        )
        mapper = envmap.load(folder)
    stock = DummyVecEnv([world.make_env] * ENVS)
    routes = envmap.MapVecEnv(MINIHACK, None, ENVS, observation="routes", route_actions=True, layouts=ENVS)
    belief = envmap.MapVecEnv(MINIHACK, mapper, ENVS, layouts=ENVS)
    rng = np.random.default_rng(0)

    def steps(envs: Any, explores: bool = False) -> Job:
        envs.reset()
        to_the_unseen = np.full(ENVS, routes.action_space.n - 1 - len(world.classes))  # type: ignore[attr-defined]
        return make_job(
            lambda: [envs.step(to_the_unseen if explores else rng.integers(8, size=ENVS)) for _ in range(STEPS)], STEPS
        )

    plain, routed, believed = in_turns(steps(stock), steps(routes, explores=True), steps(belief), rounds=10)
    return {
        "minihack_milliseconds": 1e3 * plain / ENVS,
        "routes_in_its_steps": routed / plain,
        "belief_in_its_steps": believed / plain,
        "routes_late_over_early": [(routed / plain)[5:].mean() / (routed / plain)[:5].mean()],
    }


ROWS = [crafter, memory_maze, minihack]
