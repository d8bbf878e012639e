"""Jobs at their usual size and at ten times that: the growth of their time and peak memory. Needs 2 GB of disk."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import envmap
from envmap.agents.registry import open_agent
from envmap.config import COLLECTED_EPISODES, DEFAULT_ENV, RENDERED_STEPS, PoseConfig, TaskConfig
from envmap.core.seeding import rng_for
from envmap.grid.evaluation.agent_scores import error_curves
from envmap.grid.mapping.loading import open_runner
from envmap.grid.world.splits import layouts_at
from envmap.workflows.maps.collect import collect
from envmap.workflows.maps.render import render
from envmap.worlds.minigrid.task_files import replay
from envmap.worlds.registry import resolve_world

from .steps import make_descent, make_training
from .timing import Figures, alone, seconds

MOVING_BALLS = "MiniGrid-Dynamic-Obstacles-16x16-v0"


def growth(name: str, job: Callable[[int], float]) -> Figures:
    """`job(factor)` returns its seconds."""
    (usual, usual_peak), (large, large_peak) = (alone(partial(job, factor)) for factor in (1, 10))
    figures = {"seconds": usual, "time_growth": large / usual, "megabytes": usual_peak, "megabytes_10x": large_peak}
    return {f"{name}_{key}": [value] for key, value in figures.items()}


def collecting(folder: str, factor: int) -> float:
    return seconds(lambda: collect(None, Path(folder, str(factor)), episodes=factor * COLLECTED_EPISODES))


def training_from_disk(folder: str, factor: int) -> float:
    data = Path(folder, str(factor))
    out = Path(folder, f"run-{factor}")
    return seconds(lambda: envmap.train(data=data, out=out, steps=300, device="cpu"))


def stepping(**settings: Any) -> float:
    descent = make_descent(make_training(**settings))
    descent.take(0)
    return seconds(lambda: [descent.take(step) for step in range(1, 11)])


def steps_by_ways(factor: int) -> float:
    return stepping(ways=factor * TaskConfig.ways)


def steps_by_cells(factor: int) -> float:
    return stepping(env_args={"size": 11 if factor == 1 else 35}, form="conv", support="frontier", query="frontier")


def walking(factor: int) -> float:
    world = resolve_world(DEFAULT_ENV, {"max_steps": 484 * factor})
    agent = open_agent("crossing-explorer")
    layouts = layouts_at(world, range(256))
    agent.walk(world, layouts, rng_for(0), 2)
    return seconds(lambda: agent.walk(world, layouts, rng_for(0)))


def scoring_a_changing_world(factor: int) -> float:
    """The agent turns on the spot, so that no ball ends its walk."""
    world = resolve_world(MOVING_BALLS, {"max_steps": 10**4})
    steps = 100 * factor
    walks = replay(world, layouts_at(world, range(8)), [[0] * steps] * 8)
    mapper = open_runner("minigrid")
    error_curves(mapper, [walk.stopped_after(2) for walk in walks], 2, PoseConfig())
    return seconds(lambda: error_curves(mapper, walks, steps, PoseConfig()))


def rendering(factor: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        draw = partial(render, "crossing", Path(folder, "walk.gif"), agent="random", env_args={"max_steps": 10**4})
        draw(steps=2)
        return seconds(lambda: draw(steps=factor * RENDERED_STEPS))


def episodes() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        return growth("collect", partial(collecting, folder)) | growth("train", partial(training_from_disk, folder))


def ways() -> Figures:
    return growth("ten_steps", steps_by_ways)


def walk_length() -> Figures:
    return growth("walk", walking) | growth("score", scoring_a_changing_world) | growth("gif", rendering)


def grid_cells() -> Figures:
    return growth("ten_steps", steps_by_cells)


ROWS = [episodes, ways, walk_length, grid_cells]
