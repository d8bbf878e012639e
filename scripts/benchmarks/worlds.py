"""The speed of mapping Crafter, Memory Maze and MiniHack, beside their own steps. Each needs its extra."""

import tempfile
from functools import reduce
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

import envmap

from .timing import Figures, Job, in_turns, make_job

STEPS = 30
MAZE_STEPS = 200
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
    """Beside the benchmark's own step. The agent is shown the pictures of its own earlier walk, and so repeats it."""
    env: Any = envmap.load_world("MemoryMaze-15x15-v0").make_env()
    pictures = [env.reset(seed=0)[0]]
    agent = envmap.load_agent("memory-maze")
    actions = []
    for _ in range(MAZE_STEPS):
        actions.append(agent(pictures[-1]))
        pictures.append(env.step(actions[-1])[0])
    tracker = envmap.Tracker(envmap.load("memory-maze-targets"))

    def play() -> int:
        again = envmap.load_agent("memory-maze")
        return len(list(map(again, pictures)))

    def track_on(side: int) -> Job:
        first = tracker.reset(
            pictures[0], size=(side, side), start=np.add(tracker.reset(pictures[0]).pose, (side // 2, side // 2, 0))
        )
        steps = list(zip(actions, pictures[1:], strict=True))
        return make_job(lambda: reduce(lambda track, step: tracker.update(track, *step), steps, first), MAZE_STEPS)

    stock = make_job(lambda: list(map(env.stock.step, actions[:STEPS])), STEPS)
    own, played, small, large = in_turns(stock, play, track_on(51), track_on(1001), rounds=5)
    return {
        "maze_milliseconds": 1e3 * own,
        "agent_in_its_steps": played / own,
        "tracked_in_its_steps": small / own,
        "tracked_1001_times_51": large / small,
    }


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
