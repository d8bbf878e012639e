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
from envmap.config import Split
from envmap.grid.mapping.loading import read_manifest
from envmap.training.weights import WEIGHTS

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


def maze_folder(world: str, split: Split) -> Path:
    return WORK / "episodes" / f"{world}-{split}"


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
    envmap.train(out=WORK / "crafter", data=CRAFTER_EPISODES, steps=3000, device="cpu", resume=True)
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
    worlds: list[Any] = [*(maze_folder(world, "train") for world in MAZES), SKETCHES]
    envmap.train(worlds, WORK / "memory-maze", steps=4000, settings={"validations": 0}, device="cpu", resume=True)
    publish("memory-maze", MAZES[0])


def score_mazes() -> None:
    scores = {
        world: {
            pose: envmap.evaluate("memory-maze", data=maze_folder(world, "test"), pose=pose, particles=64, device="cpu")
            for pose in ("true", "dead-reckoning", "tracked")
        }
        for world in MAZES
    }
    storage.write_json(MAPPERS / "memory-maze/scores.json", scores)


def draw_maze() -> None:
    film: dict[str, Any] = {"steps": 600, "show": "0-last:5", "pose": "tracked", "particles": 64}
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
