"""Whole maps, against the generator's own rules and cases worked on paper."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import CLUTTER, DOOR_KEY, ROOT, assert_same, believe, stock_readings, stock_walk
from scipy.ndimage import label

import envmap
from envmap.bundled import shipped
from envmap.config import SettlerConfig
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.mapping.way_to_goal import open_way
from envmap.grid.model.settler import SettlerNet
from envmap.grid.model.settling import settle, settling_loss
from envmap.grid.world import cells
from envmap.grid.world.paths import leads_to_goal
from envmap.worlds.minigrid.envs import register

WALL, GOAL = 2, 8


def is_a_crossing_maze(grid):
    """Five full lines on even rows or columns, five openings, and a way to the goal."""
    walls = grid[..., 0] == WALL
    lines = np.pad(np.zeros((9, 9), bool), 1, constant_values=True)
    columns, rows = ([n for n in (2, 4, 6, 8) if side[n].sum() >= 10] for side in (walls, walls.T))
    lines[columns] = lines[:, rows] = True
    rooms = label(~walls)[0]
    shaped = len(columns + rows) == (lines & ~walls).sum() == 5 and not (walls & ~lines).any()
    return shaped and rooms[1, 1] == rooms[9, 9] and grid[9, 9, 0] == GOAL


@pytest.fixture(scope="module")
def first_views(mapper):
    walks = [stock_walk(seed=seed, steps=0) for seed in range(24)]
    assert all(is_a_crossing_maze(grids[0]) for _, _, grids in walks)
    return mapper.update(mapper.prior(batch=len(walks)), *(np.concatenate([w[n] for w in walks]) for n in (0, 1)))


def test_after_one_view_whole_maps_are_possible_mazes_and_cell_by_cell_ones_are_not(mapper, first_views):
    assert sum(map(is_a_crossing_maze, mapper.decode(first_views).grid)) <= 2
    assert sum(map(is_a_crossing_maze, mapper.likeliest(first_views))) >= 21
    assert sum(map(is_a_crossing_maze, mapper.sample(first_views, 1)[:, 0])) >= 15


def test_samples_repeat_by_seed_differ_from_each_other_and_average_to_the_probabilities(mapper, first_views):
    belief, before = first_views[0], torch.get_rng_state()
    samples, estimate = mapper.sample(belief, 128, seed=3), mapper.decode(belief)
    assert samples.shape == (128, 11, 11, 3)
    assert samples.dtype == np.uint8
    assert len(np.unique(samples, axis=0)) > 10
    assert np.abs((samples[..., 0] == WALL).mean(axis=0) - estimate.probability("wall"))[~estimate.seen].mean() < 0.05
    few = [mapper.sample(belief, 2, seed) for seed in (0, 0, 1)]
    assert np.array_equal(few[0], few[1])
    assert not np.array_equal(few[0], few[2])
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("name", [name for name, folder in shipped("mapper").items() if (folder / "settler").exists()])
def test_every_shipped_settler_draws_whole_maps_that_agree_with_what_was_seen(name):
    mapper = envmap.load(name)
    world = unwrap_mapper(mapper).network.manifest.world
    readings, poses, truth = stock_readings(mapper.sensor, world.env_id, actions=[1, 1, 1, 2])
    belief = mapper.prior(world.size, batch=1)
    for reading, pose in zip(readings, poses, strict=True):
        belief = mapper.update(belief, reading[None], pose[None])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        maps = np.concatenate([mapper.sample(belief, 2)[0], mapper.likeliest(belief)])
    right = (maps == truth).all(axis=3)
    assert right[:, mapper.decode(belief).seen[0]].all() if mapper.sensor.exact else right.mean() > 0.8


def test_a_seen_cell_that_the_decoder_cannot_draw_stays_in_whole_maps(mapper):
    register(CLUTTER)
    views, poses, grids = stock_walk("Clutter-v0", steps=0, width=11, height=11)
    belief = believe(mapper, views, poses)
    seen = mapper.decode(belief).seen
    assert len(np.unique(grids[0][seen][:, 0])) > 3
    assert np.array_equal(mapper.sample(belief)[0][seen], grids[0][seen])


def test_the_one_goal_of_four_rooms_is_in_most_samples_though_no_cell_is_likely_to_hold_it():
    mapper = envmap.load("four-rooms")
    assert mapper.decode(mapper.prior()).probability("goal").max() < 0.05
    assert ((mapper.sample(mapper.prior(), 12)[..., 0] == GOAL).sum(axis=(1, 2)) == 1).sum() >= 8


def test_probabilities_are_of_types_and_follow_the_paste(mapper):
    views, poses, grids = stock_walk(steps=5)
    belief = believe(mapper, views, poses)
    estimate = pickle.loads(pickle.dumps(copy.deepcopy(mapper.decode(belief))))
    walls, seen = estimate.probability("wall"), estimate.seen
    assert walls.dtype == np.float32
    assert np.array_equal(walls[seen], grids[0][seen][:, 0] == WALL)
    drawn = estimate.grid[..., 0] == WALL
    np.testing.assert_allclose(walls[drawn], estimate.confidence[drawn], atol=1e-6)
    np.testing.assert_allclose(estimate.probability("Empty", ["goal"]), 1 - walls, atol=1e-5)
    assert not estimate.probability({"lava", "door"}).any()
    assert 0 < mapper.decode(belief, paste=False).probability("wall")[seen].min() < 0.01
    for wrong, message in ((("walls",), "Did you mean wall"), ((), "Name a type"), ((2,), "Unknown type")):
        with pytest.raises(envmap.EnvmapError, match=message):
            estimate.probability(*wrong)


def test_a_vector_envs_probabilities_are_those_of_its_latest_maps(mapper):
    envs = envmap.MapVecEnv("MiniGrid-SimpleCrossingS11N5-v0", mapper, 2, layouts=4)
    envs.reset()
    envs.step(np.array([1, 1]))
    drawn = envs.estimate.grid[..., 0] == WALL
    np.testing.assert_allclose(envs.estimate.probability("wall")[drawn], envs.estimate.confidence[drawn], atol=1e-6)


@pytest.mark.parametrize("arguments", [(-1,), (1.5,), (10**9,), (1, -1)])
def test_bad_counts_and_seeds_are_refused(mapper, arguments):
    with pytest.raises(envmap.EnvmapError, match="whole number"):
        mapper.sample(mapper.prior(), *arguments)


def test_a_mapper_without_a_settler_says_that_its_cells_are_independent():
    old = envmap.load(ROOT / "tests/fixtures/v1/mapper")
    with pytest.warns(UserWarning, match="--resume --settler-steps"):
        assert old.sample(old.prior(), 2).shape == (2, 5, 5, 3)


@pytest.mark.slow
def test_a_settler_learns_a_rule_that_single_cells_do_not_show():
    """One of three columns is all wall, so each cell is a wall with a chance of a third."""
    torch.manual_seed(0)
    config = SettlerConfig(width=8, line_width=8, blocks=1, passes=3)
    net = SettlerNet(2, config)
    chances, nothing = torch.tensor([2 / 3, 1 / 3]).expand(384, 3, 3, 2), torch.zeros(384, 3, 3, dtype=torch.bool)

    def columns_drawn():
        with torch.no_grad():
            walls = settle(net, chances, nothing.long(), nothing, torch.Generator().manual_seed(0)).sum(dim=2)
        return walls[(walls.sum(dim=1) == 3) & (walls.amax(dim=1) == 3)].argmax(dim=1).bincount(minlength=3)

    assert columns_drawn().sum() < 0.1 * 384
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for step in range(300):
        optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / 300)
        truth = torch.eye(3).long()[torch.randint(3, (24,))][:, :, None].expand(-1, -1, 3)
        optimizer.zero_grad()
        settling_loss(net, chances[:24], truth, nothing[:24], config).backward()
        optimizer.step()
    assert columns_drawn().sum() > 0.85 * 384
    assert columns_drawn().min() > 0.15 * 384


def test_a_belief_of_the_released_general_mapper_is_redrawn():
    """Its walk opens a door, looks through it and shuts it."""
    general = envmap.load("minigrid")
    env = envmap.MapWrapper(gym.make(DOOR_KEY), general)
    env.reset(seed=0)
    for action in "0012130022155":
        env.step(int(action))
    loaded = general.load_belief(ROOT / "tests/fixtures/v1/minigrid-belief.safetensors")
    then, now = general.decode(loaded, paste=False), general.decode(env.belief)
    assert np.array_equal(then.seen, now.seen)
    assert np.array_equal(then.grid[now.seen], now.grid[now.seen])
    assert (then.grid == now.grid).all(axis=2).mean() > 0.95
    with pytest.raises(envmap.EnvmapError, match="another mapper"):
        envmap.load("multi-room").load_belief(ROOT / "tests/fixtures/v1/minigrid-belief.safetensors")


def test_in_an_unchanged_world_a_redrawn_belief_is_the_one_that_the_walk_gives(tmp_path):
    general = envmap.load("minigrid")
    belief = believe(general, *stock_walk(steps=20)[:2], size=(11, 11))
    belief.save(tmp_path / "now")
    arrays, header = envmap.storage.read_tensors(tmp_path / "now", "belief")
    header["mapper"] = unwrap_mapper(general).network.manifest.replaces[0]
    envmap.storage.write_tensors(tmp_path / "then", "belief", arrays | {"local": np.zeros(1)}, **header)
    assert_same(general.load_belief(tmp_path / "then"), belief)


@pytest.mark.parametrize("name", ["crossing", "crossing-pixels", "crossing-noisy", "crossing-camera"])
def test_merging_different_mazes_warns_and_merging_one_does_not(name):
    mapper = envmap.load(name)
    turns = [1, 1, 1, 1, 1, 2, 2, 0, 2, 2, 1, 1, 1, 1]
    walks = [stock_readings(mapper.sensor, seed=s, actions=turns, noise_seed=n) for s, n in ((0, 0), (0, 1), (1, 0))]
    first, again, other = (believe(mapper, readings, poses) for readings, poses, _ in walks)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        mapper.merge(first, again)
    with pytest.warns(UserWarning, match="different worlds"):
        mapper.merge(first, other)


def mended(rows, goal_chance=0.0):
    """Capitals were seen. `w` is a sure wall, `d` a doubtful one, and `p` floor where the goal may be."""
    letters = np.array([list(row) for row in rows]).T
    lower = np.char.lower(letters)
    palette = np.array([cells.EMPTY, cells.WALL, cells.GOAL], np.uint8)
    kinds = palette[np.isin(lower, ["w", "d"]) + 2 * (lower == "g")]
    chances = np.eye(3)[np.isin(lower, ["w", "d"]) + 2 * (lower == "g")]
    chances[lower == "d"] = (0.4, 0.6, 0)
    chances[lower == "p"] = (1 - goal_chance, 0, goal_chance)
    after = open_way(kinds, chances, palette, np.char.isupper(letters), letters == "S")
    return ["".join(dict(zip(palette, ".#G", strict=True))[kind] for kind in row) for row in after.T]


def test_a_map_is_mended_by_its_likeliest_changes_and_only_in_unseen_cells():
    assert mended(["Swg", "fwf", "fdf"]) == [".#G", ".#.", "..."]
    assert mended(["SWg", "FWf", "FWf"]) == [".#G", ".#.", ".#."]
    assert mended(["Sdg", "fwf", "fff"]) == [".#G", ".#.", "..."]  # it has a way already
    assert mended(["Swf", "fwf", "fdp"], goal_chance=0.6) == [".#.", ".#.", "..G"]
    assert mended(["Swf", "fwf", "fdp"], goal_chance=0.1) == [".#.", ".#.", ".#."]  # no goal is expected


def test_multi_room_s_whole_maps_lead_to_a_goal_after_one_view():
    mapper = envmap.load("multi-room")
    for seed in range(3):
        views, poses, _ = stock_walk("MiniGrid-MultiRoom-N4-S5-v1", seed, steps=0)
        belief = believe(mapper, views, poses, size=(25, 25))
        assert leads_to_goal(cells.to_kinds(mapper.likeliest(belief))[None], poses).all()
