"""The belief at work: planning, stopping, and as a policy's input and reward."""

import json
import shutil
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import CROSSING, DOOR_KEY, believe, stock_walk
from minigrid.core.constants import OBJECT_TO_IDX
from PIL import Image
from stable_baselines3.common.evaluation import evaluate_policy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import envmap
from envmap.agents.registry import open_agent
from envmap.agents.wrappers import Stopping
from envmap.bundled import shipped
from envmap.config import PlannerConfig, PoseConfig
from envmap.core.seeding import rng_for
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.evaluation.agent_scores import ExplorerScores, error_curves
from envmap.grid.world.actions import FORWARD, LEFT, RIGHT, STOP
from envmap.grid.world.cells import EMPTY, WALL, to_kinds
from envmap.grid.world.sight import Window
from envmap.grid.world.splits import layouts_at
from envmap.worlds.minigrid.agents.expected_gain import PROPERTIES, _reveal, best_move
from envmap.worlds.minigrid.agents.map_planners import InformationGain
from envmap.worlds.registry import resolve_world


def test_on_a_known_map_the_planner_expects_to_see_what_stock_minigrid_shows():
    env = gym.make(CROSSING).unwrapped
    _, poses, grids = stock_walk(steps=80)
    env.reset(seed=0)
    for pose in np.unique(poses, axis=0):
        env.agent_pos, env.agent_dir, left = tuple(pose[:2]), pose[2], np.ones((11, 11))
        _reveal(PROPERTIES[to_kinds(grids[0])], left, pose, Window.ahead(7).offsets, np.empty((7, 7), np.float32), True)
        view = env.gen_obs()["image"]
        shown = [bool((at := env.relative_coords(x, y)) and view[at][0]) for x, y in np.ndindex(11, 11)]
        assert (left == 0).ravel().tolist() == shown


@pytest.mark.slow
@pytest.mark.parametrize(("near", "far", "moves"), [(1, 1, {LEFT, RIGHT}), (1, 3, {FORWARD}), (0, 0, {STOP})])
def test_the_planner_takes_the_most_gain_per_step(near, far, moves):
    # In a corridor, facing east with a view of 3: one cell is 2 turns from sight, the other 8 moves.
    kinds, worth = np.pad(np.full((13, 1), EMPTY), 1, constant_values=WALL), np.zeros((15, 3))
    worth[1, 1], worth[13, 1] = near, far
    assert best_move(PROPERTIES[kinds], worth, np.array([3, 1, 0]), 3, PlannerConfig(patience=3.0)) in moves


@pytest.mark.slow
def test_information_gain_fetches_the_key_and_opens_the_door():
    world = resolve_world(DOOR_KEY)
    for walk in open_agent("information-gain").walk(world, layouts_at(world, range(4)), rng_for(0)):
        grid = stock_walk(DOOR_KEY, walk.layout.seed, actions=walk.actions)[2][-1]
        assert grid[grid[..., 0] == OBJECT_TO_IDX["door"], 2].tolist() == [0]
        assert len(walk.actions) < 60


def test_a_walk_stops_at_the_first_map_that_is_expected_to_be_good_enough(mapper, crossing):
    layouts = layouts_at(crossing, range(6))
    runner = unwrap_mapper(mapper)
    for walk in Stopping(InformationGain(runner), runner, 6.0).walk(crossing, layouts, rng_for(0)):
        views, poses, _ = stock_walk(seed=walk.layout.seed, actions=walk.actions)
        before, after = (mapper.decode(believe(mapper, views[:n], poses[:n])) for n in (-1, None))
        assert after.expected_errors == pytest.approx(121 - after.confidence.sum(), abs=1e-3)
        assert before.expected_errors >= 6
        assert after.expected_errors < 6 or len(walk.actions) > 10


