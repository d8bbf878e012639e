"""Policies that were trained on a mapper's observations go back into the commands."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import CROSSING
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import envmap
from envmap.agents.registry import open_agent
from envmap.core.seeding import rng_for
from envmap.grid.world.splits import layouts_at


class Recorder:
    """An SB3-like model that walks in circles and keeps what it is shown."""

    def __init__(self, space):
        self.observation_space = space
        self.action_space = gym.spaces.Discrete(7)
        self.shown = []

    def predict(self, observations, state=None):
        self.shown.append(observations[0].copy())
        return np.array([2 if len(self.shown) % 3 else 1]), None


@pytest.mark.parametrize("observation", ["belief", "view+belief", "latent", "picture"])
def test_a_policy_is_shown_what_the_wrapper_showed_it(observation, mapper, crossing):
    env = envmap.MapWrapper(gym.make(CROSSING), mapper, observation=observation, window=5)
    model = Recorder(env.observation_space)
    (walk,) = open_agent(model).walk(crossing, layouts_at(crossing, [3]), rng_for(0), 6)
    wrapped = [env.reset(seed=3)[0], *(env.step(int(action))[0] for action in walk.actions[:-1])]
    assert all(map(env.observation_space.contains, wrapped))
    np.testing.assert_allclose(
        np.float32(model.shown), np.float32(wrapped), atol=1.0 if observation == "picture" else 1e-3
    )


@pytest.mark.slow
def test_a_cnn_policy_trains_on_pictures_and_its_zip_goes_into_the_commands(cli, mapper):
    envs = envmap.MapVecEnv(CROSSING, mapper, 2, observation="picture", layouts=4)
    PPO("CnnPolicy", envs, n_steps=4, batch_size=8, n_epochs=1, device="cpu").learn(8).save("cnn.zip")
    assert [image.ndim for image in envs.get_images()] == [3, 3]
    trusted = ("cnn.zip", "--allow-pickle")
    assert cli.json("agent", "eval", *trusted, "--episodes", 1)["env"] == CROSSING
    assert "cnn.zip" in cli.json("explore", "crossing", "--agents", *trusted, "--episodes", 1, "--steps", 2)["agents"]
    assert cli.json("render", "crossing", "--agent", *trusted, "--steps", 2, "--out", "map.gif")["steps"] == 2


def test_evaluate_policy_leaves_the_bonus_out(mapper):
    envs = envmap.MapVecEnv("MiniGrid-SimpleCrossingS11N5-v0", mapper, 1, information_bonus=1.0, layouts=4)
    envs.reset()
    assert envs.step(np.array([1]))[1][0] != 0

    class Spinner:
        def predict(self, observations, **_):
            return np.array([1]), None

    assert evaluate_policy(Spinner(), envs, n_eval_episodes=1)[0] == 0


@pytest.mark.parametrize("observation", ["belief", "view+belief"])
def test_a_zip_from_before_policies_named_their_input_is_shown_what_it_was(observation, mapper, crossing, tmp_path):
    env = envmap.MapWrapper(gym.make(CROSSING), mapper, observation=observation, window=5)
    del env.observation_space.envmap_input
    model = PPO("MlpPolicy", env, n_steps=4, batch_size=4, n_epochs=1, device="cpu", seed=0).learn(4)
    model.policy.action_net.weight.data *= 1e7  # so that sampling always takes the best action
    model.save(tmp_path / "old.zip")
    agent = open_agent(tmp_path / "old.zip", allow_pickle=True)
    assert agent.note is None
    if observation == "view+belief":
        with pytest.raises(envmap.EnvmapError, match="No observation of envmap's fits"):
            agent.check_fits(crossing)
        return
    (walk,) = agent.walk(crossing, layouts_at(crossing, [3]), rng_for(0), 6)
    assert (agent.note.observation, agent.note.window, agent.note.mapper) == (observation, 5, "crossing")
    obs, _ = env.reset(seed=3)
    for action in walk.actions:
        assert model.predict(obs, deterministic=True)[0] == action
        obs = env.step(int(action))[0]
