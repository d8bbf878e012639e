"""The speed of simulating, mapping and planning."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
from minigrid.wrappers import RGBImgPartialObsWrapper

import envmap
from envmap.agents.registry import open_agent
from envmap.config import DEFAULT_ENV, GENERAL_MAPPER, AgentConfig
from envmap.core.seeding import rng_for
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.mapping.loading import open_runner
from envmap.grid.rl.agents import WrappedAgent
from envmap.grid.world.layouts import stack_grids
from envmap.grid.world.sight import Window, look
from envmap.grid.world.splits import draw_layouts, layouts_at
from envmap.progress import say
from envmap.worlds.minigrid.agents.map_planners import InformationGain
from envmap.worlds.registry import resolve_world

from .timing import Figures, Job, in_turns, seconds

ENVS = 256
STEPS = 500
LONG_WALK = 2000
WALKED_VIEWS = 100
TIMED_VIEWS = 30
SLIP = 0.2


def stock_steps(wrap: Callable[[gym.Env], gym.Env] = lambda env: env, reads: bool = False) -> Job:
    """Random steps. With `reads`, each step's map is looked at."""
    env = wrap(gym.make(DEFAULT_ENV))
    rng = rng_for(0)
    env.reset(seed=0)

    def job() -> int:
        for action in rng.integers(3, size=STEPS).tolist():
            _, _, terminated, truncated, info = env.step(action)
            if reads:
                info["map"].grid.item(0)
            if terminated or truncated:
                env.reset()
        return STEPS

    return job


def simulator_steps(world: WorldAdapter) -> Job:
    bank = list(layouts_at(world, range(4 * ENVS)))
    rng = rng_for(0)
    simulator = world.start_batch(bank, np.arange(ENVS))

    def job() -> int:
        for actions in rng.integers(3, size=(STEPS, ENVS)):
            outcome = simulator.step(actions)
            if len(ended := np.flatnonzero(outcome.terminated | outcome.truncated)):
                simulator.reset(ended, rng.integers(len(bank), size=len(ended)))
        return STEPS * ENVS

    return job


