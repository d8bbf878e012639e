"""Every job, in every sort of world. A new sort of world is tested once it is listed in `CASES`."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL
from PIL import Image

import envmap
from envmap.grid.own.choice import choose_any_world
from envmap.grid.world.splits import layouts_at
from examples.forest import Forest

QUICK = {"validations": 0, "validation_tasks": 1, "episodes_per_round": 4, "stock_episodes_per_round": 4, "ways": 2}
ARRAYS = "arrays"


@dataclass
class Case:
    env: str
    baseline: str
    first_id: str
    splits: str  # of the first twelve seeds: t is train, v valid and T test
    env_args: dict = field(default_factory=dict)
    sensor: dict = field(default_factory=dict)

    @property
    def world(self):
        return {"env": self.env, "env_args": self.env_args}


CASES = {
    "minigrid": Case(SMALL, "occupancy", "9ccd900dbe83ea89", "ttTtttTtTvtt"),
    "building": Case(
        "offices", "nearest", "c3ba70783f29a711", "TTvtttttttTT", {"cell": 1.0}, {"sensor": "range", "sensor_args": {"cell": 1.0}}
    ),
    "window": Case("examples.forest:Forest", "nearest", "db97225100b6ce98", "TtttTttvtttt"),
    "camera": Case("examples.ray_maze:RayMaze", "constant", "d1fe351d88faef68", "ttvtttTTtTtt"),
    ARRAYS: Case(ARRAYS, "nearest", "db97225100b6ce98", "TtttTttvtttt"),
}


def record_forest(seed):
    env = Forest().make_env()
    actions = np.random.default_rng(seed).integers(4, size=12)
    rows = [(env.reset(seed=seed)[0], env.position), *((env.step(action)[0], env.position) for action in actions)]
    readings, poses = zip(*rows, strict=True)
    return {"readings": readings, "poses": poses, "layout": env.terrain, "actions": actions}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    chosen = CASES[request.param]
    if request.param == ARRAYS:
        chosen.env = str(tmp_path_factory.mktemp(ARRAYS))
        envmap.write_episodes(chosen.env, map(record_forest, range(12)), classes=Forest.classes, sensor=Forest.sensor)
    return chosen


@pytest.fixture(scope="module")
def run(case, tmp_path_factory):
    out = tmp_path_factory.mktemp("mapper")
    envmap.train(out=out, steps=2, settings=QUICK, **case.world, **case.sensor)
    return out


def test_a_layout_keeps_its_id_and_its_split(case):
    """These are the release's. If one changes, stored mappers are tested on layouts that they trained on."""
    layouts = layouts_at(choose_any_world(case.env, case.env_args), range(12))
    assert layouts[0].id == case.first_id
    assert "".join({"train": "t", "valid": "v", "test": "T"}[layout.split] for layout in layouts) == case.splits


def test_a_mapper_is_scored_beside_the_worlds_baseline(case, run):
    result = envmap.evaluate(run, episodes=2, against=case.baseline, **case.world)
    baseline = result["against"][case.baseline]
    lead = result["cell_accuracy"]["mean"] - baseline["cell_accuracy"]["mean"]
    assert baseline["difference"]["cell_accuracy"]["mean"] == pytest.approx(lead)
    assert baseline["cell_accuracy"]["mean"] > 0.5


def test_a_film_has_a_frame_for_each_reading(case, run, tmp_path):
    result = envmap.render(run, tmp_path / "film.gif", steps=3, **case.world)
    assert Image.open(result["out"]).n_frames == result["steps"] + 1 == 4


@pytest.mark.slow
def test_learners_are_compared(case, tmp_path):
    options = {"learners": "protonet", "seeds": 1, "steps": 1, "episodes": 2, "settings": QUICK | {"longest_walk": 8}}
    result = envmap.compare(out=tmp_path, **options, **case.world, **case.sensor)
    assert {"protonet", case.baseline} <= set(result["learners"])
    assert case.baseline in Path(result["report"]).read_text()
