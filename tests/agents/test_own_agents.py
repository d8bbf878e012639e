"""Agents that the user brings: a Python policy, or a stable-baselines3 zip."""

import itertools
import sys

import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import FlatObsWrapper, ImgObsWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import envmap
from envmap.core.seeding import borrowed_generators
from envmap.grid.data.shards import StoredEpisodes

EMPTY = "MiniGrid-Empty-5x5-v0"


def along_the_wall(obs):
    return 1 if obs["image"][3, 5, 0] == 2 else 2


class Scripted:
    def __init__(self):
        self.actions = itertools.cycle((2, 2, 1, 2, 2))

    def __call__(self, obs):
        return next(self.actions)


def speechless(obs):
    return None


@pytest.mark.parametrize("policy", ["along_the_wall", "Scripted"])
def test_a_python_policy_walks(cli, policy):
    result = cli.json("agent", "eval", f"test_own_agents:{policy}", "--env", EMPTY, "--episodes", 3)
    assert result["success"]["mean"] == result["path_ratio"]["mean"] == 1


def test_a_policy_that_gives_no_action_is_named(cli):
    error = cli.error("collect", "--env", EMPTY, "--support", "test_own_agents:speechless", "--out", "data")
    assert "speechless returned None" in error


def test_a_stored_plan_never_imports_its_agent(cli, tmp_path):
    own = ("--support", "test_own_agents:along_the_wall")
    cli.json("collect", "--env", EMPTY, *own, "--episodes", 2, "--out", "data")
    assert " ".join(own) in cli.error("collect", "--out", "data", "--resume")
    assert StoredEpisodes(tmp_path / "data")[0].support.actions.tolist() == [2, 2, 1, 2, 2]


@pytest.mark.parametrize("wrapper", [ImgObsWrapper, FlatObsWrapper])
def test_an_sb3_zip_acts_as_sb3_would_and_only_with_the_flag(cli, tmp_path, wrapper):
    env = wrapper(gym.make("MiniGrid-LavaGapS5-v0", max_steps=12))
    model = PPO("MlpPolicy", env, seed=0, device="cpu")
    model.policy.action_net.weight.data *= 1e7  # so that sampling always takes the best action
    model.save(tmp_path / "mine.zip")
    world = ("--env", "MiniGrid-LavaGapS5-v0", "--env-args", '{"max_steps": 12}')
    collect = ("collect", *world, "--support", "mine.zip", "--episodes", 3, "--out", "data")
    assert "--allow-pickle" in cli.error(*collect)
    assert not (tmp_path / "data").exists()
    cli.json(*collect, "--allow-pickle")
    for episode in StoredEpisodes(tmp_path / "data"):
        obs, _ = env.reset(seed=episode.support.layout.seed)
        for action in episode.support.actions:
            assert np.array_equal(model.predict(obs, deterministic=True)[0], action)
            obs = env.step(action)[0]


def test_a_zip_that_does_not_fit_is_named(cli, tmp_path):
    PPO("MlpPolicy", "CartPole-v1", device="cpu").save(tmp_path / "pole.zip")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "pole.zip").read_bytes()[:999])
    render = ("render", "crossing", "--out", "walk.gif", "--allow-pickle", "--agent")
    assert "observations of shape (4,)" in cli.error(*render, "pole.zip")
    assert "Cannot open cut.zip" in cli.error(*render, "cut.zip")


def scaled(env, high):
    space = gym.spaces.Box(0, high, (7, 7, 3), np.float32)
    return gym.wrappers.TransformObservation(ImgObsWrapper(env), lambda view: view.astype(np.float32) / 10, space)


def channels_first(env):
    space = gym.spaces.Box(0, 255, (3, 7, 7), np.float32)
    return gym.wrappers.TransformObservation(ImgObsWrapper(env), lambda view: view.T.astype(np.float32), space)


@pytest.mark.parametrize(
    ("wrap", "steps", "message"),
    [
        (lambda env: VecNormalize(DummyVecEnv([lambda: ImgObsWrapper(env)])), 8, "normalised"),
        (lambda env: VecNormalize(DummyVecEnv([lambda: FlatObsWrapper(env)])), 8, "normalised"),  # keeps its space
        (lambda env: scaled(env, 255), 8, "rescaled"),
        (lambda env: scaled(env, 1), 0, r"Box\(0.0, 1.0"),
        (channels_first, 0, r"shape \(3, 7, 7\)"),
    ],
)
def test_a_model_is_never_given_observations_of_another_kind(tmp_path, wrap, steps, message):
    with borrowed_generators():
        model = PPO("MlpPolicy", wrap(gym.make(EMPTY)), n_steps=8, batch_size=8, n_epochs=1, device="cpu")
        (model.learn(steps) if steps else model).save(tmp_path / "mine.zip")
    for agent in (model, tmp_path / "mine.zip"):
        with pytest.raises(envmap.EnvmapError, match=message):
            envmap.evaluate_agent(agent, EMPTY, episodes=1, allow_pickle=True)


@pytest.mark.parametrize("file", ["my_policy.py", "deep/other_policy.py"])
def test_a_policy_may_be_named_by_its_file(cli, tmp_path, monkeypatch, file):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "deep").mkdir()
    for name in (file, "random.py"):
        (tmp_path / name).write_text("def policy(obs):\n    return 1 if obs['image'][3, 5, 0] == 2 else 2")
    assert cli.json("agent", "eval", f"{file}:policy", "--env", EMPTY, "--episodes", 1)["success"]["mean"] == 1
    assert "another module is called random" in cli.error("agent", "eval", "random.py:policy")
