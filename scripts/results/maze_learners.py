"""POEM, ProtoNet and the GRU on Memory Maze's pictures, with true poses, over three seeds.

    python3 scripts/run.py python -m scripts.results.maze_learners

All have the shipped mapper's data and recipe, for fewer steps. `ship_worlds.py memory-maze episodes` must have run.
"""

import json
from pathlib import Path

import numpy as np

import envmap
from envmap import storage
from envmap.reports.metrics import estimate_mean
from scripts.shipping.ship_worlds import MAZE_SETTINGS, MAZES, list_maze_worlds, maze_folder

OUT = Path("runs/results/maze-learners")
LEARNERS = ("poem", "protonet", "gru")
SEEDS = range(3)
STEPS = 500
METRICS = ("second_half_accuracy", "calibration_error")


def train_and_score(learner: str, seed: int) -> dict[str, float]:
    """On the 15x15 test walks."""
    run = OUT / f"{learner}-{seed}"
    if not (run / "scores.json").exists():
        settings = MAZE_SETTINGS | {"steps": STEPS, "validation_tasks": 1, "stock_episodes_per_round": 48}
        envmap.train(list_maze_worlds(), run, learner=learner, seed=seed, settings=settings, device="cpu", resume=True)
        result = envmap.evaluate(run, data=maze_folder(MAZES[0], "test"), device="cpu")
        storage.write_json(run / "scores.json", {name: result[name]["mean"] for name in METRICS})
    return json.loads((run / "scores.json").read_text())


if __name__ == "__main__":
    scores = {learner: [train_and_score(learner, seed) for seed in SEEDS] for learner in LEARNERS}
    walls = {learner: np.array([run[METRICS[0]] for run in runs]) for learner, runs in scores.items()}
    for learner, runs in scores.items():
        means = {name: estimate_mean([run[name] for run in runs], "seeds") for name in METRICS}
        print(
            json.dumps(
                {"learner": learner, "behind_poem": estimate_mean(walls["poem"] - walls[learner], "seeds")} | means
            )
        )
