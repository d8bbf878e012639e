"""`MapWrapper` among other wrappers and inside vector envs."""

import copy
import io
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import CROSSING, believe, stock_walk
from minigrid.wrappers import ImgObsWrapper, RGBImgObsWrapper, RGBImgPartialObsWrapper, ViewSizeWrapper
from PIL import Image
from stable_baselines3.common.vec_env import DummyVecEnv

import envmap


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_the_wrapper_maps_each_episode_afresh_whatever_the_observation(mapper):
    env = envmap.MapWrapper(RGBImgObsWrapper(gym.make(CROSSING)), mapper)
    for seed in (0, 1):
        _, info = env.reset(seed=seed)
        for action in (1, 2, 2, 0):
            *_, info = env.step(action)
        assert info["map"] == mapper.decode(believe(mapper, *stock_walk(seed=seed, actions="1220")[:2]))
    check_env(envmap.MapWrapper(gym.make(CROSSING), mapper), skip_render_check=True)


def short_episodes(mapper):
    """Two steps each, so that turning on the spot sees three of the four ways."""
    return lambda: ImgObsWrapper(envmap.MapWrapper(gym.make(CROSSING, max_steps=2), mapper))


def assert_maps_only_this_episode(estimate, env, mapper):
    """Against a belief made from scratch of the right turns taken so far."""
    env, views, poses = env.unwrapped, [], []
    for direction in range(env.step_count + 1):
        env.agent_dir = direction
        views.append(env.gen_obs()["image"])
        poses.append(envmap.pose_of(env))
    assert estimate == mapper.decode(believe(mapper, views, poses))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_gymnasiums_vector_envs_never_mix_episodes(mapper, mode):
    envs = SyncVectorEnv([short_episodes(mapper)] * 2, autoreset_mode=mode)
    envs.reset(seed=0)
    for _ in range(7):
        for estimate, env in zip(envs.step([1, 1])[-1]["map"], envs.envs, strict=True):
            assert_maps_only_this_episode(estimate, env, mapper)


def test_sb3s_vector_env_never_mixes_episodes(mapper):
    envs = DummyVecEnv([short_episodes(mapper)] * 2)
    envs.seed(0)
    envs.reset()
    for step in range(1, 6):
        *_, dones, infos = envs.step(np.array([1, 1]))
        for n, env in enumerate(envs.envs):
            assert_maps_only_this_episode((envs.reset_infos if dones[n] else infos)[n]["map"], env, mapper)
        if step == 2:
            assert infos[1]["map"] == mapper.decode(believe(mapper, *stock_walk(seed=1, actions="11")[:2]))


def test_a_reset_beneath_the_wrapper_starts_a_new_map(mapper):
    env = envmap.MapWrapper(gym.wrappers.Autoreset(gym.make(CROSSING, max_steps=2)), mapper)
    env.reset(seed=0)
    for _ in range(7):
        assert_maps_only_this_episode(env.step(1)[-1]["map"], env, mapper)


def test_a_notebook_shows_an_estimate_as_a_picture(mapper):
    single, batch = (Image.open(io.BytesIO(mapper.decode(mapper.prior(batch=n))._repr_png_())) for n in (None, 2))
    assert batch.width == single.width
    assert batch.height > 2 * single.height
    assert (np.asarray(single) @ (-1, 1, -1) > 80).any()  # the goal


class Blackout(gym.ObservationWrapper):
    def observation(self, obs):
        return obs | {"image": np.zeros_like(obs["image"])}


def seen_after_a_turn(env):
    env.reset(seed=0)
    return env.step(1)[-1]["map"].seen.sum()


@pytest.mark.parametrize(
    ("wrap", "message", "most_seen"),
    [(Blackout, "changes the view", 1), (lambda env: ViewSizeWrapper(env, 3), "changes the view", 14)],
)
def test_a_changed_view_beneath_the_wrapper_is_refused_or_else_used(wrap, message, most_seen):
    general = envmap.load("minigrid")
    room = "MiniGrid-Empty-8x8-v0"
    with pytest.raises(envmap.EnvmapError, match=f"{message}.*view='observation'"):
        seen_after_a_turn(envmap.MapWrapper(wrap(gym.make(room)), general))
    by_default = seen_after_a_turn(envmap.MapWrapper(gym.make(room), general))
    assert seen_after_a_turn(envmap.MapWrapper(wrap(gym.make(room)), general, view="observation")) <= most_seen
    assert most_seen < by_default


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_wrapper_reads_pixels_itself_as_it_would_be_given_them():
    pixels = envmap.load("crossing-pixels")
    own = envmap.MapWrapper(RGBImgPartialObsWrapper(gym.make(CROSSING)), pixels)
    given = envmap.MapWrapper(RGBImgPartialObsWrapper(gym.make(CROSSING)), pixels, view="observation")
    assert seen_after_a_turn(own) == seen_after_a_turn(given) > 3
    assert own.belief == given.belief


def test_the_wrappers_noise_follows_the_seed():
    env = envmap.MapWrapper(gym.make(CROSSING), envmap.load("crossing-noisy"))
    seen_after_a_turn(env)
    first = env.belief
    seen_after_a_turn(env)
    assert env.belief == first


def test_the_wrappers_spec_goes_through_json_and_makes_the_same_env(mapper):
    env = envmap.MapWrapper(gym.make(CROSSING), mapper)
    again = gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    assert again.reset(seed=0)[1]["map"] == env.reset(seed=0)[1]["map"]


@pytest.mark.parametrize("name", ["crossing", "crossing-noisy"])
def test_maps_that_are_read_late_equal_those_drawn_at_once(name, monkeypatch):
    mapper = envmap.load(name, "cpu")
    lazy, eager = (envmap.MapWrapper(gym.make(CROSSING), mapper, information_bonus=bonus) for bonus in (0, 1))
    lazy.reset(seed=0), eager.reset(seed=0)
    with monkeypatch.context() as patch:
        patch.setattr(mapper, "update", None)  # a call would fail
        steps = [lazy.step(action) for action in (1, 2, 2, 0, 2, 1)]
        copies = [copy.deepcopy(step[4]) for step in steps]
    for step in steps:
        step[0]["image"][:] = 0
    expected = [eager.step(action)[4]["map"] for action in (1, 2, 2, 0, 2, 1)]
    assert pickle.loads(pickle.dumps(steps[3][4]["map"])) == expected[3]
    assert [step[4]["map"] for step in steps[::-1]] == expected[::-1]
    assert lazy.belief == eager.belief
    steps[0][4]["map"].grid[:] = 0
    assert [each["map"] for each in copies] == expected
    assert np.array_equal(copies[1]["map"].probability("wall"), expected[1].probability("wall"))
