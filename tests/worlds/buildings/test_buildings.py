"""The range sensor, the `buildings` mapper and its commands, against geometry worked on paper."""

import numpy as np
import pytest
from helpers import assert_same
from PIL import Image

import envmap
from envmap.core.seeding import rng_for
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.data.walks import jump_along
from envmap.grid.sensors.range import Range
from envmap.grid.tasks.excerpts import crop_walk
from envmap.grid.tasks.sampling import whole_support
from envmap.grid.world.cells import CODES, EMPTY, UNSEEN, WALL, to_kinds
from envmap.grid.world.layouts import Layout
from envmap.worlds.minigrid.agents.scan_frontiers import expected_floor, frontier_goals


def corridor_with_rooms():
    """At 0.2 m: 24 x 10 m, with a corridor along its middle and eight rooms with open doors on each side."""
    kinds = np.full((121, 51), EMPTY, np.uint8)
    kinds[::15] = kinds[:, [0, 20, 30, 50]] = WALL
    kinds[1:-1, 21:30] = EMPTY
    for door in range(3, 120, 15):
        kinds[door : door + 4, [20, 30]] = EMPTY
    return kinds


def scanned(sensor, kinds, poses):
    env = envmap.PlanEnv(envmap.Plan(CODES[kinds]))
    env.reset(seed=0)
    for pose in poses:
        env.agent_pos, env.agent_dir = pose[:2], pose[2]
        yield sensor.read(env), pose


@pytest.fixture(scope="module")
def buildings():
    return envmap.load("buildings")


@pytest.fixture
def half_explored(tmp_path):
    """At 0.05 m, with speckle, and with the far half of each room unknown."""
    truth = np.pad(corridor_with_rooms(), 30).repeat(4, axis=0).repeat(4, axis=1)
    known = truth.copy()
    known[360:, : 4 * 42] = known[360:, 4 * 68 :] = UNSEEN
    known[(np.random.default_rng(0).random(known.shape) < 0.004) & (known == EMPTY)] = WALL
    envmap.Plan(CODES[known], 0.05, (-3.0, 1.0, 0.0)).save(tmp_path / "map.yaml")
    return known, truth


@pytest.mark.parametrize("direction", range(4))
def test_ranges_are_the_distances_to_the_walls_of_a_room(direction):
    room = np.pad(np.full((40, 20), EMPTY, np.uint8), 1, constant_values=WALL)
    ((ranges, _),) = scanned(Range(rays=90, range=5), room, [(10, 6, direction)])
    angles = 2 * np.pi * ((np.arange(90) + 0.5) / 90 + direction / 4)
    with np.errstate(divide="ignore"):
        along_x = np.where(np.cos(angles) > 0, 30.5, 9.5) / np.abs(np.cos(angles))
        along_y = np.where(np.sin(angles) > 0, 14.5, 5.5) / np.abs(np.sin(angles))
    expected = 0.2 * np.minimum(along_x, along_y)
    assert np.abs(ranges - expected)[expected < 4.7].max() < 0.15
    assert (ranges[expected > 5] == 5).all()


def test_noise_has_the_stated_deviation():
    (clean, _), (noisy, _) = (next(scanned(Range(noise=n), corridor_with_rooms(), [(60, 25, 0)])) for n in (0, 0.1))
    assert (noisy - clean).std() == pytest.approx(0.1, rel=0.2)


def test_scans_map_what_they_cover_and_the_rooms_behind_the_doors(buildings, tmp_path):
    truth = corridor_with_rooms()
    poses = [(x, 25, x % 4) for x in range(5, 120, 9)] + [(20, 10, 0), (50, 40, 1)]
    belief = buildings.prior(truth.shape)
    for ranges, pose in scanned(buildings.sensor, truth, poses):
        belief = buildings.update(belief, ranges, pose)
    estimate = buildings.decode(belief)
    right = to_kinds(estimate.grid) == truth
    assert right[estimate.seen].mean() > 0.999
    assert right[~estimate.seen].mean() > 0.8 > estimate.seen.mean()
    belief.save(tmp_path / "belief")
    assert_same(buildings.load_belief(tmp_path / "belief"), belief)
    network = unwrap_mapper(buildings).network
    walk = jump_along(Layout(0, CODES[truth], poses[0]), np.array(poses), 7)
    as_in_training = network.learner.infer(whole_support([walk], network)).local.detach()
    np.testing.assert_allclose(belief._known.state.local, as_in_training, rtol=1e-3, atol=1e-3)


def test_a_crop_keeps_each_pose_on_its_own_cell():
    kinds = np.full((30, 20), WALL, np.uint8)
    poses = np.array([(3, 4, 0), (8, 6, 0), (25, 15, 0)])
    kinds[poses[:, 0], poses[:, 1]] = EMPTY
    for seed in range(20):
        walk = crop_walk(jump_along(Layout(0, CODES[kinds], (3, 4, 0)), poses, 7), 12, rng_for(seed))
        assert sorted(np.argwhere(walk.layout.grid[..., 0] == 1).tolist()) == sorted(walk.poses[:, :2].tolist())


def test_a_frontiers_gain_is_the_floor_that_it_would_show():
    known = np.pad(np.full((40, 10), UNSEEN, np.uint8), 1, constant_values=WALL)
    known[1:21, 1:11] = EMPTY
    goals = frontier_goals(known, 0.2)
    assert goals.tolist() == [[20, 5]]
    assert expected_floor(np.full(known.shape, 0.5), known, goals, 0.2) == pytest.approx([0.5 * 4 * 2])


