"""Agents that the user brings: a Python policy, or a stable-baselines3 zip."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import FlatObsWrapper, ImgObsWrapper
from stable_baselines3 import PPO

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
    assert "--allow-pickle" in cli.error(*collect) and not (tmp_path / "data").exists()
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
