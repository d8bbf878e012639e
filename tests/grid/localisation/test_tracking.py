"""Tracking, against the true poses of stock MiniGrid and cases worked on paper."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import CROSSING, DOOR_KEY, assert_same, believe, stock_walk
from minigrid.wrappers import StochasticActionWrapper

import envmap
from envmap.grid.localisation.motion import priority_sample
from envmap.grid.localisation.pose_posterior import pose_chances, reading_model
from envmap.grid.localisation.predicted_maps import PredictedMaps
from envmap.grid.world.cells import to_kinds
from envmap.worlds.minigrid.followed import motion_beneath
from examples.sonar import Sonar

LEFT, RIGHT, FORWARD, TOGGLE = 0, 1, 2, 5


def slipping_walk(sensor, env_id=CROSSING, seed=0, steps=60, slip=0.2, start=None):
    """Rows of (action, reading, true pose) in stock MiniGrid, and the grid. It bumps into walls, but not the goal."""
    env = gym.make(env_id).unwrapped
    env.reset(seed=seed)
    if start:
        env.agent_pos, env.agent_dir = start[:2], start[2]
    rng = np.random.default_rng(seed)
    rows = [(None, sensor.read(env, rng), envmap.pose_of(env))]
    for _ in range(steps):
        ahead = env.grid.get(*env.front_pos)
        action = RIGHT if ahead and ahead.type == "goal" else rng.choice(3, p=[0.15, 0.25, 0.6])
        if rng.random() >= slip:
            env.step(action)
        rows.append((action, sensor.read(env, rng), envmap.pose_of(env)))
    return rows, env.grid.encode()


def followed(tracker, rows, track=None, **reset):
    tracks = [track or tracker.reset(rows[0][1], **reset)]
    for action, reading, _ in rows[1:]:
        tracks.append(tracker.update(tracks[-1], action, reading))
    return tracks


def share_right(tracks, rows):
    return np.mean([track.pose == pose for track, (_, _, pose) in zip(tracks, rows, strict=True)])


def whole_map(mapper, seed):
    """The belief after a look from every pose."""
    env = gym.make(CROSSING).unwrapped
    env.reset(seed=seed)
    belief = mapper.prior()
    for x, y, direction in np.ndindex(11, 11, 4):
        if env.grid.get(x, y) is None:
            env.agent_pos, env.agent_dir = (x, y), direction
            belief = mapper.update(belief, env.gen_obs()["image"], (x, y, direction))
    return belief


@pytest.mark.slow
@pytest.mark.parametrize("name", ["crossing", "crossing-gru", "crossing-pixels", "crossing-noisy", "crossing-camera"])
def test_every_sensor_keeps_its_pose_under_slips(name):
    mapper = envmap.load(name)
    rows, grid = slipping_walk(mapper.sensor, seed=3)
    tracks = followed(envmap.Tracker(mapper, slip=0.2), rows, start=rows[0][2])
    assert share_right(tracks, rows) > 0.85
    assert (mapper.decode(tracks[-1].belief).grid == grid).all(axis=2).mean() > 0.85


@pytest.mark.slow
def test_a_sensor_of_the_users_own_is_located_by_its_readings():
    """The map is a stand-in for a trained decoder's, so this tests the sensor's model alone."""
    sonar = Sonar(side=7, noise=0.2)
    rows, grid = slipping_walk(sonar, steps=20)
    palette, which = np.unique(to_kinds(grid), return_inverse=True)
    probabilities = np.eye(len(palette), dtype=np.float32)[:, which.ravel()][None]
    predicted = PredictedMaps(probabilities, palette, np.zeros((1, 11, 11), np.uint8), np.ones((1, 11, 11), bool))
    model = reading_model(sonar, palette, 7)
    assert np.mean([pose_chances(model, reading, predicted, 0)[pose] for _, reading, pose in rows]) > 0.2


@pytest.mark.parametrize(
    ("name", "env_id"), [("crossing", CROSSING), ("minigrid", "MiniGrid-Dynamic-Obstacles-8x8-v0")]
)
def test_with_no_slip_the_belief_is_that_of_true_poses(name, env_id):
    mapper = envmap.load(name)
    rows, grid = slipping_walk(mapper.sensor, env_id, slip=0, steps=40)
    tracks = followed(envmap.Tracker(mapper, slip=0), rows, start=rows[0][2], size=grid.shape[:2])
    _, views, poses = zip(*rows, strict=True)
    assert share_right(tracks, rows) == 1
    assert_same(tracks[-1].belief, believe(mapper, views, poses, size=grid.shape[:2]))


def test_a_shut_door_stops_a_move_and_an_open_one_does_not():
    actions = [*map(int, "00121300221"), FORWARD, TOGGLE, FORWARD, FORWARD]
    views, poses, _ = stock_walk(DOOR_KEY, actions=actions)
    rows = list(zip([None, *actions], views, map(tuple, poses), strict=True))
    assert rows[11][2] == rows[12][2] != rows[14][2]
    assert share_right(followed(envmap.Tracker(envmap.load("door-key"), slip=0), rows, start=poses[0]), rows) == 1


def test_where_a_slip_and_a_move_look_the_same_the_confidence_is_the_chance_of_moving():
    """In the middle of a large empty room that it knows."""
    mapper = envmap.load("minigrid")
    view = np.tile(np.uint8([1, 0, 0]), (7, 7, 1))
    known = believe(mapper, [view] * 2, [(9, 10, 0), (12, 10, 0)], size=(24, 21))
    tracker = envmap.Tracker(mapper, slip=0.3)
    track = tracker.update(tracker.reset(view, (9, 10, 0), known), FORWARD, view)
    assert track.pose == (10, 10, 0)
    assert track.confidence == pytest.approx(0.7, abs=1e-3)


def test_with_no_start_it_maps_in_its_own_frame():
    mapper = envmap.load("minigrid")
    rows, grid = slipping_walk(mapper.sensor, seed=3, steps=40)
    tracks = followed(envmap.Tracker(mapper, slip=0.2), rows, size=(11, 11))
    assert tracks[0].pose == (10, 10, 0)
    assert rows[0][2] == (1, 1, 0)
    assert np.subtract(tracks[-1].pose, rows[-1][2]).tolist() == [9, 9, 0]
    estimate = mapper.decode(tracks[-1].belief)
    seen = estimate.seen[9:20, 9:20]
    assert seen.sum() == estimate.seen.sum()
    assert np.array_equal(estimate.grid[9:20, 9:20][seen], grid[seen])
    assert envmap.Tracker(mapper).reset(rows[0][1]).pose == (31, 31, 0)


def test_locate_spreads_evenly_over_the_poses_that_give_the_same_view(mapper):
    belief, env = whole_map(mapper, 0), gym.make(CROSSING).unwrapped
    view = env.reset(seed=0)[0]["image"]
    same = np.zeros((11, 11, 4), bool)
    for x, y, direction in np.ndindex(same.shape):
        env.agent_pos, env.agent_dir = (x, y), direction
        same[x, y, direction] = env.grid.get(x, y) is None and np.array_equal(env.gen_obs()["image"], view)
    chances = mapper.locate(belief, view)
    assert chances.sum() == pytest.approx(1)
    assert np.abs(chances - same / same.sum()).max() < 0.02
    assert mapper.locate(mapper.prior(batch=2), [view, view]).shape == (2, 11, 11, 4)


def test_it_finds_itself_in_a_saved_map_and_again_when_it_is_carried_off(mapper):
    belief, tracker = whole_map(mapper, 1), envmap.Tracker(mapper, slip=0.2)
    first, grid = slipping_walk(mapper.sensor, seed=1, steps=20, start=(5, 5, 2))
    second, _ = slipping_walk(mapper.sensor, seed=1, steps=20, start=(1, 1, 0))
    found = followed(tracker, first, belief=belief)[-1]
    recovered = followed(tracker, second, found)[-1]
    assert (found.pose, recovered.pose) == (first[-1][2], second[-1][2])
    assert recovered.confidence > 0.9
    assert np.array_equal(mapper.decode(recovered.belief).grid, grid)


@pytest.mark.slow
def test_it_keeps_its_pose_when_a_third_of_the_walls_go():
    tracker = envmap.Tracker(envmap.load("four-rooms"), slip=0.2)
    is_right = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        env = gym.make("MiniGrid-FourRooms-v0").unwrapped
        track = tracker.reset(env.reset(seed=seed)[0]["image"], start=envmap.pose_of(env))
        for step in range(100):
            if step == 30:
                for x, y in 1 + np.argwhere(rng.random((17, 17)) < 1 / 3):
                    env.grid.set(x, y, None)
            action = rng.integers(2) if env.grid.get(*env.front_pos) else rng.choice(3, p=[0.12, 0.12, 0.76])
            track = tracker.update(
                track, action, env.step(env.actions.done if rng.random() < 0.2 else action)[0]["image"]
            )
            is_right += [track.pose == envmap.pose_of(env)] * (step >= 30)
    assert np.mean(is_right) > 0.9


def test_readings_that_fit_nowhere_leave_the_map_and_lower_the_confidence(mapper):
    rows, _ = slipping_walk(mapper.sensor, steps=30)
    tracker = envmap.Tracker(mapper, slip=0.2)
    track = before = followed(tracker, rows, start=rows[0][2])[-1]
    for static in np.random.default_rng(0).choice(np.uint8([(1, 0, 0), (2, 5, 0), (9, 0, 0)]), (5, 7, 7)):
        track = tracker.update(track, LEFT, static)
    then, now = mapper.decode(before.belief), mapper.decode(track.belief)
    assert track.confidence < 0.1 < before.confidence
    assert np.array_equal(now.grid[then.seen], then.grid[then.seen])


def test_tracks_are_values_that_do_not_grow():
    mapper = envmap.load("crossing-noisy")
    rows, _ = slipping_walk(mapper.sensor, steps=60)
    tracker, before = envmap.Tracker(mapper, slip=0.2, particles=2), torch.get_rng_state()
    tracks = followed(tracker, rows, start=rows[0][2])
    assert followed(tracker, rows[10:21], tracks[10])[-1] == tracks[20] != tracks[21]
    assert max(len(track.particles[0]) for track in tracks) == 2
    assert torch.equal(before, torch.get_rng_state())
    assert len(pickle.dumps(tracks[-1])) < 1.05 * len(pickle.dumps(tracks[10]))


def test_resampling_is_unbiased():
    weights, rng, totals = np.array([0.5, 0.3, 0.1, 0.06, 0.04]), np.random.default_rng(0), np.zeros(5)
    for _ in range(4000):
        rows, kept = priority_sample(weights, 3, rng)
        totals[rows] += kept
    np.testing.assert_allclose(totals / 4000, weights, atol=0.01)


def test_the_wrapper_tracks_above_random_actions(mapper):
    beneath = StochasticActionWrapper(gym.make(CROSSING), prob=0.72)
    np.testing.assert_allclose(motion_beneath(beneath)[FORWARD], [0.04, 0.04, 0.76, 0.04, 0.04, 0.04, 0.04])
    right = {}
    for pose in ("tracked", "dead-reckoning"):
        env = envmap.MapWrapper(beneath, mapper, pose=pose)
        env.reset(seed=2)
        actions = np.random.default_rng(0).choice(3, 80, p=[0.2, 0.3, 0.5])
        right[pose] = np.mean([env.step(action)[4]["pose"] == envmap.pose_of(env) for action in actions])
    assert right["tracked"] > 0.95
    assert right["dead-reckoning"] < 0.5
    assert env.reset(seed=2)[1]["pose_confidence"] == 1


@pytest.mark.parametrize("action", [7, -1, 2.5, "forward", None, True, [1, 2]])
def test_an_unknown_action_is_refused(mapper, action):
    view = stock_walk(steps=0)[0][0]
    tracker = envmap.Tracker(mapper)
    with pytest.raises(envmap.EnvmapError, match="Unknown action"):
        tracker.update(tracker.reset(view, (1, 1, 0)), action, view)


def test_bad_arguments_are_refused(mapper):
    view, general = stock_walk(steps=0)[0][0], envmap.Tracker(envmap.load("minigrid"))
    for call, message in (
        (lambda: envmap.Tracker("crossing"), "Expected a mapper"),
        (lambda: envmap.Tracker(mapper, slip=20), "slip must be less than 1"),
        (lambda: envmap.Tracker(mapper, particles=0), "particles"),
        (lambda: envmap.Tracker(mapper, motion=np.ones((7, 7))), "7x7"),
        (lambda: envmap.Tracker(mapper).reset(view, (11, 1, 0)), "outside"),
        (lambda: envmap.Tracker(mapper).reset(view, belief=mapper.prior(batch=2)), "single belief"),
        (lambda: envmap.Tracker(mapper).update(mapper.prior(), 0, view), "Expected a track"),
        (lambda: general.reset(view, (1, 1, 0)), "size"),
        (lambda: general.reset(view, size=(600, 9)), "Give the start"),
        (lambda: general.update(envmap.Tracker(mapper).reset(view), 0, view), "another mapper"),
    ):
        with pytest.raises(envmap.EnvmapError, match=message):
            call()
