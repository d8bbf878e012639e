"""Every job, in every sort of world. A new sort of world is tested once it is listed in `CASES`."""

import re
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SMALL
from PIL import Image

import envmap
from envmap.agents.registry import choose_agent
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.api.loading import runner_for
from envmap.grid.data.walks import Recorder
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.splits import layouts_at
from envmap.workflows.maps.watch import LiveWalk
from envmap.workflows.maps.worlds import Scene
from envmap.worlds.gym import GymAdapter
from envmap.worlds.registry import resolve_world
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
    walks_twice: bool = True

    @property
    def world(self):
        return {"env": self.env, "env_args": self.env_args}


CASES = {
    "minigrid": Case(SMALL, "occupancy", "9ccd900dbe83ea89", "ttTtttTtTvtt"),
    "building": Case(
        "offices",
        "nearest",
        "c3ba70783f29a711",
        "TTvtttttttTT",
        {"cell": 1.0},
        {"sensor": "range", "sensor_args": {"cell": 1.0}},
        walks_twice=False,
    ),
    "window": Case("examples.forest:Forest", "nearest", "db97225100b6ce98", "TtttTttvtttt"),
    "camera": Case("examples.ray_maze:RayMaze", "constant", "d1fe351d88faef68", "ttvtttTTtTtt"),
    ARRAYS: Case(ARRAYS, "nearest", "db97225100b6ce98", "TtttTttvtttt", walks_twice=False),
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


@pytest.fixture(scope="module")
def world(case):
    return resolve_world(case.env, case.env_args)


@pytest.fixture
def live(case, world):
    if not world.can_be_walked:
        pytest.skip("recorded episodes have no env")
    return world


def test_a_layout_keeps_its_id_and_its_split(case, world):
    """These are the release's. If one changes, stored mappers are tested on layouts that they trained on."""
    layouts = layouts_at(world, range(12))
    assert layouts[0].id == case.first_id
    assert "".join({"train": "t", "valid": "v", "test": "T"}[layout.split] for layout in layouts) == case.splits


@pytest.mark.slow
def test_a_mapper_is_scored_beside_the_worlds_baseline(case, run):
    result = envmap.evaluate(run, episodes=2, against=case.baseline, **case.world)
    baseline = result["against"][case.baseline]
    lead = result["cell_accuracy"]["mean"] - baseline["cell_accuracy"]["mean"]
    assert baseline["difference"]["cell_accuracy"]["mean"] == pytest.approx(lead)
    assert baseline["cell_accuracy"]["mean"] > 0.5
    assert result["recognition"]["n"] == 2 * case.walks_twice


@pytest.mark.slow
def test_a_film_has_a_frame_for_each_reading(case, run, tmp_path):
    result = envmap.render(run, tmp_path / "film.gif", steps=3, **case.world)
    assert Image.open(result["out"]).n_frames == result["steps"] + 1 == 4


@pytest.mark.slow
def test_learners_are_compared(case, tmp_path, short_films):
    options = {"learners": "protonet", "seeds": 1, "steps": 1, "episodes": 2, "settings": QUICK | {"longest_walk": 8}}
    result = envmap.compare(out=tmp_path, **options, **case.world, **case.sensor)
    assert {"protonet", case.baseline} <= set(result["learners"])
    assert case.baseline in Path(result["report"]).read_text()


def test_the_legend_names_every_cell_and_agents_stand_on_passable_ones(world):
    legend = world.legend
    walks = choose_agent(None, world, "optimal").walk(world, layouts_at(world, range(3)), rng_for(0), 12)
    stood_on = np.concatenate([to_kinds(walk.layout.grid)[*walk.poses[:, :2].T] for walk in walks])
    kinds = to_kinds(walks[0].layout.grid)
    assert legend.to_classes(kinds).max() < len(legend.names) == len(legend.colours)
    assert legend.find_passable(stood_on)[stood_on].all()
    assert not legend.find_passable(stood_on)[world.palette].all()
    assert legend.draw(kinds, 3).shape == (3 * kinds.shape[1], 3 * kinds.shape[0], 3)


def test_a_batch_takes_a_walk_again_step_by_step(world):
    walks = choose_agent(None, world, "optimal").walk(world, layouts_at(world, [0, 1]), rng_for(0), 6)
    batch = world.start_batch([walk.layout for walk in walks])
    recorder = Recorder(batch)
    for actions in zip(*(walk.actions for walk in walks), strict=True):
        assert all(map(batch.action_space.contains, actions))
        recorder.step(np.array(actions, np.int64))
    for again, walk in zip(recorder.walks(), walks, strict=True):
        for name in ("views", "readings", "sensor_poses", "rewards", "changes"):
            assert np.array_equal(getattr(again, name), getattr(walk, name)), name
    steps = batch.steps.copy()
    batch.reset(np.array([0]), np.array([1]))
    assert batch.steps.tolist() == [0, steps[1]]
    assert np.array_equal(batch.poses[0], walks[1].sensor_poses[0])


@pytest.mark.slow
def test_collected_episodes_are_those_of_the_env_itself(case, live, tmp_path):
    envmap.collect(out=tmp_path, episodes=2, steps=5, **case.world)
    for episode in envmap.read_episodes(tmp_path):
        env = live.world.make_env() if live.described else live.make()
        shown = [env.reset(seed=episode.seed)[0], *(env.step(action)[0] for action in episode.actions)]
        assert np.array_equal(episode.readings, [each["image"] if isinstance(each, dict) else each for each in shown])


def test_the_wrapper_maps_as_the_mapper_does(live, run):
    mapper = envmap.load(run)
    described = live.world if live.described else None
    env = envmap.MapWrapper(described.make_env() if described else live.make(), mapper, world=described)
    obs, info = env.reset(seed=1)
    belief = mapper.prior(info["map"].seen.shape)
    for action in (1, 2, 0):
        reading = obs if described else mapper.sensor.read(env)
        belief = mapper.update(belief, reading, described.pose(env.env) if described else envmap.pose_of(env))
        assert info["map"] == mapper.decode(belief)
        obs, *_, info = env.step(action)


@pytest.mark.slow
def test_the_window_shows_a_walk_as_it_is_taken(case, run):
    scene = Scene.choose(runner_for(run, "cpu"), case.env, case.env_args)
    window = LiveWalk(scene, scene.agent(None, None, False), "", seed=0)
    first = window.frame()
    for _ in range(3):
        window.step()
    assert (window.status, len(window.moment.trail)) == ("step 3", 4)
    assert window.frame().tobytes() != first.tobytes()


class Counting:
    """A policy of the user's, which remembers how many steps it has taken."""

    steps = 0

    def __call__(self, obs):
        self.steps += 1
        return self.steps % 2

    def features(self):
        return [self.steps, 1]


@pytest.mark.slow
def test_the_users_policy_is_scored(case, live):
    result = envmap.evaluate_agent(Counting, episodes=2, **case.world)
    assert result["success"]["mean"] == result["return"]["mean"] == 0
    assert 0 < result["coverage"]["mean"] < 0.5


@pytest.mark.slow
def test_frontier_walks_the_users_own_env(case, live):
    env = live.world.make_env() if live.described else live.make()
    agent = envmap.load_agent("frontier", env, world=live.world if live.described else None)
    obs, _ = env.reset(seed=0)
    places = set()
    for _ in range(30):
        obs = env.step(agent(obs))[0]
        places.add(tuple(np.floor(live.world.pose(env) if live.described else envmap.pose_of(env))[:2]))
    assert len(places) > 2


@pytest.mark.slow
def test_the_users_policy_is_probed(case, live, run, tmp_path):
    result = envmap.probe(Counting, episodes=4, steps=3, probe_steps=1, out=tmp_path, **case.world)
    assert (result["features"], result["episodes"]["train"]) == (2, 4)


@pytest.mark.slow
def test_explorers_are_compared(case, run, tmp_path):
    result = envmap.explore(run, episodes=2, steps=3, out=tmp_path, **case.world)
    assert result["agents"][result["baseline"]]["steps_walked"]["mean"] == 3
    assert Image.open(result["gif"]).n_frames == 4


@pytest.mark.slow
def test_a_settler_draws_whole_maps(case, tmp_path):
    if case.sensor:
        pytest.skip("a building's floors are sampled without one")
    result = envmap.train(out=tmp_path, steps=1, settler_steps=1, settings=QUICK, **case.world, **case.sensor)
    assert result["settler"]["likeliest_exact"]["n"] == 1
    mapper = envmap.load(tmp_path)
    first, second = mapper.sample(mapper.prior(mapper.size or (6, 5)), 2)
    assert not np.array_equal(first, second)


def train_and_score_an_agent(case, run, out):
    needs = {"mapper": run} if resolve_world(case.env).agents_need_mapper else {}
    settings = {"envs": 2, "rollout_steps": 8, "batch_size": 16}
    envmap.train_agent(out=out, steps=16, settings=settings, **case.world, **needs)
    envmap.evaluate_agent(out, episodes=1, **case.world)


def collect_and_wrap(case, run, out):
    envmap.collect(out=out, episodes=1, steps=2, **case.world)
    world = resolve_world(case.env)
    described = world.world if world.described else None
    env = envmap.MapWrapper(described.make_env() if described else world.make(), envmap.load(run), world=described)
    env.reset(seed=0)
    assert env.render().ndim == 3


def grow_a_map(case, run, out):
    mapper = envmap.load(run)
    require(mapper.decode(mapper.prior()).origin != (0, 0), "It has a frame.")


def score_recognition(case, run, out):
    require(envmap.evaluate(run, episodes=2, **case.world)["recognition"]["n"], "It has no second walk.")


JOBS_IN_THE_MANUAL = {
    "`train`, `eval`, `compare`, `render`, `watch`": lambda case, run, out: envmap.render(
        run, out / "a.gif", steps=1, **case.world
    ),
    "recognition scores": score_recognition,
    "`collect`, `MapWrapper`": collect_and_wrap,
    "`agent train`, `agent eval`": train_and_score_an_agent,
    "`--pose tracked`": lambda case, run, out: envmap.render(run, out / "a.gif", steps=1, pose="tracked", **case.world),
    "a map with no frame": grow_a_map,
    "`MapMemory.from_mapper`": lambda case, run, out: envmap.MapMemory.from_mapper(envmap.load(run), (8, 8)),
}


@pytest.mark.slow
def test_the_manuals_table_says_what_works(case, run, tmp_path, monkeypatch):
    columns = [CASES[name] for name in ("minigrid", "window", "camera", ARRAYS)]
    if case not in columns:
        pytest.skip("buildings have a page of their own")
    monkeypatch.setattr(GymAdapter, "validated_episodes", 1)
    rows = re.findall(r"^\| (.+?) \| ((?:(?:yes|no) \| ?)+)$", (ROOT / "docs/mapping.md").read_text(), re.MULTILINE)
    assert [name for name, _ in rows] == list(JOBS_IN_THE_MANUAL)
    for number, (name, answers) in enumerate(rows):
        works = re.findall("yes|no", answers)[columns.index(case)] == "yes"
        with nullcontext() if works else pytest.raises(envmap.EnvmapError):
            JOBS_IN_THE_MANUAL[name](case, run, tmp_path / str(number))
