"""Beliefs from pixels, noise and a camera, in stock MiniGrid."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import CROSSING, SMALL_TASKS, assert_same, believe, stock_readings, stock_walk, untrained

import envmap
from envmap.agents.registry import open_agent
from envmap.core.seeding import rng_for
from envmap.grid.tasks.sampling import sample_task
from envmap.grid.world.splits import layouts_at
from envmap.worlds.registry import resolve_world

SHIPPED = ["crossing-pixels", "crossing-noisy", "crossing-camera"]
INEXACT = SHIPPED[1:]
load = cache(envmap.load)


@cache
def route(seed):
    """The actions of the shortest walk to the goal, less the last."""
    world = resolve_world(CROSSING)
    return open_agent("shortest-path").walk(world, layouts_at(world, [seed]), rng_for(0))[0].actions.tolist()[:-1]


def walked(mapper, seed, noise_seed=0):
    return stock_readings(mapper.sensor, seed=seed, actions=route(seed), noise_seed=noise_seed)


@pytest.mark.parametrize("name", SHIPPED)
def test_the_cells_that_the_agent_passed_are_right_and_nothing_is_pasted(name):
    mapper = load(name)
    wrong = 0
    for seed in range(5):
        readings, poses, grid = walked(mapper, seed)
        belief = believe(mapper, readings, poses)
        estimate = mapper.decode(belief)
        assert np.array_equal(estimate.confidence, mapper.decode(belief, paste=False).confidence)
        assert estimate.seen[*poses.T[:2]].all()
        assert (estimate.grid[*poses.T[:2], 0] == 1).all()
        wrong += (estimate.grid != grid).any(axis=2).sum()
    assert wrong < 5 * 8  # the commonest map has about 25 wrong


@pytest.mark.parametrize("name", ["crossing-pixels", "crossing-noisy"])
def test_seen_is_what_the_symbolic_views_showed(name, mapper):
    readings, poses, _ = walked(load(name), 0)
    views, _, _ = stock_walk(actions=route(0))
    seen = load(name).decode(believe(load(name), readings, poses)).seen
    assert np.array_equal(seen, mapper.decode(believe(mapper, views, poses)).seen)


def test_a_second_noisy_look_is_new_evidence():
    mapper = load("crossing-noisy")
    wrong = np.zeros(2)
    for seed in range(12):
        readings, poses, grid = stock_readings(mapper.sensor, seed=seed, actions=[6] * 11, noise_seed=seed)
        for n, looks in enumerate((1, 12)):
            estimate = mapper.decode(believe(mapper, readings[:looks], poses[:looks]))
            wrong[n] += (1 - estimate.confidence[estimate.seen]).sum() + (estimate.grid != grid)[estimate.seen].sum()
    assert wrong[1] < 0.6 * wrong[0]


@pytest.mark.slow
def test_hundreds_of_looks_at_a_shut_door_do_not_hide_that_it_opens(tmp_path):
    env_id = "MiniGrid-DoorKey-5x5-v0"
    quick = {"ways": 6, "validations": 0, "validation_tasks": 1, "episodes_per_round": 32, "learning_rate": 0.01}
    envmap.train(env_id, tmp_path, sensor="noisy", steps=150, settings=quick)
    mapper = envmap.load(tmp_path)
    env = gym.make(env_id).unwrapped
    env.reset(seed=0)
    x, y = np.argwhere(env.grid.encode()[..., 0] == 4)[0]
    env.grid.set(x - 1, y, None)
    env.agent_pos, env.agent_dir = (x - 1, y), 0
    door = env.grid.get(x, y)

    rng = np.random.default_rng(0)
    belief = mapper.prior()
    for looks in (300, 3):
        readings = [mapper.sensor.read(env, rng) for _ in range(looks)]
        belief = believe(mapper, readings, [envmap.pose_of(env)] * looks, belief)
        assert tuple(mapper.decode(belief).grid[x, y]) == door.encode()
        door.is_open = True


@pytest.mark.slow
@pytest.mark.parametrize("name", INEXACT)
def test_confidence_stays_honest_after_hundreds_of_looks(name):
    scores = envmap.evaluate(name, episodes=6, passes=10, split="valid")
    assert scores["seen_accuracy"]["mean"] > 0.998
    assert scores["calibration_error"]["mean"] < 0.04


@pytest.mark.parametrize("name", SHIPPED)
def test_a_merge_equals_one_walk_after_the_other_and_a_saved_belief_carries_on(name, tmp_path):
    mapper = load(name)
    readings, poses, _ = walked(mapper, 1)
    early = believe(mapper, readings[:12], poses[:12])
    late = believe(mapper, readings[8:], poses[8:])
    early.save(tmp_path / "belief")
    opened = mapper.load_belief(tmp_path / "belief")
    assert opened == early
    assert_same(mapper.merge(opened, late), believe(mapper, readings[8:], poses[8:], opened))


def test_pixels_are_exact_so_neither_order_nor_repeats_matter():
    mapper = load("crossing-pixels")
    readings, poses, _ = walked(mapper, 2)
    order = np.random.default_rng(0).permutation(np.tile(np.arange(len(poses)), 2))
    one, other = (believe(mapper, readings[rows], poses[rows])._known.state for rows in (order, slice(None)))
    torch.testing.assert_close(one, other, rtol=1e-4, atol=1e-3)


def test_pixels_go_through_the_weights_and_no_table():
    mapper = load("crossing-pixels")
    readings, poses, _ = walked(mapper, 0)
    jitter = np.random.default_rng(0).integers(3, size=readings.shape, dtype=np.uint8)
    clean, changed = (
        mapper.decode(believe(mapper, each, poses)) for each in (readings, np.maximum(readings, 2) - jitter)
    )
    assert (clean.grid == changed.grid).mean() > 0.97
    assert not np.array_equal(clean.confidence, changed.confidence)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_batch_equals_its_members_and_the_highest_score_names_the_source(name):
    mapper = load(name)
    walks = [walked(mapper, seed)[:2] for seed in range(3)]
    readings, poses = (np.stack([walk[part][:16] for walk in walks], axis=1) for part in range(2))
    batch = believe(mapper, readings, poses, mapper.prior(batch=3))
    assert_same(batch[1], believe(mapper, readings[:, 1], poses[:, 1]))
    again = walked(mapper, 1, noise_seed=1)[0][:16]
    assert np.argmax([mapper.score(belief, again, poses[:, 1]).sum() for belief in batch]) == 1


@pytest.mark.parametrize(
    ("name", "reading", "message"),
    [
        ("crossing", np.zeros((56, 56, 3), np.uint8), r"symbolic sensor expects.*\(7, 7, 3\).*crossing-pixels"),
        ("crossing-pixels", np.zeros((7, 7, 3), np.uint8), r"pixels sensor expects.*\(56, 56, 3\).*crossing "),
        ("crossing-noisy", np.zeros((16, 32, 3), np.uint8), "noisy sensor expects.*crossing-camera"),
        ("crossing-pixels", np.zeros((3, 56, 56), np.uint8), "No shipped mapper"),
        ("crossing-pixels", np.full((56, 56, 3), 0.5), "uint8 whole numbers"),
        ("crossing-camera", np.full((16, 32, 3), 300), "uint8 whole numbers"),
        ("crossing-camera", np.full((16, 32, 3), np.nan), "uint8 whole numbers"),
    ],
)
def test_a_wrong_reading_gets_one_line(name, reading, message):
    with pytest.raises(envmap.EnvmapError, match=message) as error:
        load(name).update(load(name).prior(), reading, (1, 1, 0))
    assert "\n" not in str(error.value)


def test_the_paper_preset_gives_the_same_from_pixels_as_from_the_views_that_it_draws(small_episodes):
    networks = [untrained(preset="paper", width=4, sensor=sensor) for sensor in ("symbolic", "pixels")]
    drawn, read = (each.losses(*sample_task(small_episodes, SMALL_TASKS, each, rng_for(0))) for each in networks)
    torch.testing.assert_close(drawn, read)
