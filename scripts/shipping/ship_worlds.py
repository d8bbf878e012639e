"""Remake the mappers that ship for Crafter and Memory Maze, with their scores and pictures.

    python3 scripts/run.py python scripts/shipping/ship_worlds.py crafter|memory-maze [STAGE...]

The stages are episodes, mapper, scores and picture. Work in runs/ship is resumed.
"""

import shutil
import sys
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import envmap
from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.config import EvalConfig, Split
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.loading import read_manifest
from envmap.training.weights import WEIGHTS
from envmap.worlds.memory_maze import MemoryMaze
from envmap.worlds.minigrid.references.registry import make_reference
from envmap.worlds.registry import resolve_world

ROOT = Path(__file__).resolve().parents[2]
WORK = Path("runs/ship")
MAPPERS = Path("assets/mappers")
CRAFTER_EPISODES = WORK / "episodes/crafter"
MAZES = ("memory-maze-15x15", "memory-maze-9x9")
MAZE_EPISODES: dict[Split, dict[str, tuple[int, int]]] = {  # how many, and their steps
    "train": {MAZES[0]: (60, 300), MAZES[1]: (36, 250)},
    "valid": dict.fromkeys(MAZES, (6, 1000)),
    "test": dict.fromkeys(MAZES, (20, 1000)),
}
SKETCHES = "scripts.shipping.maze_sketches:Sketches"
MAZE_SETTINGS = {
    "steps": 6000,
    "ways": 6,
    "longest_support": 36,
    "swapped": 0.34,
    "repeated": 0.17,
    "stock_episodes_per_round": 128,
    "capacity_rounds": 4,
    "validations": 0,
    "validation_tasks": 3,
}


def maze_folder(world: str, split: Split) -> Path:
    return WORK / "episodes" / f"{world}-{split}"


def list_maze_worlds() -> list[Any]:
    """They take turns in training. The first also gives the motion model."""
    return [*(maze_folder(world, "train") for world in MAZES), SKETCHES]


def publish(name: str, world: str) -> None:
    """It was trained from a folder, but by default it is to work in the world itself."""
    manifest = read_manifest(WORK / name)
    storage.write_record(
        MAPPERS / name / "mapper.json", "mapper", replace(manifest, world=replace(manifest.world, env_id=world))
    )
    shutil.copyfile(WORK / name / WEIGHTS, MAPPERS / name / WEIGHTS)


def collect_crafter() -> None:
    envmap.collect("crafter", CRAFTER_EPISODES, episodes=500, resume=True)


def train_crafter() -> None:
    settings = {"longest_support": 12, "weight_decay": 0.2, "validations": 3, "validation_tasks": 24}
    envmap.train(out=WORK / "crafter", data=CRAFTER_EPISODES, steps=3000, settings=settings, device="cpu", resume=True)
    publish("crafter", "crafter")


def score_crafter() -> None:
    scores = envmap.evaluate("crafter", data=CRAFTER_EPISODES, against=["constant", "nearest"], device="cpu")
    storage.write_json(MAPPERS / "crafter/scores.json", scores)


def draw_crafter() -> None:
    envmap.render("crafter", "assets/crafter.gif", data=CRAFTER_EPISODES, show="0-last:3")


def collect_mazes() -> None:
    for split, by_world in MAZE_EPISODES.items():
        for world, (episodes, steps) in by_world.items():
            envmap.collect(world, maze_folder(world, split), split=split, episodes=episodes, steps=steps, resume=True)


def train_mazes() -> None:
    envmap.train(list_maze_worlds(), WORK / "memory-maze", settings=MAZE_SETTINGS, device="cpu", resume=True)
    publish("memory-maze", MAZES[0])


def score_mazes() -> None:
    scores = {
        world: {
            pose: envmap.evaluate("memory-maze", data=maze_folder(world, "test"), pose=pose, particles=64, device="cpu")
            for pose in ("true", "dead-reckoning", "tracked")
        }
        for world in MAZES
    }
    for world in MAZES:
        scores[world]["constant"] = score_constant(world)
    storage.write_json(MAPPERS / "memory-maze/scores.json", scores)


def score_constant(name: str) -> dict[str, Any]:
    """The test walks' folder has no training layouts to count, but the world itself has."""
    world: Any = resolve_world(name)
    constant = make_reference("constant", world, MemoryMaze.sensor)
    tests = AgentPair.named(resolve_world(maze_folder(name, "test"))).eval_tasks(EvalConfig(), "test")
    return dict(score(constant, list(tests)).metrics())


def draw_maze() -> None:
    film: dict[str, Any] = {"steps": 600, "show": "0-last:6", "pose": "tracked", "particles": 64}
    envmap.render("memory-maze", "assets/memory-maze.gif", data=maze_folder(MAZES[0], "test"), **film)


STAGES: dict[str, dict[str, Callable[[], None]]] = {
    "crafter": {"episodes": collect_crafter, "mapper": train_crafter, "scores": score_crafter, "picture": draw_crafter},
    "memory-maze": {"episodes": collect_mazes, "mapper": train_mazes, "scores": score_mazes, "picture": draw_maze},
}

if __name__ == "__main__":
    name, *chosen = sys.argv[1:] or [""]
    if name not in STAGES or not set(chosen) <= STAGES[name].keys():
        sys.exit(__doc__)
    with chdir(ROOT):
        for stage in chosen or STAGES[name]:
            STAGES[name][stage]()