def test_complete_predicts_the_unknown_and_keeps_the_known(cli, tmp_path, half_explored):
    known, truth = half_explored
    result = cli.json("complete", "map.yaml", "--out", "filled.yaml")
    filled = envmap.read_plan("filled.yaml")
    kinds, confidence = to_kinds(filled.grid), np.asarray(Image.open(result["confidence"])).T
    hidden = (known == UNSEEN) & (truth != UNSEEN)
    assert (filled.resolution, filled.origin) == (0.05, (-3, 1, 0))
    assert np.array_equal(kinds[known != UNSEEN], known[known != UNSEEN])
    assert (confidence[known != UNSEEN] == 255).all()
    guessed = to_kinds(envmap.complete(envmap.read_plan("map.yaml"), sure=0).grid)
    assert (guessed == truth)[hidden].mean() > 0.75
    assert (kinds == truth)[hidden & (kinds != UNSEEN)].mean() > 0.9
    assert (kinds[truth == UNSEEN] == UNSEEN).mean() > 0.85
    assert np.array_equal(envmap.complete(envmap.read_plan("map.yaml")).grid, filled.grid)
    for place in result["look_next"]:
        x, y = int((place["x"] + 3) / 0.05), known.shape[1] - 1 - int((place["y"] - 1) / 0.05)
        assert known[x, y] == EMPTY
        assert hidden[x - 20 : x + 21, y - 20 : y + 21].any()
    assert len(result["look_next"]) == 3
    assert Image.open(result["picture"]).width > 500


def test_complete_never_writes_over_its_input(cli, tmp_path, half_explored):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for out in ("map.yaml", "./map.yml", "map.pgm"):
        assert "would overwrite" in cli.error("complete", "map.yaml", "--out", out)
    assert "cannot complete" in cli.error("complete", "map.yaml", "--out", "a.yaml", "--mapper", "crossing")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_a_typed_maze_is_completed_and_mapped(cli, tmp_path):
    (tmp_path / "maze.txt").write_text("###?###\n#S....#\n#.###.#\n#.?..G#\n#######\n")
    cli.json("complete", "maze.txt", "--out", "filled.txt", "--sure", 0)
    assert (tmp_path / "filled.txt").read_text() == "#######\n#>....#\n#.###.#\n#....G#\n#######\n"
    result = cli.json("demo", "--env", "maze.txt")
    assert "note" not in cli.json("eval", "minigrid", "--env", "maze.txt", "--episodes", 1)  # it never trained there
    assert result["model"] == "minigrid"
    assert result["cell_accuracy"]["mean"] > 0.95


@pytest.mark.slow
def test_explorers_cover_a_building(cli, tmp_path, short_films):
    envmap.Plan(CODES[corridor_with_rooms()[:61]], 0.2).save(tmp_path / "floors/a.yaml")
    result = cli.json("explore", "buildings", "--env", "floors", "--episodes", 1, "--steps", 60)
    assert set(result["agents"]) == {"frontier", "information-gain"}
    for row in result["agents"].values():
        assert row["final_coverage"]["mean"] > 0.9
        assert row["wall_iou"]["mean"] > 0.8


@pytest.mark.slow
def test_the_shipped_mapper_beats_the_nearest_cell_and_a_new_one_learns(cli):
    result = cli.json("eval", "buildings", "--episodes", 6, "--against", "nearest")
    lead = result["against"]["nearest"]["difference"]
    assert lead["floor_iou"]["mean"] > 0.1
    assert lead["wall_iou"]["mean"] > 0.05
    assert lead["near_wrong"]["mean"] < -0.05
    small = [f"--set={each}" for each in ("crop=32", "conv_width=4", "episodes_per_round=4", "validation_tasks=1")]
    small += ["--set=validations=0", "--learning-rate=0.02"]
    trained = cli.json("train", "--env", "offices", "--sensor", "range", "--steps", 40, "--out", "run", *small)
    assert trained["seen_accuracy"]["mean"] > 0.97


@pytest.mark.slow
def test_a_users_own_scanner_gets_the_metrics_pictures_and_explorers_of_ours(tmp_path, short_films):
    envmap.Plan(CODES[corridor_with_rooms()[:61]], 0.2).save(tmp_path / "floors/a.yaml")
    small = {"crop": 32, "conv_width": 4, "episodes_per_round": 4, "validation_tasks": 1, "validations": 0}
    results = {}
    for name, sensor in {"ours": "range", "theirs": "examples.fan_scanner:FanScanner"}.items():
        run = tmp_path / name
        envmap.train(tmp_path / "floors", run, sensor=sensor, steps=60, learning_rate=0.02, settings=small)
        scores = envmap.evaluate(run, sensor=sensor, episodes=1, against="nearest")
        explored = envmap.explore(run, sensor=sensor, episodes=1, steps=60, out=run / "explore")["agents"]
        assert scores["seen_accuracy"]["mean"] > 0.95
        assert all(row["final_coverage"]["mean"] > 0.8 for row in explored.values())
        with Image.open(run / "explore/explore.gif") as film:
            results[name] = (scores.keys(), {agent: row.keys() for agent, row in explored.items()}, film.size)
    assert results["theirs"] == results["ours"]
    assert {"floor_iou", "wall_iou", "near_wrong"} < results["theirs"][0]
    assert set(results["theirs"][1]) == {"frontier", "information-gain"}


def test_a_building_is_scored_as_one_whatever_the_sensor(tmp_path):
    envmap.Plan(CODES[corridor_with_rooms()[:21]], 0.2).save(tmp_path / "floor.yaml")
    result = envmap.evaluate("minigrid", tmp_path / "floor.yaml", episodes=1, whole_maps=False)
    assert 0 < result["floor_iou"]["mean"] <= 1
