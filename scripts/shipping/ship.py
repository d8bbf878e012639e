"""Remake the shipped models and the docs' pictures.

    python3 scripts/run.py python scripts/shipping/ship.py [STAGE...] [MAPPER...]

The stages are agents, expert, mappers, settlers, scores, settler-scores, explorer and pictures.
Mappers train on the agents' walks, and the explorer on a mapper, so the order matters.
Work in runs/ship is resumed.
"""

import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

from envmap import storage
from envmap.bundled import shipped
from envmap.config import (
    BUILDINGS_MAPPER,
    DEFAULT_ENV,
    DEFAULT_SENSOR,
    EXPERT,
    GENERAL_MAPPER,
    OBSTRUCTED_MAZE,
    ROBOTS_MAPPER,
    TYPICAL_SEED,
    Role,
)
from envmap.grid.mapping.loading import open_network, save_mapper
from envmap.imports import import_object
from envmap.learners.pooling import PoolingLearner
from envmap.training.runs import MAPPER_COPY, SETTLER, is_finished
from envmap.training.weights import WEIGHTS, fingerprint
from envmap.workflows.common.parallel import run_jobs
from envmap.workflows.common.settings import Choices
from envmap.workflows.common.training import RunOptions, train_run
from envmap.workflows.maps.agents import evaluate_agent, train_agent
from envmap.workflows.maps.evaluate import evaluate
from envmap.workflows.maps.explore import FILES, explore
from envmap.workflows.maps.render import demo, render
from envmap.workflows.maps.train import train
from envmap.workflows.maps.training import MAPPER_SETTINGS, plan_training


def example_ids(module: str, group: str = "IDS") -> list[str]:
    ids: Any = import_object(f"examples.{module}:{group}")
    return [f"examples.{module}:{name}" for name in ids]


ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "runs/ship"
MAPPER_FOLDER = ROOT / "assets/mappers"
MAPPER_STAGES = ("mappers", "settlers", "scores", "settler-scores")
FOUR_ROOMS = "MiniGrid-FourRooms-v0"
DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"
MULTI_ROOM = "MiniGrid-MultiRoom-N4-S5-v1"
MIX = [
    DEFAULT_ENV,
    "examples.clutter:Clutter-v0",  # for every kind of cell
    FOUR_ROOMS,
    DOOR_KEY,
    MULTI_ROOM,
    "MiniGrid-SimpleCrossingS9N3-v0",
    "MiniGrid-LavaCrossingS9N2-v0",
    "MiniGrid-LavaCrossingS11N5-v0",
    "MiniGrid-DoorKey-16x16-v0",
    "MiniGrid-KeyCorridorS3R3-v0",
    "MiniGrid-KeyCorridorS5R3-v0",
    "MiniGrid-Dynamic-Obstacles-8x8-v0",
    "BabyAI-GoToLocal-v0",
    "BabyAI-PutNextS7N4-v0",
    "BabyAI-UnlockToUnlock-v0",
    *example_ids("assorted"),
]
GENERAL_SETTINGS = {
    "steps": 11_200,
    "local_channels": 8,
    "conv_width": 32,
    "edge_terms": True,
    "map_weight": 5,
    "swapped": 0.25,
    "longest_support": 200,
    "tightest_limit": 12,
    "longest_walk": 200,
    "stock_episodes_per_round": 48,
    "validations": 0,
}
# Where overlap is evidence, as in Crossing, the local precisions need more steps than an even share gives.
# And since they depend on a cell's place, the decoder must meet every kind of cell in every place.
GENERAL_SEQUEL = {
    "env": [*MIX, *example_ids("assorted", "JUMBLES")],
    "steps": 3300,
    "first_world_turns": 16,
    "learning_rate": 1.5e-3,
    "seed": 1,
}
# Worlds that are not rooms.
GENERAL_HABITS = {
    "env": [*MIX, *example_ids("assorted", "JUMBLES"), *example_ids("strange")],
    "habits": True,
    "steps": 24_000,
    "first_world_turns": 10,
    "learning_rate": 2e-3,
    "map_weight": 10,
    "seed": 2,
}


ROBOTS_SETTINGS = {
    "bfloat16": False,
    "scan_faults": 0.4,
    "longest_support": 48,
    "validations": 0,
    "validation_tasks": 2,
}


class Recipe(NamedTuple):
    """What differs from the defaults of `train` and of `eval`."""

    training: dict[str, Any]
    scoring: dict[str, Any]
    then: tuple[dict[str, Any], ...] = ()  # the settings of further runs, each of which starts from the last