@pytest.mark.parametrize(
    ("name", "env_id"), [("crossing", CROSSING), ("crossing-gru", CROSSING), ("door-key", DOOR_KEY)]
)
def test_error_curves_equal_a_replay_in_stock_minigrid(name, env_id):
    mapper, world = envmap.load(name, "cpu"), resolve_world(env_id)
    walks = open_agent("frontier").walk(world, layouts_at(world, range(3)), rng_for(0), 30)
    for walk, curve in zip(walks, error_curves(unwrap_mapper(mapper), walks, 30, PoseConfig())["wrong"], strict=True):
        belief, wrong = mapper.prior(batch=1), []
        for view, pose, grid in zip(*stock_walk(env_id, walk.layout.seed, actions=walk.actions), strict=True):
            belief = mapper.update(belief, [view], [pose])
            wrong.append((mapper.decode(belief).grid[0] != grid).any(axis=2).sum())
        assert curve.tolist() == wrong + wrong[-1:] * (31 - len(wrong))


def test_explorers_metrics_on_a_case_worked_by_hand():
    wrong = np.array([[4, 2, 0, 1], [9, 3, 3, 3]])
    rates = ExplorerScores({"wrong": wrong, "expected": wrong / 4, "steps": np.array([3, 1])}, 0.5).rates()
    assert [rates[name].tolist() for name in ("map_error", "steps_to_exact_map", "stopped")] == [[1, 3], [2, 3], [1, 0]]


@pytest.mark.slow
def test_explore_finds_information_gain_ahead_and_knowing_when_to_stop(cli):
    result = cli.json("explore", "four-rooms", "--episodes", 20, "--until-errors", 0.5, "--split", "valid")
    random, frontier, planner = (result["agents"][name] for name in ("random", "frontier", "information-gain"))
    lead = planner["difference"]["map_error"]
    assert lead["mean"] == pytest.approx(planner["map_error"]["mean"] - frontier["map_error"]["mean"])
    assert lead["mean"] + lead["ci95"] < 0 < random["difference"]["map_error"]["mean"]
    assert planner["stopped"]["mean"] == 1
    assert planner["wrong_cells"]["mean"] <= 0.2
    with open(result["results"]) as file, Image.open(result["gif"]) as gif, Image.open(result["plot"]) as plot:  # noqa: PTH123
        assert json.load(file) == result
        assert gif.n_frames > 10
        assert np.asarray(plot).std() > 10


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_the_belief_input_is_the_map_as_the_agent_faces_it(mapper):
    env = envmap.MapWrapper(gym.make(CROSSING), mapper, observation="belief", information_bonus=1.0, window=5)
    env.reset(seed=0)
    obs, *_, info = env.step(RIGHT)  # at (1, 1), facing south: its right is west
    cells, estimate = obs[:150].reshape(5, 5, 6), info["map"]
    for across, down in np.ndindex(5, 5):
        x, y = 1 - (across - 2), 1 + (2 - down)
        if min(x, y) < 0:
            assert not cells[across, down].any()
            continue
        bits = min(1, estimate.entropy[x, y] / np.log(2))
        assert cells[across, down, :4].argmax() == (estimate.grid[x, y, 0] == OBJECT_TO_IDX["wall"])
        expected = [estimate.confidence[x, y], float(estimate.seen[x, y]), bits]
        assert [cells[across, down, :4].max(), *cells[across, down, 4:]] == pytest.approx(expected, abs=1e-5)
    assert obs.dtype == np.float32
    assert obs[150:] == pytest.approx([1 / 11, 1 / 11, 0, 1, 0, 0])
    check_env(env, skip_render_check=True)


def test_the_bonus_adds_up_to_the_fall_in_entropy_and_is_kept_apart(mapper, crossing):
    env = envmap.MapWrapper(gym.make(CROSSING), mapper, information_bonus=0.5)
    (walk,), first = (
        open_agent("shortest-path").walk(crossing, layouts_at(crossing, [0]), rng_for(0)),
        env.reset(seed=0)[1],
    )
    steps = [env.step(action) for action in walk.actions]
    last = steps[-1][-1]
    assert last["intrinsic_return"] == pytest.approx(0.5 * (first["map"].entropy.sum() - last["map"].entropy.sum()))
    assert last["task_return"] == pytest.approx(1 - 0.9 * len(steps) / 484)
    assert "image" in steps[0][0]
    assert sum(step[1] for step in steps) == pytest.approx(last["task_return"] + last["intrinsic_return"])


