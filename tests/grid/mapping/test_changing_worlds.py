"""Doors that open, things that are carried and balls that move, against stock MiniGrid's own grid."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import DOOR_KEY, believe, stock_walk
from minigrid.core.constants import OBJECT_TO_IDX, STATE_TO_IDX

import envmap
from envmap.agents.registry import open_agent
from envmap.core.seeding import rng_for
from envmap.grid.evaluation.scoring import seen_and_unchanged, sight_along
from envmap.grid.sensors.views import Symbolic
from envmap.grid.world.splits import layouts_at
from envmap.worlds.minigrid.task_files import replay
from envmap.worlds.registry import resolve_world

BALLS = "MiniGrid-Dynamic-Obstacles-8x8-v0"
DOOR, KEY, GOAL = (OBJECT_TO_IDX[name] for name in ("door", "key", "goal"))


def frontier_actions(env_id, seed):
    world = resolve_world(env_id)
    return open_agent("frontier").walk(world, layouts_at(world, [seed]), rng_for(0))[0].actions.tolist()


def through_the_door_to_the_goal(seed):
    """In DoorKey-8x8: the frontier walk, then on to the goal by the shortest path."""
    actions, env = frontier_actions(DOOR_KEY, seed), gym.make(DOOR_KEY).unwrapped
    env.reset(seed=seed)
    for action in actions:
        env.step(action)
    for direction, axis in ((0, 0), (1, 1)):
        while env.agent_pos[axis] < 6:
            actions.append(2 if env.agent_dir == direction else 1)
            env.step(actions[-1])
    return stock_walk(DOOR_KEY, seed, actions=actions)


@pytest.mark.parametrize("name", ["door-key", "minigrid"])
@pytest.mark.parametrize("paste", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_the_map_follows_the_key_and_the_door_and_keeps_what_is_under_the_agent(name, paste, seed):
    mapper, (views, poses, grids) = envmap.load(name), through_the_door_to_the_goal(seed)
    belief, stood_on = mapper.prior((8, 8)), set()
    for view, pose, grid in zip(views, poses, grids, strict=True):
        belief = mapper.update(belief, view, pose)
        estimate = mapper.decode(belief, paste=paste)
        assert np.array_equal(estimate.grid[estimate.seen], grid[estimate.seen])
        stood_on.add(estimate.grid[*pose[:2], 0])
    assert {DOOR, GOAL} < stood_on
    assert views[-1][3, 6, 0] == KEY
    assert KEY not in estimate.grid[..., 0]


@pytest.mark.parametrize("name", ["door-key", "minigrid"])
@pytest.mark.parametrize("paste", [True, False])
def test_in_a_merge_the_second_belief_says_whether_the_door_is_open(name, paste):
    mapper, (views, poses, grids) = envmap.load(name), through_the_door_to_the_goal(0)
    door = tuple(np.argwhere(grids[0][..., 0] == DOOR)[0])
    opened = np.flatnonzero(grids[:, *door, 2] == STATE_TO_IDX["open"])[0]
    before = believe(mapper, views[:opened], poses[:opened], size=(8, 8))
    after = believe(mapper, views[opened:], poses[opened:], size=(8, 8))
    for first, second, state in ((before, after, "open"), (after, before, "locked")):
        assert mapper.decode(mapper.merge(first, second), paste=paste).grid[door][2] == STATE_TO_IDX[state]
    estimate = mapper.decode(mapper.merge(before, after), paste=paste)
    assert np.array_equal(estimate.grid[estimate.seen], grids[-1][estimate.seen])


@pytest.mark.parametrize("paste", [True, False])
def test_moving_balls_are_shown_where_they_were_last_seen(paste):
    mapper, env = envmap.load("minigrid"), gym.make(BALLS).unwrapped
    obs, belief, last_seen = env.reset(seed=0)[0], mapper.prior((8, 8)), np.zeros((8, 8, 3), np.uint8)
    for action in np.random.default_rng(0).integers(2, size=120):
        belief = mapper.update(belief, obs["image"], envmap.pose_of(env))
        for cell in np.ndindex(8, 8):
            if (at := env.relative_coords(*cell)) and obs["image"][at][0]:
                last_seen[cell] = env.grid.encode()[cell]
        estimate = mapper.decode(belief, paste=paste)
        assert np.array_equal(estimate.grid[estimate.seen], last_seen[estimate.seen])
        obs = env.step(action)[0]


def test_a_cell_that_changed_out_of_sight_is_seen_but_not_unchanged():
    world = resolve_world(BALLS)
    (walk,) = replay(world, layouts_at(world, [0]), [[0, 0, 6, 6, 6]])  # turns its back on the room
    (seen,), (unchanged,) = seen_and_unchanged([walk], sight_along([walk], Symbolic()).until(6))
    env, expected = gym.make(BALLS).unwrapped, np.zeros((8, 8), bool)
    env.reset(seed=0)
    for action in (None, *walk.actions):
        before = env.grid.encode()
        view = (env.gen_obs() if action is None else env.step(action)[0])["image"]
        expected &= (before == env.grid.encode()).all(axis=2)
        for cell in np.ndindex(8, 8):
            expected[cell] |= bool((at := env.relative_coords(*cell)) and view[at][0])
    assert (seen & ~unchanged).any()
    assert np.array_equal(unchanged, expected)
