"""The batched simulator against stock MiniGrid."""

import hashlib
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLUTTER, CROSSING
from minigrid.wrappers import RGBImgPartialObsWrapper

import envmap
from envmap.core.seeding import rng_for
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import CODES, WALKABLE, to_kinds
from envmap.grid.world.sight import Window, look
from envmap.grid.world.splits import draw_layouts, layouts_at, split_note
from envmap.grid.world.tiles import draw_grid, draw_views
from envmap.worlds.minigrid.simulator import Simulator, StockBatch
from envmap.worlds.registry import resolve_world

WORLDS = {
    CROSSING: 6,
    "MiniGrid-LavaCrossingS9N3-v0": 3,
    "MiniGrid-DistShift1-v0": 1,  # sees through walls, and is not square
    "MiniGrid-KeyCorridorS3R2-v0": 4,  # doors, keys and balls, and is not square
    "MiniGrid-Fetch-6x6-N2-v0": 2,
    "MiniGrid-FourRooms-v0": 1,
}


@pytest.mark.parametrize("view_size", [3, 5, 7, 9])
@pytest.mark.parametrize("env_id", WORLDS)
def test_views_equal_stock_at_every_pose(env_id, view_size):
    world = resolve_world(env_id, {"agent_view_size": view_size})
    env = gym.make(env_id, agent_view_size=view_size).unwrapped
    for seed in range(view_size, view_size + WORLDS[env_id]):
        env.reset(seed=seed)
        grid = to_kinds(env.grid.encode())
        poses = np.array([(x, y, d) for (x, y), d in product(np.argwhere(WALKABLE[grid]), range(4))])
        views = look(grid[None], np.zeros(len(poses)), poses, Window.ahead(view_size), world.see_through)
        for view, (x, y, direction) in zip(views, poses.tolist(), strict=True):
            env.agent_pos, env.agent_dir = (x, y), direction
            assert view.tobytes() == env.gen_obs()["image"].tobytes()


@pytest.mark.parametrize(
    "env_id", ["MiniGrid-LavaGapS5-v0", "MiniGrid-Empty-Random-5x5-v0", "MiniGrid-DoorKey-5x5-v0", CLUTTER]
)
def test_all_seven_actions_rewards_and_endings_equal_stock(env_id):
    world = resolve_world(env_id, {"max_steps": 80})
    bank, rng = list(layouts_at(world, range(40))), np.random.default_rng(0)
    ours, stock, active = world.start_batch(bank), world.start_batch(bank, needs_envs=True), np.ones(40, bool)
    assert isinstance(ours, Simulator)
    while active.any():
        actions = rng.choice(7, 40, p=[0.15, 0.15, 0.3, 0.15, 0.05, 0.15, 0.05])
        outcome, expected = ours.step(actions, active), stock.step(actions, active)
        np.testing.assert_allclose(np.array(outcome)[:, active], np.array(expected)[:, active])
        assert np.array_equal(ours.readings, stock.readings)
        assert np.array_equal(ours.poses, stock.poses)
        assert np.array_equal(CODES[ours.grids[0]], stock.envs[0].grid.encode())
        assert (ours.grids == stock.grids).all()
        active = active & ~expected.terminated & ~expected.truncated
    assert (ours.grids != ours.bank_grids).any() == (env_id in ("MiniGrid-DoorKey-5x5-v0", CLUTTER))


def test_a_reset_touches_only_its_own_envs(crossing):
    layouts = layouts_at(crossing, range(3))
    simulator = crossing.start_batch(list(layouts), np.array([0, 1]))
    simulator.step(np.array([1, 1]))
    simulator.reset(np.array([0]), np.array([2]))
    assert simulator.poses.tolist() == [[1, 1, 0], [1, 1, 1]]
    assert simulator.steps.tolist() == [0, 1]
    assert np.array_equal(simulator.readings[0], gym.make(CROSSING).reset(seed=2)[0]["image"])


@pytest.mark.parametrize("env_id", ["MiniGrid-Dynamic-Obstacles-6x6-v0", "BabyAI-GoToObj-v0"])
def test_worlds_with_their_own_rules_run_on_stock_minigrid(env_id):
    world = resolve_world(env_id)
    assert isinstance(world.start_batch(layouts_at(world, [0])), StockBatch)


def test_footprints_are_where_stock_says_the_view_lies():
    env = gym.make("MiniGrid-KeyCorridorS3R2-v0").unwrapped
    env.reset(seed=1)
    for env.agent_dir in range(4):
        patch = to_kinds(env.gen_obs()["image"])
        cells = (
            Readings(patch[None], Window.ahead(7), np.array([envmap.pose_of(env)]))
            .place((env.width, env.height))
            .reshape(7, 7)
        )
        expected = np.full((7, 7), env.width * env.height)
        for x, y in product(range(env.width), range(env.height)):
            if (at := env.relative_coords(x, y)) and patch[at]:
                expected[at] = x * env.height + y
        assert np.array_equal(cells, expected)


@pytest.mark.parametrize("env_id", [CROSSING, "MiniGrid-KeyCorridorS3R2-v0", "MiniGrid-LavaCrossingS9N3-v0"])
def test_tiles_equal_stock_pictures(env_id):
    env, rng = RGBImgPartialObsWrapper(gym.make(env_id)), np.random.default_rng(0)
    env.reset(seed=0)
    for action in rng.integers(6, size=60):
        pixels = env.step(action)[0]["image"]
        assert np.array_equal(draw_views(env.unwrapped.gen_obs()["image"][None])[0], pixels)
    whole = draw_grid(to_kinds(env.unwrapped.grid.encode()), 8, pose=envmap.pose_of(env))
    assert np.array_equal(whole, env.unwrapped.get_frame(highlight=False, tile_size=8))


@pytest.mark.parametrize(("split", "digits"), [("test", {0, 1}), ("valid", {2}), ("train", set(range(3, 10)))])
def test_layouts_are_split_by_their_hash(crossing, split, digits):
    env, found = gym.make(CROSSING), set()
    for layout in draw_layouts(crossing, split, 60, rng_for(0)):
        env.reset(seed=layout.seed)
        found.add(int(hashlib.sha256(env.unwrapped.grid.encode().tobytes()).hexdigest()[:16], 16) % 10)
    assert found == digits
    assert crossing.holds_out(split)


def test_a_world_of_one_layout_says_so():
    world = resolve_world("MiniGrid-DistShift1-v0")
    assert len(draw_layouts(world, "valid", 3, rng_for(0))) == 3
    assert "too few layouts" in split_note(world, "test")


@pytest.mark.parametrize(
    "code", [(19, 0, 0), (11, 0, 3), (2, 6, 0), (2, 5, 1), (-1, 0, 0), (10, 0, 0), (255, 255, 255)]
)
def test_unknown_codes_are_named(code):
    with pytest.raises(envmap.EnvmapError, match=str(code)[1:-1]):
        to_kinds(np.array([CODES[1], code]))
