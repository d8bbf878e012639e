"""Mappers that learn from pictures with no true layouts, scored on the truth.

    python3 scripts/run.py python -m scripts.results.no_layouts rays|maze [SPLIT]

`rays` has the default recipe, with layouts and without. `maze` needs `ship_worlds.py memory-maze-targets episodes`.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import envmap
from envmap.agents.registry import choose_agent
from envmap.core.seeding import rng_for
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.splits import draw_layouts
from envmap.reports.metrics import bin_totals, estimate_mean, pooled_calibration
from envmap.worlds.memory_maze.world import MemoryMaze
from envmap.worlds.registry import resolve_world
from examples.ray_maze import BlindRayMaze, RayMaze
from scripts.shipping.ship_worlds import CLUMSY_WALKS, GAMES, MAZE_SETTINGS, TARGET_WALKS, maze_folder

OUT = Path("runs/results/no-layouts")
RAY_WALKS = 200
MAZE_STEPS = 2000


def rays(split: Any = "test") -> None:
    """The inner cells, after walks of `frontier`."""
    world = resolve_world(RayMaze())
    walks = choose_agent(None, world, "optimal").walk(
        world, draw_layouts(world, split, RAY_WALKS, rng_for(0)), rng_for(1)
    )
    walls = np.array([world.legend.to_classes(to_kinds(walk.layout.grid))[1:-1, 1:-1] for walk in walks])
    print(json.dumps({"constant": estimate_mean(1 - walls.mean(axis=(1, 2)), "walks")}))
    for name, trained_in in {"without": BlindRayMaze(), "with layouts": RayMaze()}.items():
        mapper = envmap.load(envmap.train(trained_in, OUT / f"rays {name}", settler_steps=0, resume=True)["out"])
        beliefs = mapper.prior((8, 8), batch=len(walks))
        for step in range(RayMaze.steps + 1):
            beliefs = mapper.update(
                beliefs, [each.readings[step] for each in walks], [each.sensor_poses[step] for each in walks]
            )
        estimate = mapper.decode(beliefs)
        right, confidence = estimate.classes[:, 1:-1, 1:-1] == walls, estimate.confidence[:, 1:-1, 1:-1]
        bins = np.array([bin_totals(*map(np.ravel, each)) for each in zip(confidence, right, strict=True)])
        scores = {
            "right": estimate_mean(right.mean(axis=(1, 2)), "walks"),
            "calibration_error": pooled_calibration(bins, "walks"),
        }
        print(json.dumps({name: scores}), flush=True)


def read(folders: list[Path], with_layouts: bool) -> Iterator[dict[str, Any]]:
    for episode in (episode for folder in folders for episode in envmap.read_episodes(folder)):
        layout = episode.layout == 1 if with_layouts else None
        yield {"readings": episode.readings, "poses": episode.poses, "actions": episode.actions, "layout": layout}


def maze(split: Any = "test") -> None:
    options: dict[str, Any] = {"sensor": MemoryMaze.sensor, "size": (15, 15), "force": True}
    trained_on = [CLUMSY_WALKS, TARGET_WALKS, maze_folder(GAMES[0], "train")]
    envmap.write_episodes(OUT / "walks", read(trained_on, with_layouts=False), **options)
    envmap.write_episodes(
        OUT / split, read([maze_folder(GAMES[0], split)], True), classes=("free", "blocked"), **options
    )
    envmap.train(
        data=OUT / "walks", out=OUT / "maze", settings=MAZE_SETTINGS | {"steps": MAZE_STEPS, "repeated": 0}, resume=True
    )
    scores = envmap.evaluate(OUT / "maze", data=OUT / split, split=split)
    print(json.dumps({name: scores[name] for name in ("second_half_accuracy", "calibration_error", "classes")}))


if __name__ == "__main__":
    {"rays": rays, "maze": maze}[sys.argv[1]](*sys.argv[2:])
