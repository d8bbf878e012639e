"""An agent acts on just what it trained on, and goes by what happened and not by what it asked for."""

import gymnasium as gym
import numpy as np
import pytest
from minigrid import wrappers
from minigrid.utils.baby_ai_bot import GoNextToSubgoal
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO

import envmap
from envmap.agents.ppo import training
from envmap.agents.registry import open_agent
from envmap.core.seeding import rng_for
from envmap.grid.api.loading import runner_for
from envmap.grid.world.actions import DONE, FORWARD
from envmap.grid.world.splits import layouts_at
from envmap.workflows.maps.worlds import Scene
from envmap.worlds.registry import resolve_world

AS_LARGE_AS_ITS_VIEW = "MiniGrid-LavaGapS7-v0"
TINY = {"n_steps": 2, "batch_size": 2, "n_epochs": 1, "device": "cpu", "policy_kwargs": {"net_arch": []}}


@pytest.mark.parametrize(
    "wrap", [gym.Wrapper, wrappers.FullyObsWrapper, wrappers.RGBImgObsWrapper, wrappers.RGBImgPartialObsWrapper]
)
def test_a_model_gets_the_whole_grid_only_if_it_trained_on_that(wrap):
    env = wrappers.ImgObsWrapper(wrap(gym.make(AS_LARGE_AS_ITS_VIEW)))
    model = PPO("MlpPolicy", env, **TINY).learn(2)
    shown = []
    model.predict = lambda observation, state: (shown.append(observation) or 0, None)
    world = resolve_world(AS_LARGE_AS_ITS_VIEW)
    open_agent(model).walk(world, layouts_at(world, [3]), rng_for(0), 1)
    assert np.array_equal(shown[0], env.reset(seed=3)[0])


def test_a_model_that_trained_with_masks_acts_with_them_or_is_refused():
    def make():
        return ActionMasker(wrappers.ImgObsWrapper(gym.make("MiniGrid-Empty-5x5-v0")), lambda env: np.arange(7) < 2)

    model = MaskablePPO("MlpPolicy", make(), **TINY).learn(2)
    with pytest.raises(envmap.EnvmapError, match="trained with masks"):
        envmap.evaluate_agent(model, "MiniGrid-Empty-5x5-v0", episodes=1)
    world = resolve_world(make)
    (walk,) = open_agent(model).walk(world, layouts_at(world, [0]), rng_for(0), 30)
    assert set(walk.actions) == {0, 1}


@pytest.mark.parametrize(
    ("env_id", "may_be_done"), [("MiniGrid-GoToDoor-5x5-v0", True), ("MiniGrid-Empty-5x5-v0", False)]
)
def test_masks_leave_the_actions_that_an_envs_own_rules_may_need(env_id, may_be_done):
    envs = envmap.MapVecEnv(env_id, None, 1, observation="routes", layouts=1)
    env = envmap.MapWrapper(gym.make(env_id), envmap.load("minigrid"))
    envs.reset()
    env.reset(seed=0)
    assert envs.action_masks()[0, DONE] == env.action_masks()[DONE] == may_be_done


def test_without_its_env_the_expert_notices_a_lost_step():
    env = gym.make("MiniGrid-DoorKey-8x8-v0")
    agent = envmap.load_agent("expert")
    for seed in range(4):
        obs, done, forwards = env.reset(seed=seed)[0], False, 0
        agent.reset()
        while not done:
            action = agent(obs)
            forwards += action == FORWARD
            obs, _, done, _, _ = env.step(DONE if action == FORWARD and forwards % 3 == 0 else action)
        walls = agent.estimate.grid[..., 0] == 2
        truth = np.pad(env.unwrapped.grid.encode()[..., 0] == 2, 8, constant_values=True)
        places = np.lib.stride_tricks.sliding_window_view(truth, walls.shape)
        assert ((places != walls) & agent.estimate.seen).sum(axis=(2, 3)).min() == 0


def test_the_bot_gives_up_where_it_would_plan_for_ever(monkeypatch):
    """Before MiniGrid 3.4 it does so by itself, in some of these layouts."""
    world = resolve_world("BabyAI-UnlockToUnlock-v0")
    walks = open_agent("shortest-path").walk(world, layouts_at(world, range(6)), rng_for(0), 10)
    assert max(len(walk.actions) for walk in walks) == 10
    monkeypatch.setattr(GoNextToSubgoal, "replan_before_action", lambda subgoal: subgoal.bot.stack.append(subgoal))
    (stuck,) = open_agent("shortest-path").walk(world, layouts_at(world, [0]), rng_for(0), 10)
    assert len(stuck.actions) == 0


@pytest.mark.slow
def test_a_run_that_learns_nothing_starts_again_up_to_its_limit(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(training, "NEVER_LEARNT", 1.1)
    settings = {"attempts": 3, "envs": 4, "rollout_steps": 64, "batch_size": 256, "idle_steps": 4}
    envmap.train_agent("MiniGrid-Empty-5x5-v0", tmp_path, steps=256, settings=settings)
    assert capsys.readouterr().err.count("so another begins") == 2


def test_no_walk_stops_before_the_goal_is_on_its_map():
    scene = Scene.choose(runner_for("minigrid", "cpu"), "MiniGrid-FourRooms-v0", None)
    for walk in scene.agent("frontier", 0.99, False).walk(scene.world, layouts_at(scene.world, range(8)), rng_for(0)):
        assert (walk.views[..., 0] == 8).any() or walk.truncated