def envpool_steps() -> Job:
    import envpool

    envs = envpool.make_gymnasium(DEFAULT_ENV, num_envs=ENVS, num_threads=1)
    rng = rng_for(0)
    envs.reset()

    def job() -> int:
        for actions in rng.integers(3, size=(STEPS // 5, ENVS), dtype=np.int32):
            envs.step(actions)
        return STEPS // 5 * ENVS

    return job


def batched_updates(world: WorldAdapter) -> Job:
    """Along the start of the explorer's walks, where nearly every pose is new."""
    mapper = envmap.load("crossing", device="cpu")
    walks = open_agent("crossing-explorer").walk(world, layouts_at(world, range(ENVS)), rng_for(0), TIMED_VIEWS - 1)
    views = np.stack([walk.views for walk in walks], 1)
    poses = np.stack([walk.poses for walk in walks], 1)

    def job() -> int:
        beliefs = mapper.prior(batch=ENVS)
        for view, pose in zip(views, poses, strict=True):
            beliefs = mapper.update(beliefs, view, pose)
            mapper.decode(beliefs)
        return TIMED_VIEWS * ENVS

    return job


def live_updates(name: str) -> Job:
    """Along walks to the goal, where every pose is new: a repeated one would cost less."""
    mapper = envmap.load(name, device="cpu")
    world = resolve_world(DEFAULT_ENV)
    walks = open_agent("shortest-path").walk(world, layouts_at(world, range(20)), rng_for(0))
    readings = [sense_walk(mapper.sensor, walk) for walk in walks]

    def job() -> int:
        for walk, views in zip(walks, readings, strict=True):
            belief = mapper.prior()
            for view, pose in zip(views, walk.poses.tolist(), strict=True):
                belief = mapper.update(belief, view, pose)
                estimate = mapper.decode(belief)
                _ = estimate.grid, estimate.confidence
        return sum(len(walk.views) for walk in walks)

    return job


def general_walk(side: int) -> Job:
    """The general mapper in an empty room, along a walk that seeks new cells."""
    world = resolve_world("MiniGrid-Empty-5x5-v0", {"size": side})
    (walk,) = open_agent("frontier").walk(world, layouts_at(world, [0]), rng_for(0), WALKED_VIEWS)
    return general_updates(world, walk.views, walk.poses, 0)


def general_jumps(side: int, untimed: int = 0) -> Job:
    """The same at poses all over the room, which leave few rows and columns unseen."""
    world = resolve_world("MiniGrid-Empty-5x5-v0", {"size": side})
    poses = rng_for(0).permutation(np.argwhere(np.ones((side - 2, side - 2, 4))))[: untimed + TIMED_VIEWS]
    poses[:, :2] += 1
    views = look(
        stack_grids(layouts_at(world, [0])),
        np.zeros(len(poses)),
        poses,
        Window.ahead(world.view_size),
        world.see_through,
    )
    return general_updates(world, views, poses, untimed)


def general_updates(world: WorldAdapter, views: np.ndarray, poses: np.ndarray, untimed: int) -> Job:
    mapper = envmap.load(GENERAL_MAPPER, device="cpu")
    start = mapper.prior(world.size)
    for view, pose in zip(views[:untimed], poses[:untimed], strict=True):
        start = mapper.update(start, view, pose)

    def job() -> int:
        belief = start
        for view, pose in zip(views[untimed:], poses[untimed:], strict=True):
            belief = mapper.update(belief, view, pose)
            mapper.decode(belief)
        return len(views) - untimed

    return job


def simulator() -> Figures:
    world = resolve_world(DEFAULT_ENV)
    peers = [envpool_steps()] if find_spec("envpool") else []
    if not peers:
        say("EnvPool is left out. To compare with it: pip install -e '.[bench]'")
    ours, stock, *pool = in_turns(simulator_steps(world), stock_steps(), *peers)
    bank = seconds(lambda: list(draw_layouts(world, "train", AgentConfig.layouts, rng_for(0))))
    figures = {"steps_per_second": 1 / ours, "stock_steps_per_second": 1 / stock, "times_stock": stock / ours}
    if pool:
        figures |= {"envpool_steps_per_second": 1 / pool[0], "times_envpool": pool[0] / ours}
    return figures | {f"bank_of_{AgentConfig.layouts}_seconds": [bank]}


def live_map() -> Figures:
    job = live_updates("crossing")
    first = seconds(job)
    live, stock = in_turns(job, stock_steps(), rounds=61)
    return {"microseconds": 1e6 * live, "in_stock_steps": live / stock, "first_use_seconds": [first]}


def live_pixels() -> Figures:
    live, stock = in_turns(live_updates("crossing-pixels"), stock_steps(RGBImgPartialObsWrapper), rounds=31)
    return {"microseconds": 1e6 * live, "in_pixel_env_steps": live / stock}


def wrapper() -> Figures:
    wrap = partial(envmap.MapWrapper, mapper="crossing")
    unread, read, stock = in_turns(stock_steps(wrap), stock_steps(wrap, reads=True), stock_steps(), rounds=31)
    return {"unread_times_bare": unread / stock, "read_times_bare": read / stock}


def batched_maps() -> Figures:
    maps, stock = in_turns(batched_updates(resolve_world(DEFAULT_ENV)), stock_steps(), rounds=61)
    return {"maps_per_second": 1 / maps, "times_stock": stock / maps}


def general_mapper() -> Figures:
    jobs = [general_walk(16), general_walk(128), general_jumps(16), general_jumps(128), general_jumps(128, LONG_WALK)]
    small, large, small_jumps, large_jumps, late, stock = in_turns(*jobs, stock_steps(), rounds=7)
    return {
        "16x16_in_stock_steps": small / stock,
        "128x128_times_16x16": large / small,
        "the_same_with_scattered_views": large_jumps / small_jumps,
        "128x128_all_seen_in_stock_steps": late / stock,
    }


def planning() -> Figures:
    """One agent at a time on FourRooms. A step includes its map's update and decoding."""
    runner = open_runner("four-rooms")
    world = resolve_world(None, None, runner.network.manifest.world)
    agent = InformationGain(runner)
    layouts = layouts_at(world, range(5))

    def job() -> int:
        return sum(len(agent.walk(world, [layout], rng_for(0), TIMED_VIEWS)[0].actions) for layout in layouts)

    planned, stock = in_turns(job, stock_steps(), rounds=7)
    return {"milliseconds": 1e3 * planned, "in_stock_steps": planned / stock}


def tracked_steps(name: str) -> Job:
    """Along the tracking protocol's walks, with 32 particles at most."""
    tracker = envmap.Tracker(envmap.load(name), SLIP, particles=32)
    world = resolve_world(DEFAULT_ENV)
    walks = WrappedAgent(open_agent("least-visited"), SLIP).walk(world, layouts_at(world, range(2)), rng_for(0), 100)
    readings = [sense_walk(tracker.mapper.sensor, walk) for walk in walks]

    def job() -> int:
        for walk, (first, *later) in zip(walks, readings, strict=True):
            track = tracker.reset(first, walk.poses[0])
            for action, reading in zip(walk.actions, later, strict=True):
                track = tracker.update(track, action, reading)
        return sum(len(walk.actions) for walk in walks)

    return job


def tracking() -> Figures:
    names = ("crossing", "crossing-noisy", "crossing-camera")
    stock, *tracked = in_turns(stock_steps(), *map(tracked_steps, names), rounds=5)
    return {f"{name}_in_stock_steps": own / stock for name, own in zip(names, tracked, strict=True)}


ROWS = [simulator, live_map, live_pixels, wrapper, batched_maps, general_mapper, planning, tracking]
