"""Remake the mappers that ship for Crafter and Memory Maze, with their scores and pictures.

    python3 scripts/run.py python scripts/shipping/ship_worlds.py crafter|memory-maze|memory-maze-targets [STAGE...]

The stages are episodes, mapper, scores and picture. `memory-maze` is scored on the episodes of the other.
Work in runs/ship is resumed.
"""

import shutil
import sys
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import envmap
from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.config import TARGETS_MAPPER, EvalConfig, Split
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.loading import read_manifest
from envmap.training.weights import WEIGHTS
from envmap.worlds.memory_maze.world import MemoryMaze
from envmap.worlds.registry import resolve_world

ROOT = Path(__file__).resolve().parents[2]
WORK = Path("runs/ship")
MAPPERS = Path("assets/mappers")
CRAFTER_EPISODES = WORK / "episodes/crafter"
MAZES = ("memory-maze-15x15", "memory-maze-9x9")
MAZE_EPISODES: dict[Split, dict[str, tuple[int, int]]] = {  # how many, and their steps
    "train": {MAZES[0]: (60, 300), MAZES[1]: (36, 250)},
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
    "settler_steps": 0,
}
GAMES = ("MemoryMaze-15x15-v0", "MemoryMaze-9x9-v0")
GAME_EPISODES: dict[Split, dict[str, tuple[int, int]]] = {
    "train": {GAMES[0]: (110, 250), GAMES[1]: (36, 200)},
    "valid": dict.fromkeys(GAMES, (4, 1000)),
    "test": dict.fromkeys(GAMES, (20, 1000)),
}
TARGET_WALKS = WORK / "episodes/target-walks"
CLUMSY_WALKS = WORK / "episodes/clumsy-walks"
PLAYED_WALKS = WORK / "episodes/played-walks"
SECOND_STAGE = f"{TARGETS_MAPPER}-second"
TARGET_SKETCHES = "scripts.shipping.maze_sketches:TargetSketches"
GAME_SETTINGS = MAZE_SETTINGS | {
    "steps": 9000,
    "map_weight": 100,
    "queries_per_way": 3,
    "local_channels": 8,
    "conv_width": 32,
    "unframed": 0.6,
    "repeated": 0.0,
    "stock_episodes_per_round": 96,
    "validation_tasks": 1,
}


def maze_folder(world: str, split: Split) -> Path:
    return WORK / "episodes" / f"{world}-{split}"


def list_maze_worlds() -> list[Any]:
    """They take turns in training. The first also gives the motion model."""
    return [*(maze_folder(world, "train") for world in MAZES), SKETCHES]


def list_game_worlds() -> list[Any]:
    return [*(maze_folder(world, "train") for world in GAMES), TARGET_WALKS, TARGET_SKETCHES]


def publish(name: str, world: str, run: str | None = None) -> None:
    """It was trained from a folder, but by default it is to work in the world itself."""
    folder = WORK / (run or name)
    manifest = read_manifest(folder)
    storage.write_record(
        MAPPERS / name / "mapper.json", "mapper", replace(manifest, world=replace(manifest.world, env_id=world))
    )
    shutil.copyfile(folder / WEIGHTS, MAPPERS / name / WEIGHTS)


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


def collect_mazes(by_split: dict[Split, dict[str, tuple[int, int]]] = MAZE_EPISODES) -> None:
    for split, by_world in by_split.items():
        for world, (episodes, steps) in by_world.items():
            envmap.collect(world, maze_folder(world, split), split=split, episodes=episodes, steps=steps, resume=True)


def train_mazes() -> None:
    settings = MAZE_SETTINGS | {"camera_layers": 2, "odometer": False, "unframed": 0, "rare_weight": 1}
    envmap.train(list_maze_worlds(), WORK / "memory-maze", settings=settings, device="cpu", resume=True)
    publish("memory-maze", MAZES[0])


def score_mazes(mapper: str) -> None:
    """Both mappers meet the game's test walks."""
    scores = {
        world: {
            pose: envmap.evaluate(mapper, data=maze_folder(world, "test"), pose=pose, device="cpu")
            for pose in ("true", "dead-reckoning", "tracked")
        }
        | {"constant": score_constant(world)}
        for world in GAMES
    }
    storage.write_json(MAPPERS / mapper / "scores.json", scores)


def score_constant(name: str) -> dict[str, Any]:
    """The test walks' folder has no training layouts to count, but the world itself has."""
    constant = resolve_world(name).make_reference("constant", MemoryMaze.sensor)
    tests = AgentPair.named(resolve_world(maze_folder(name, "test"))).eval_tasks(EvalConfig(), "test")
    return dict(score(constant, list(tests)).metrics())


def draw_game() -> None:
    envmap.render(TARGETS_MAPPER, "assets/memory-maze.gif", agent="memory-maze", steps=500, show="0-last:6")


def collect_games() -> None:
    collect_mazes(GAME_EPISODES)
    options: dict[str, Any] = {"split": "train", "episodes": 70, "steps": 250, "resume": True}
    envmap.collect(GAMES[0], TARGET_WALKS, support="target-walker", seed=1, **options)
    envmap.collect(GAMES[0], CLUMSY_WALKS, support="clumsy-walker", seed=2, **options)


def train_targets() -> None:
    """The second stage adds the walks that run into walls."""
    first = WORK / f"{TARGETS_MAPPER}-first"
    envmap.train(list_game_worlds(), first, settings=GAME_SETTINGS, device="cpu", resume=True)
    settings = GAME_SETTINGS | {"steps": 3500, "learning_rate": 1.5e-3, "first_world_turns": 3, "seed": 1}
    worlds = [CLUMSY_WALKS, *list_game_worlds()]
    envmap.train(worlds, WORK / SECOND_STAGE, start_from=first, settings=settings, device="cpu", resume=True)
    publish(TARGETS_MAPPER, GAMES[0], SECOND_STAGE)
    train_on_play()


def train_on_play() -> None:
    """The last stage adds the agent's own walks, and repeats views. Or targets would fade over a long game."""
    envmap.collect(
        GAMES[0], PLAYED_WALKS, support="memory-maze", split="train", episodes=50, steps=300, seed=3, resume=True
    )
    settings = GAME_SETTINGS | {"steps": 1600, "learning_rate": 7e-4, "repeated": 0.34, "most_passes": 8, "seed": 2}
    worlds = [CLUMSY_WALKS, PLAYED_WALKS, *list_game_worlds()]
    envmap.train(
        worlds, WORK / TARGETS_MAPPER, start_from=WORK / SECOND_STAGE, settings=settings, device="cpu", resume=True
    )
    publish(TARGETS_MAPPER, GAMES[0])


STAGES: dict[str, dict[str, Callable[[], None]]] = {
    "crafter": {"episodes": collect_crafter, "mapper": train_crafter, "scores": score_crafter, "picture": draw_crafter},
    "memory-maze": {"episodes": collect_mazes, "mapper": train_mazes, "scores": partial(score_mazes, "memory-maze")},
    TARGETS_MAPPER: {
        "episodes": collect_games,
        "mapper": train_targets,
        "scores": partial(score_mazes, TARGETS_MAPPER),
        "picture": draw_game,
    },
}

if __name__ == "__main__":
    name, *chosen = sys.argv[1:] or [""]
    if name not in STAGES or not set(chosen) <= STAGES[name].keys():
        sys.exit(__doc__)
    with chdir(ROOT):
        for stage in chosen or STAGES[name]:
            STAGES[name][stage]()