BESIDE_BAYES = {"episodes": 1000, "against": ["occupancy", "bayes"]}
QUARTER_WALK = {"walked": 0.25, "against": ["occupancy"]}
MAPPERS = {  # the slowest first
    BUILDINGS_MAPPER: Recipe(
        {"env": "offices", "sensor": "range", "steps": 8000, "settings": {"bfloat16": True, "validations": 0}},
        {"episodes": 100, "against": ["nearest"]},
    ),
    ROBOTS_MAPPER: Recipe(  # after `buildings` has been shipped
        {"env": "mixed-floors", "start_from": BUILDINGS_MAPPER, "support": "survey-any", "query": "survey-any"}
        | {"steps": 6000, "learning_rate": 1.2e-3, "settings": ROBOTS_SETTINGS},
        {"episodes": 100, "against": ["nearest"]},
    ),
    "crossing-camera": Recipe({"sensor": "camera"}, {"episodes": 500}),
    "crossing-gru": Recipe({"learner": "gru"}, BESIDE_BAYES),
    GENERAL_MAPPER: Recipe(
        {"env": MIX, "settings": GENERAL_SETTINGS}, {"against": ["occupancy"]}, (GENERAL_SEQUEL, GENERAL_HABITS)
    ),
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
SETTLERS: dict[str, tuple[int, str | None]] = {  # its steps, and the mapper whose settler it starts from
    "crossing": (4500, None),
    "crossing-protonet": (200, "crossing"),
    "crossing-gru": (200, "crossing"),
    "crossing-pixels": (200, "crossing"),
    "crossing-noisy": (400, "crossing"),
    "crossing-camera": (400, "crossing"),
    "four-rooms": (500, None),
    "door-key": (500, None),
    "multi-room": (1200, None),
    GENERAL_MAPPER: (840, None),
}
WITH_LONE_THINGS = ("four-rooms", "door-key", "multi-room", GENERAL_MAPPER)
MENDED = ("multi-room", GENERAL_MAPPER)  # on their own, these settlers mostly leave no way to the goal
EXPERT_STEPS = 5_000_000
EXPERT_WORLDS = [  # of MiniGrid. The largest size of each family is left out, to be tested on
    "DoorKey-8x8-v0",
    "DoorKey-6x6-v0",
    "MultiRoom-N4-S5-v1",
    "FourRooms-v0",
    "SimpleCrossingS9N2-v0",
    "LavaCrossingS9N2-v0",
    "Unlock-v0",
    "UnlockPickup-v0",
    "BlockedUnlockPickup-v0",
    "KeyCorridorS3R3-v0",
    "KeyCorridorS4R3-v0",
    "KeyCorridorS5R3-v0",
    "ObstructedMaze-1Dlhb-v0",
    "ObstructedMaze-2Dlhb-v1",
    "ObstructedMaze-1Q-v1",
    "ObstructedMaze-2Q-v1",
]


def publish(name: str, manifest: str, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for file in (manifest, WEIGHTS):
        shutil.copyfile(WORK / name / file, destination / file)


def ship_agent(role: Role) -> None:
    name = f"crossing-{role}"
    train_agent(DEFAULT_ENV, WORK / name, role=role, input="memory", device="cpu", resume=True)
    publish(name, "agent.json", ROOT / "agents" / name)
    storage.write_json(ROOT / "agents" / name / "scores.json", evaluate_agent(name))


def ship_expert() -> None:
    envs: list[Any] = [f"MiniGrid-{name}" for name in EXPERT_WORLDS]
    train_agent(envs, WORK / EXPERT, steps=EXPERT_STEPS, settings={"layouts": 8192}, device="cpu", resume=True)
    publish(EXPERT, "agent.json", ROOT / "agents" / EXPERT)


def ship_mapper(name: str) -> None:
    """Beliefs that were saved with the mapper that it replaces must still open, so its fingerprint is kept."""
    training, _, then = MAPPERS[name]
    run = partial(train, device="cpu", resume=True, settler_steps=0)
    folders = [WORK.relative_to(ROOT) / each for each in (*(f"{name}-{n + 1}" for n in range(len(then))), name)]
    runs = [training] + [
        training | {"start_from": earlier, "settings": training["settings"] | settings}
        for earlier, settings in zip(folders, then, strict=False)
    ]
    with chdir(ROOT):  # the manifest names the run that it starts from
        done = max((n + 1 for n, folder in enumerate(folders) if is_finished(folder, "mapper")), default=0)
        for folder, options in zip(folders[done:], runs[done:], strict=True):
            run(out=folder, **options)
    new = open_network(WORK / name, "cpu")
    old = open_network(name, "cpu") if name in shipped("mapper") else new
    replaces = sorted({fingerprint(old), *old.manifest.replaces} - {fingerprint(new)})
    if replaces and not (new.manifest.config.sensor == DEFAULT_SENSOR and isinstance(new.learner, PoolingLearner)):
        sys.exit(f"The beliefs that users saved with {name} cannot be redrawn. Ship {WORK / name} under a new name.")
    publish(name, "mapper.json", MAPPER_FOLDER / name)
    storage.write_record(MAPPER_FOLDER / name / "mapper.json", "mapper", replace(new.manifest, replaces=replaces))


def ship_settler(name: str) -> None:
    """As `train` would after the shipped mapper, but perhaps starting from another mapper's settler."""
    steps, start = SETTLERS[name]
    folder = WORK / "settlers" / name
    save_mapper(open_network(name, "cpu"), folder)
    options = MAPPER_SETTINGS.among(MAPPERS[name].training) | {"settler_steps": steps}
    job = plan_training(Choices.gather(MAPPER_SETTINGS, [], options, MAPPERS[name].training.get("settings")))
    job = replace(job, earlier=open_network(start, "cpu") if start else None)
    settler, out = job.sequel(folder) or sys.exit(f"{name} has no settler.")
    config = replace(settler.plan.config, census=name in WITH_LONE_THINGS, reachable_goal=name in MENDED)
    train_run(
        replace(settler, plan=replace(settler.plan, config=config)), RunOptions.from_arguments(out, "cpu", True, False)
    )
    publish(f"settlers/{name}/{SETTLER}", "settler.json", MAPPER_FOLDER / name / SETTLER)


def ship_scores(name: str) -> None:
    scores = evaluate(name, device="cpu", whole_maps=False, **MAPPERS[name].scoring)
    storage.write_json(MAPPER_FOLDER / name / "scores.json", scores)


def ship_settler_scores(name: str) -> None:
    """On fewer tasks, since whole maps take far longer."""
    scoring: dict[str, Any] = MAPPERS[name].scoring | {"episodes": 200 if name == "crossing" else 50}
    storage.write_json(MAPPER_FOLDER / name / SETTLER / "scores.json", evaluate(name, device="cpu", **scoring))


def ship_explorer() -> None:
    """The one world where PPO with the information bonus beat the explorer that it had, on validation layouts."""
    name = "four-rooms-information"
    train_agent(
        FOUR_ROOMS, WORK / name, role="explorer", device="cpu", resume=True, input="belief", bonus="information"
    )
    publish(name, "agent.json", ROOT / "agents" / name)
    publish(f"{name}/{MAPPER_COPY}", "mapper.json", ROOT / "agents" / name / MAPPER_COPY)
    result = explore("four-rooms", out=WORK / "explore", agents=["frontier", name])
    storage.write_json(ROOT / "agents" / name / "scores.json", {k: v for k, v in result.items() if k not in FILES})


def ship_pictures() -> None:
    demo(ROOT / "assets/map.gif")
    render("crossing", ROOT / "assets/samples.svg", samples=2, show="0,5,11,last", seed=TYPICAL_SEED)
    demo(ROOT / "assets/door.gif", DOOR_KEY)
    demo(ROOT / "assets/expert.gif", OBSTRUCTED_MAZE)
    render("crossing-camera", ROOT / "assets/camera.gif")
    render("crossing-noisy", ROOT / "assets/tracking.gif", pose="tracked", slip=0.2)
    render("crossing", ROOT / "assets/gallery.png")
    render(BUILDINGS_MAPPER, ROOT / "assets/building.gif", agent="information-gain", steps=120, show="0-last:3", seed=6)
    result = explore("four-rooms", out=WORK / "explore", until_errors=0.5)
    shutil.copyfile(result["gif"], ROOT / "assets/explore.gif")


def for_mappers(work: Callable[[str], None], names: Iterable[str]) -> None:
    run_jobs({name: partial(work, name) for name in names})


def ship_settlers(names: list[str]) -> None:
    """Those that start from another come second."""
    for starts_afresh in (True, False):
        for_mappers(
            ship_settler, [name for name in names if name in SETTLERS and (SETTLERS[name][1] is None) == starts_afresh]
        )


STAGES: dict[str, Callable[[list[str]], object]] = {
    "agents": lambda names: run_jobs({role: partial(ship_agent, role) for role in get_args(Role)}),
    "expert": lambda names: ship_expert(),
    "mappers": partial(for_mappers, ship_mapper),
    "settlers": ship_settlers,
    "scores": partial(for_mappers, ship_scores),
    "settler-scores": lambda names: for_mappers(ship_settler_scores, [name for name in names if name in SETTLERS]),
    "explorer": lambda names: ship_explorer(),
    "pictures": lambda names: ship_pictures(),
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - {*STAGES, *MAPPERS}:
        sys.exit(f"Unknown stage or mapper {min(unknown)}. Use any of: {', '.join([*STAGES, *MAPPERS])}.")
    chosen = [name for name in MAPPERS if name in sys.argv]
    for stage in [stage for stage in STAGES if stage in sys.argv] or (MAPPER_STAGES if chosen else STAGES):
        STAGES[stage](chosen or list(MAPPERS))
