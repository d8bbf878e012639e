"""Memory Maze's game: the shipped agent in every size, its controls, and the same planner with other learners.

    python3 scripts/run.py python -m scripts.results.maze_game [sizes] [controls] [learners] [stock]

All take envmap's quicker copy of the env's step. `stock` plays the first episode of two sizes again with the
benchmark's own, and should give the same returns. `learners` needs `ship_worlds.py memory-maze-targets episodes`.
Episodes that have finished are kept.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import envmap
from envmap import storage
from envmap.config import MAZE_EPISODES, TARGETS_MAPPER
from envmap.core.seeding import rng_for
from envmap.grid.mapping.loading import open_runner
from envmap.grid.world.splits import draw_layouts
from envmap.reports.metrics import estimate_mean
from envmap.worlds.memory_maze.agent import TargetSeeker
from envmap.worlds.memory_maze.env import MemoryMazeEnv
from envmap.worlds.memory_maze.layouts import DESIGNS
from envmap.worlds.memory_maze.world import MemoryMazeGame
from envmap.worlds.registry import resolve_world
from scripts.shipping.ship_worlds import GAME_SETTINGS, GAMES, list_game_worlds, maze_folder

OUT = Path("runs/results/maze-game")
LEARNERS = ("poem", "protonet", "gru")
LEARNER_STEPS = 3500  # after 1,000 none has begun to find the targets


class StockEnv(MemoryMazeEnv):
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self.stock.step(action)
        return step.observation["image"], step.reward, False, step.last(), {}


class StockGame(MemoryMazeGame):
    def make_env(self) -> StockEnv:
        return StockEnv(self.side, self.has_targets)


class Row(NamedTuple):
    side: int
    told: Any = "nothing"
    mapper: str = TARGETS_MAPPER
    is_stock: bool = False


@cache
def load(side: int, is_stock: bool) -> Any:
    return resolve_world((StockGame if is_stock else MemoryMazeGame)(side))


def play(row: Row, number: int) -> float:
    """The return of the test episode of this number."""
    path = OUT / f"{row.side}-{row.told}-{Path(row.mapper).name}-{number}{'-stock' * row.is_stock}.json"
    if not path.exists():
        torch.set_num_threads(1)
        world = load(row.side, row.is_stock)
        layout = draw_layouts(world, "test", number + 1, rng_for(0, "test", "agent layouts"))[-1]
        (walk,) = TargetSeeker(runner=open_runner(row.mapper), told=row.told).walk(world, [layout], rng_for(number))
        storage.write_json(path, {"seed": layout.seed, "return": float(walk.rewards.sum())})
    return json.loads(path.read_text())["return"]


def train(learner: str, device: str) -> str:
    """All have the first stage of the shipped recipe, for fewer steps."""
    run = str(OUT / learner)
    settings = GAME_SETTINGS | {"steps": LEARNER_STEPS}
    envmap.train(list_game_worlds(), run, learner=learner, settings=settings, device=device, resume=True)
    scores = envmap.evaluate(run, data=maze_folder(GAMES[0], "test"), device=device)
    names = ("second_half_accuracy", "objects_error", "calibration_error")
    print(json.dumps({"learner": learner} | {name: scores[name] for name in names}), flush=True)
    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", default=["sizes", "controls", "learners", "stock"])
    parser.add_argument("--episodes", type=int, default=10, help="of each control and learner")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--device", default="auto", help="for training")
    chosen = parser.parse_args()
    with ProcessPoolExecutor(chosen.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = pool.map(train, LEARNERS if "learners" in chosen.studies else (), [chosen.device] * len(LEARNERS))
        rows = [Row(side) for side in sorted(DESIGNS, reverse=True) if "sizes" in chosen.studies]
        jobs = {job: pool.submit(play, *job) for job in product(rows, range(MAZE_EPISODES))}
        rows = [Row(15, told) for told in ("the first pose", "poses", "the maze") if "controls" in chosen.studies]
        jobs |= {job: pool.submit(play, *job) for job in product(rows, range(chosen.episodes))}
        rows = [Row(side, is_stock=True) for side in (9, 15) if "stock" in chosen.studies]
        jobs |= {job: pool.submit(play, *job) for job in product(rows, range(1))}
        rows = [Row(15, "poses", run) for run in runs]
        jobs |= {job: pool.submit(play, *job) for job in product(rows, range(chosen.episodes))}
        for row in dict.fromkeys(row for row, _ in jobs):
            returns = np.array([job.result() for (each, _), job in jobs.items() if each == row])
            print(
                json.dumps(row._asdict() | {"return": estimate_mean(returns, "episodes"), "each": returns.tolist()}),
                flush=True,
            )