@pytest.mark.parametrize(("name", "env_id", "actions"), [("crossing", CROSSING, 3), ("door-key", DOOR_KEY, 6)])
def test_the_batched_form_equals_the_wrapper_across_resets(name, env_id, actions):
    mapper, options = envmap.load(name, "cpu"), {"observation": "belief", "information_bonus": 0.3}
    batched = envmap.MapVecEnv(env_id, mapper, 3, layouts=1, env_args={"max_steps": 25}, **options)
    envs, seed = (
        [envmap.MapWrapper(gym.make(env_id, max_steps=25), mapper, **options) for _ in range(3)],
        batched._batch.bank[0].seed,
    )
    np.testing.assert_allclose(batched.reset(), [env.reset(seed=seed)[0] for env in envs], atol=1e-3)
    for chosen in rng_for(0).integers(actions, size=(60, 3)):
        for env, action, obs, reward, done, info in zip(envs, chosen, *batched.step(chosen), strict=True):
            own, paid, terminated, truncated, told = env.step(action)
            assert done == (terminated or truncated)
            assert reward == pytest.approx(paid, abs=1e-3)
            assert all(info[key] == pytest.approx(told[key], abs=1e-3) for key in told.keys() - {"map"})
            if done:
                np.testing.assert_allclose(info["terminal_observation"], own, atol=1e-3)
                own, _ = env.reset(seed=seed)
            np.testing.assert_allclose(obs, own, atol=1e-3)
    assert np.array_equal(batched.estimate.seen[-1], told["map"].seen)


@pytest.mark.slow
def test_an_agent_learns_from_the_information_bonus_and_keeps_its_mapper(cli, tmp_path, short_films):
    shutil.copytree(shipped("mapper")["crossing"], tmp_path / "mine")
    options = ("--role", "explorer", "--input", "belief", "--bonus", "information", "--mapper", "mine")
    cli.json("agent", "train", *options, "--steps", 45_000, "--out", "agent")
    shutil.rmtree(tmp_path / "mine")
    rows = cli.json("explore", "crossing", "--agents", "random,agent", "--episodes", 150, "--steps", 20)["agents"]
    assert rows["agent"]["difference"]["map_error"]["mean"] < -rows["agent"]["difference"]["map_error"]["ci95"]
    board = EventAccumulator(str(tmp_path / "agent/tensorboard")).Reload()
    task, intrinsic = (board.Scalars(f"rollout/{name}_return")[-1].value for name in ("task", "intrinsic"))
    assert task == 0 < intrinsic
    assert "11x11" in cli.error("agent", "eval", "agent", "--env", DOOR_KEY)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"observation": "map"}, "observation must be"), ({"window": 4}, "odd"), ({"information_bonus": "1"}, "per nat")],
)
def test_bad_options_are_named(mapper, options, message):
    for make, env in ((envmap.MapWrapper, gym.make(CROSSING)), (envmap.MapVecEnv, CROSSING)):
        with pytest.raises(envmap.EnvmapError, match=message):
            make(env, mapper, **options)


def test_the_batched_envs_keep_a_time_limit_and_sb3_reports_the_tasks_return_alone(mapper):
    envs = envmap.MapVecEnv(CROSSING, mapper, 2, information_bonus=1.0, layouts=2, env_args={"max_episode_steps": 5})
    turning = SimpleNamespace(predict=lambda obs, **_: (np.ones(len(obs), int), None))
    assert evaluate_policy(turning, envs, 2, return_episode_rewards=True) == ([0, 0], [5, 5])
