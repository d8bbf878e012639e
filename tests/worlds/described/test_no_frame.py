"""A map with no given frame, and a map from pictures with no layouts."""

import numpy as np
import pytest
from helpers import assert_same, believe

import envmap
from envmap.core.seeding import rng_for
from envmap.grid.data.trodden import BLOCKED, FREE, find_trodden
from envmap.grid.data.walks import WalkPair
from envmap.grid.localisation.free_poses import is_at
from envmap.grid.tasks.unframing import unframe
from envmap.grid.world.cells import FIRST_CLASS, to_kinds
from envmap.grid.world.splits import layouts_at
from envmap.worlds.registry import resolve_world
from envmap.worlds.scripted import WORLD_AGENTS
from examples.forest import Forest
from examples.ray_maze import BlindRayMaze, RayMaze, cast_rays

QUICK = {"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 4, "ways": 2}
FAR = np.array([-40, 700])


class Astray(Forest):
    """Its poses are counted from elsewhere, and nobody knows its size."""

    steps = 30

    def pose(self, env):
        return env.position + FAR

    def layout(self, env):
        return None


@pytest.fixture(scope="module")
def mapper(tmp_path_factory):
    out = tmp_path_factory.mktemp("astray")
    envmap.train(Astray(), out, steps=2, settings=QUICK)
    return envmap.load(out)


def walk(actions, seed=3):
    env = Forest().make_env()
    rows = [(env.reset(seed=seed)[0], env.position), *((env.step(action)[0], env.position) for action in actions)]
    readings, poses = map(np.array, zip(*rows, strict=True))
    return readings, poses + FAR, env.terrain


def assert_true(estimate, terrain):
    cells = np.argwhere(estimate.seen)
    assert len(cells) > 30
    assert np.array_equal(estimate.classes[*cells.T], terrain[*(cells + estimate.origin - FAR).T])


@pytest.mark.slow
def test_a_map_grows_every_way_and_is_saved_with_its_origin(mapper, tmp_path):
    readings, poses, terrain = walk([2] * 5 + [3] * 5 + [0] * 9 + [1] * 9)
    belief = believe(mapper, readings, poses)
    estimate = mapper.decode(belief)
    assert_true(estimate, terrain)
    assert max(estimate.seen.shape) < 24
    belief.save(tmp_path / "belief.safetensors")
    assert mapper.load_belief(tmp_path / "belief.safetensors") == belief
    moved = believe(mapper, readings, poses + 1)
    assert moved != belief and mapper.decode(moved) != estimate
    assert np.array_equal(mapper.decode(moved).entropy, estimate.entropy)
    assert mapper.decode(mapper.prior((5, 4))).origin == (0, 0)
    assert np.isfinite(mapper.score(belief, readings[:2], poses[:2] + 30)).all()
    with pytest.raises(envmap.EnvmapError, match="1,024 a side is the limit"):
        mapper.update(belief, readings[0], (0, -700))


def test_beliefs_of_other_extents_merge_to_that_of_both_walks(mapper):
    (*west, terrain), (*east, _) = walk([2] * 6 + [3] * 4), walk([0] * 6 + [1] * 4)
    merged = mapper.merge(believe(mapper, *west), mapper.merge(mapper.prior(), believe(mapper, *east)))
    estimates = [mapper.decode(each) for each in (merged, believe(mapper, *east, belief=believe(mapper, *west)))]
    assert_true(estimates[0], terrain)
    ours, theirs = (np.argwhere(each.seen) + each.origin for each in estimates)
    assert np.array_equal(ours, theirs)
    framed = [believe(mapper, west[0], west[1] - FAR, size=size) for size in ((24, 24), (30, 26))]
    assert_same(mapper.merge(*framed), framed[1])


@pytest.mark.slow
def test_the_wrapper_and_frontier_go_below_zero(mapper):
    env = envmap.MapWrapper(Astray().make_env(), mapper, world=Astray(), observation="belief", window=3)
    agent = envmap.load_agent("frontier", env.unwrapped, world=Astray())
    env.reset(seed=3)
    for _ in range(150):
        obs, *_, info = env.step(agent(env.unwrapped.look()))
    for estimate in (info["map"], agent.estimate):
        assert_true(estimate, env.unwrapped.terrain)
        assert estimate.seen.sum() > 0.6 * env.unwrapped.terrain.size
    assert obs[:45].reshape(3, 3, 5)[1, 1, :3].argmax() == env.unwrapped.terrain[*env.unwrapped.position]


@pytest.mark.slow
def test_every_job_takes_a_world_with_negative_poses(mapper, tmp_path):
    assert envmap.evaluate(mapper, Astray(), episodes=2, paste=True)["seen_accuracy"]["mean"] == 1
    assert envmap.render(mapper, tmp_path / "film.gif", env=Astray(), steps=4)["steps"] == 4
    envs = envmap.MapVecEnv(Astray(), mapper, 2, layouts=2)
    envs.reset()
    assert envs.estimate.origin[0] < -10 and envs.estimate.seen.any(axis=(1, 2)).all()


def test_walks_of_one_layout_share_a_split_wherever_they_were_stored(tmp_path):
    def episodes():
        for number in range(12):
            rng = np.random.default_rng(number)
            terrain = np.random.default_rng(0).integers(2, size=(60, 60))
            poses = np.array([(x, y) for x in range(20, 40, 3) for y in range(20, 40, 3)] + [(rng.integers(4, 30), 20)])
            yield {"readings": [terrain[x - 3 : x + 4, y - 3 : y + 4] for x, y in poses], "poses": poses - 30}

    splits = envmap.write_episodes(tmp_path, episodes(), classes=("a", "b"), sensor=envmap.WindowSensor(7))["splits"]
    assert max(splits.values()) == 12


def test_a_layout_that_is_turned_keeps_its_walk_on_the_floor():
    network = envmap.load("memory-maze")._network
    walks = resolve_world(RayMaze()).samples
    moved = unframe([WalkPair(each, each) for each in walks], network, rng_for(0))
    for before, after in zip(walks, (pair.support for pair in moved), strict=True):
        walls = [to_kinds(each.layout.grid) == FIRST_CLASS + 1 for each in (before, after)]
        assert walls[0].size - walls[0].sum() == walls[1].size - walls[1].sum()
        for old, new in zip(before.sensor_poses[::20], after.sensor_poses[::20], strict=True):
            np.testing.assert_allclose(cast_rays(walls[0], *old, 8)[0], cast_rays(walls[1], *new, 8)[0], atol=1e-3)


class Sighted(RayMaze):
    classes = ("free", "blocked")


@pytest.mark.slow
def test_trodden_cells_are_floor_and_those_run_into_are_walls():
    blind, sighted = (
        WORLD_AGENTS["random"].walk(world, layouts_at(world, range(20)), rng_for(0))
        for world in map(resolve_world, (BlindRayMaze(), Sighted()))
    )
    tried, true = (np.array([to_kinds(each.layout.grid) for each in walks]) for walks in (blind, sighted))
    assert (true[tried == FREE] == FREE).all()
    assert (true[tried == BLOCKED] == BLOCKED).mean() > 0.98
    assert (tried == BLOCKED).sum() > 60


def test_a_failed_step_marks_the_cell_ahead():
    """Worked on paper: action 0 goes east and 1 south, and each fails once."""
    poses = np.array([(0, 0, 3), (1, 0, 3), (1, 0, 3), (1, 1, 3), (1, 1, 3)])
    kinds = find_trodden(poses, np.array([0, 0, 1, 1]), (3, 3))
    assert np.argwhere(kinds == FREE).tolist() == [[0, 0], [1, 0], [1, 1]]
    assert np.argwhere(kinds == BLOCKED).tolist() == [[1, 2], [2, 0]]


@pytest.mark.slow
def test_a_mapper_learns_walls_from_pictures_and_its_own_steps(tmp_path):
    settings = {
        "validations": 0,
        "validation_tasks": 1,
        "longest_support": 12,
        "ways": 6,
        "repeated": 0,
        "camera_layers": 2,
    }
    result = envmap.train(BlindRayMaze(), tmp_path, steps=500, settings=settings)
    assert "later steps trod or ran into" in result["note"]
    mapper = envmap.load(tmp_path)
    assert mapper.classes == ("free", "blocked")
    scores = envmap.evaluate(mapper, Sighted(), episodes=12)["classes"]
    assert min(scores["free"]["recall"]["mean"], scores["blocked"]["recall"]["mean"]) > 0.6
    env = envmap.MapWrapper(
        BlindRayMaze().make_env(), mapper, world=BlindRayMaze(), pose="tracked", observation="routes"
    )
    env.reset(seed=0)
    infos = [env.step(action)[4] for action in (1, 1, 0, 1, 2, 0, 1)]
    assert is_at(infos[-1]["pose"], BlindRayMaze().pose(env.unwrapped))


def test_pictures_with_neither_layouts_nor_actions_are_refused(tmp_path):
    episodes = [
        {"readings": np.asarray(each.readings), "poses": each.sensor_poses} for each in resolve_world(RayMaze()).samples
    ]
    envmap.write_episodes(tmp_path / "data", episodes, sensor=RayMaze.sensor)
    with pytest.raises(envmap.EnvmapError, match="learns from moves that fail"):
        envmap.train(data=tmp_path / "data", out=tmp_path / "run")


def test_a_cameras_two_episodes_in_one_are_refused(tmp_path):
    walk = resolve_world(RayMaze()).samples[0]
    episode = {"readings": np.asarray(walk.readings), "poses": walk.sensor_poses.copy()}
    assert envmap.write_episodes(tmp_path / "one", [episode], sensor=RayMaze.sensor)["episodes"] == 1
    episode["poses"][20:, 0] += 5
    with pytest.raises(envmap.EnvmapError, match="At step 20 the pose leaps"):
        envmap.write_episodes(tmp_path / "two", [episode], sensor=RayMaze.sensor)
