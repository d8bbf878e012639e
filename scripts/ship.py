"""Remake the shipped models and the docs' pictures, each with seed 0.

    python3 scripts/run.py python scripts/ship.py [agents] [mappers | MAPPER...] [explorer] [pictures]

Mappers train on the agents' walks, and the explorer on a mapper, so the order matters.
Work in runs/ship is resumed.
"""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

from envmap import storage
from envmap.config import DEFAULT_ENV, GENERAL_MAPPER, Role
from envmap.training.runs import OWN_MAPPER
from envmap.training.weights import WEIGHTS
from envmap.workflows.common.parallel import run_jobs
from envmap.workflows.maps.agents import evaluate_agent, train_agent
from envmap.workflows.maps.evaluate import evaluate
from envmap.workflows.maps.explore import FILES, explore
from envmap.workflows.maps.render import demo, render
from envmap.workflows.maps.train import train

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "runs/ship"
FOUR_ROOMS = "MiniGrid-FourRooms-v0"
DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"
MULTI_ROOM = "MiniGrid-MultiRoom-N4-S5-v1"
MIX = [
    DEFAULT_ENV,
    "examples.clutter:Clutter-v0",  # for every kind of cell
    "MiniGrid-LavaCrossingS9N2-v0",
    FOUR_ROOMS,
    DOOR_KEY,
    MULTI_ROOM,
    "MiniGrid-KeyCorridorS3R3-v0",
    "MiniGrid-Dynamic-Obstacles-8x8-v0",
]


class Recipe(NamedTuple):
    """What differs from the defaults of `train` and of `eval`."""

    training: dict[str, Any]
    scoring: dict[str, Any]


BESIDE_BAYES = {"episodes": 1000, "against": ["occupancy", "bayes"]}
QUARTER_WALK = {"walked": 0.25, "against": ["occupancy"]}
MAPPERS = {  # the slowest first
    "crossing-camera": Recipe({"sensor": "camera"}, {"episodes": 500}),
    "crossing-gru": Recipe({"learner": "gru"}, BESIDE_BAYES),
    GENERAL_MAPPER: Recipe({"env": MIX}, {"against": ["occupancy"]}),
    "crossing-noisy": Recipe(
        {"sensor": "noisy", "settings": {"queries_per_way": 5, "validations": 0, "validation_tasks": 1}},
        {"episodes": 500, "against": ["log-odds", "bayes"]},
    ),
    "crossing-pixels": Recipe({"sensor": "pixels"}, {"episodes": 500}),
    "four-rooms": Recipe({"env": FOUR_ROOMS, "census": True}, QUARTER_WALK),
    "crossing": Recipe({}, BESIDE_BAYES),
    "crossing-protonet": Recipe({"learner": "protonet"}, BESIDE_BAYES),
    "multi-room": Recipe({"env": MULTI_ROOM, "steps": 3000}, QUARTER_WALK),
    "door-key": Recipe({"env": DOOR_KEY}, QUARTER_WALK),
}


def publish(name: str, manifest: str, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for file in (manifest, WEIGHTS):
        shutil.copyfile(WORK / name / file, destination / file)


def ship_agent(role: Role) -> None:
    name = f"crossing-{role}"
    train_agent(DEFAULT_ENV, WORK / name, role=role, device="cpu", resume=True)
    publish(name, "agent.json", ROOT / "agents" / name)
    storage.write_json(ROOT / "agents" / name / "scores.json", evaluate_agent(name))


def ship_mapper(name: str) -> None:
    train(out=WORK / name, device="cpu", resume=True, **MAPPERS[name].training)
    publish(name, "mapper.json", ROOT / "assets/mappers" / name)
    scores = evaluate(name, device="cpu", **MAPPERS[name].scoring)
    storage.write_json(ROOT / "assets/mappers" / name / "scores.json", scores)


def ship_explorer() -> None:
    """The one world where PPO with the information bonus beat the explorer that it had, on validation layouts."""
    name = "four-rooms-information"
    train_agent(
        FOUR_ROOMS, WORK / name, role="explorer", device="cpu", resume=True, input="belief", bonus="information"
    )
    publish(name, "agent.json", ROOT / "agents" / name)
    publish(f"{name}/{OWN_MAPPER}", "mapper.json", ROOT / "agents" / name / OWN_MAPPER)
    result = explore("four-rooms", out=WORK / "explore", agents=["frontier", name])
    storage.write_json(ROOT / "agents" / name / "scores.json", {k: v for k, v in result.items() if k not in FILES})


def ship_pictures() -> None:
    demo(ROOT / "assets/map.gif")
    demo(ROOT / "assets/door.gif", DOOR_KEY)
    render("crossing-camera", ROOT / "assets/camera.gif")
    render("crossing", ROOT / "assets/gallery.png")
    result = explore("four-rooms", out=WORK / "explore", until_errors=0.5)
    shutil.copyfile(result["gif"], ROOT / "assets/explore.gif")


STAGES = {
    "agents": lambda: run_jobs({role: partial(ship_agent, role) for role in get_args(Role)}),
    "mappers": lambda: run_jobs({name: partial(ship_mapper, name) for name in MAPPERS}),
    "explorer": ship_explorer,
    "pictures": ship_pictures,
}
CHOICES = STAGES | {name: partial(ship_mapper, name) for name in MAPPERS}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CHOICES):
        sys.exit(f"Unknown stage {min(unknown)}. Use any of: {', '.join(CHOICES)}.")
    for stage in sys.argv[1:] or STAGES:
        CHOICES[stage]()
