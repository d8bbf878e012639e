"""Remake the shipped models and the README's pictures, each with the default recipe and seed 0.

    python3 scripts/run.py python scripts/ship.py [agents] [mappers] [pictures]

Mappers train on the shipped agents' walks, so the order matters. Work in runs/ship is resumed.
"""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import get_args

from envmap import storage
from envmap.config import DEFAULT_ENV, Role
from envmap.training.weights import WEIGHTS
from envmap.workflows.agents import evaluate_agent, train_agent
from envmap.workflows.evaluate import evaluate
from envmap.workflows.parallel import run_jobs
from envmap.workflows.render import demo, render
from envmap.workflows.train import train

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "runs/ship"
MAPPERS = {"crossing-gru": "gru", "crossing": "poem", "crossing-protonet": "protonet"}  # the slowest first
TEST_TASKS = 1000


def publish(name: str, manifest: str, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for file in (manifest, WEIGHTS):
        shutil.copyfile(WORK / name / file, destination / file)


def ship_agent(role: Role) -> None:
    name = f"crossing-{role}"
    train_agent(DEFAULT_ENV, role, WORK / name, device="cpu", resume=True)
    publish(name, "agent.json", ROOT / "agents" / name)
    storage.write_json(ROOT / "agents" / name / "scores.json", evaluate_agent(name))


def ship_mapper(name: str) -> None:
    train(DEFAULT_ENV, WORK / name, learner=MAPPERS[name], device="cpu", resume=True)
    publish(name, "mapper.json", ROOT / "assets/mappers" / name)
    scores = evaluate(name, episodes=TEST_TASKS, against=["occupancy", "bayes"], device="cpu")
    storage.write_json(ROOT / "assets/mappers" / name / "scores.json", scores)


def ship_pictures() -> None:
    demo(ROOT / "assets/map.gif")
    render("crossing", ROOT / "assets/gallery.png")


STAGES = {
    "agents": lambda: run_jobs({role: partial(ship_agent, role) for role in get_args(Role)}),
    "mappers": lambda: run_jobs({name: partial(ship_mapper, name) for name in MAPPERS}),
    "pictures": ship_pictures,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(STAGES):
        sys.exit(f"Unknown stage {min(unknown)}. Use any of: {', '.join(STAGES)}.")
    for stage in sys.argv[1:] or STAGES:
        STAGES[stage]()
