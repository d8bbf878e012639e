"""Every job from Python, with envs, agents and learners as objects."""

import importlib
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from helpers import DOOR_KEY, SMALL, same_weights, stock_walk
from minigrid.core.world_object import Wall
from minigrid.envs import LavaGapEnv
from minigrid.wrappers import ImgObsWrapper, ViewSizeWrapper
from stable_baselines3 import PPO

import envmap
from envmap import EnvmapError
from envmap.agents.pairs import AgentPair
from envmap.grid.mapping.loading import open_runner
from envmap.learners.protonet import ProtoNet
from envmap.workflows.maps.watch import LiveWalk
from envmap.workflows.maps.worlds import Scene
from envmap.worlds.minigrid.agents.simple import RandomAgent
from envmap.worlds.minigrid.references.baselines import Occupancy

TINY = "MiniGrid-LavaGapS6-v0"
QUICK = {"steps": 2, "settings": {"validation_tasks": 1, "episodes_per_round": 16}}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def turn_left(obs):
    return 0


class Mirrored(gym.ActionWrapper):
    def action(self, action):
        return {0: 1, 1: 0}.get(action, action)


@pytest.mark.parametrize("imports", ["envmap, gymnasium", "gymnasium, envmap", "envmap, minigrid, gymnasium"])
def test_importing_envmap_is_enough_for_gym_make(imports):
    code = f"import sys, {imports}; print(gymnasium.make('{TINY}').unwrapped.width, 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "6 False\n"


def test_the_version(cli):
    assert cli.run("--version")[:2] == (0, f"envmap {envmap.__version__}\n")


@pytest.mark.slow
def test_a_function_returns_what_its_command_prints(cli):
    assert envmap.evaluate_agent("random", TINY, episodes=2) == cli.json(
        "agent", "eval", "random", "--env", TINY, "--episodes", 2
    )
    assert envmap.render("crossing", "a.gif", steps=2) == cli.json("render", "crossing", "--out", "a.gif", "--steps", 2)
    explored = envmap.explore("crossing", agents=["random"], episodes=2, steps=2)
    assert explored == cli.json("explore", "crossing", "--agents", "random", "--episodes", 2, "--steps", 2)


@pytest.mark.slow
def test_an_env_from_gym_make_trains_as_its_id_and_its_run_opens_alone(tmp_path):
    env = ImgObsWrapper(gym.make(TINY, agent_view_size=5))
    envmap.train(TINY, "id", env_args={"agent_view_size": 5}, **QUICK)
    for out, given in (("env", env), ("function", lambda: gym.make(TINY, agent_view_size=5)), ("same", lambda: env)):
        envmap.train(given, out, **QUICK)
        assert same_weights(tmp_path / "id", tmp_path / out)
    assert envmap.evaluate("env", episodes=1)["env"] == TINY
    with pytest.raises(EnvmapError, match="no pose yet"):
        envmap.pose_of(env)  # the user's own env was never reset


@pytest.mark.slow
def test_an_env_with_no_id_must_be_given_again():
    env = LavaGapEnv(size=7)
    assert envmap.train(env, "run", split="seed", **QUICK)["env"] == "<LavaGapEnv>"
    assert envmap.evaluate("run", env, episodes=1)["cell_accuracy"]["n"] == 1
    assert envmap.load("run").size == (7, 7)
    with pytest.raises(EnvmapError, match=r"env object <LavaGapEnv>.*env="):
        envmap.evaluate("run")


def test_an_env_that_was_changed_after_gym_make_is_taken_as_it_is():
    env = gym.make(TINY)
    env.unwrapped.max_steps = 3
    envmap.collect(env, "data", episodes=2, support=turn_left)
    assert [len(episode.actions) for episode in envmap.read_episodes("data")] == [3, 3]
    assert envmap.train(env, "run", data="data", **QUICK)["steps"] == 2


def test_a_wrapper_that_changes_the_rules_is_obeyed():
    envmap.collect(Mirrored(gym.make(TINY, max_episode_steps=2)), "data", episodes=1, support=turn_left)
    assert envmap.read_episodes("data")[0].poses[:, 2].tolist() == [0, 1, 2]


def test_stored_episodes_are_what_stock_minigrid_shows():
    envmap.collect(DOOR_KEY, "data", episodes=3)
    episodes = envmap.read_episodes("data")
    assert len(episodes) == len(list(episodes)) == 3
    assert [e.seed for e in episodes[1:]] == [
        episodes[1].seed,
        episodes[-1].seed,
    ]
    for episode in (episodes[0], episodes[2].query):
        views, poses, grids = stock_walk(DOOR_KEY, episode.seed, actions=episode.actions)
        assert np.array_equal(episode.views, views)
        assert np.array_equal(episode.poses, poses)
        assert np.array_equal(episode.grid, grids[0])


def test_agents_may_be_functions_classes_and_sb3_models():
    class ToTheGoal:
        def __init__(self):
            self.actions = iter((2, 2, 1, 2, 2))

        def __call__(self, obs):
            return next(self.actions)

    empty = gym.make("MiniGrid-Empty-5x5-v0", max_steps=9)
    result = envmap.evaluate_agent(ToTheGoal, empty, episodes=2)
    assert (result["agent"], result["success"]["mean"], result["path_ratio"]["mean"]) == ("<ToTheGoal>", 1, 1)

    model = PPO("MlpPolicy", ImgObsWrapper(empty), device="cpu")
    model.policy.action_net.bias.data[0] = 100  # always left
    agents = [model, lambda obs: 0, lambda obs: 2]
    rows = envmap.explore(envmap.load("crossing"), agents=agents, episodes=2, steps=3)["agents"]
    assert list(rows) == ["<PPO>", "<lambda>", "<lambda> 3"]
    assert rows["<PPO>"]["map_error"] == rows["<lambda>"]["map_error"] != rows["<lambda> 3"]["map_error"]


@pytest.mark.slow
def test_a_run_with_an_agent_object_resumes_only_with_it():
    envmap.train(TINY, "run", support=turn_left, **QUICK)
    with pytest.raises(EnvmapError, match=r"agent object <turn_left>.*support="):
        envmap.train(out="run", resume=True)
    assert envmap.train(out="run", support=turn_left, resume=True)["steps"] == 2


@pytest.mark.slow
def test_a_comparison_of_objects_runs_in_this_process_and_says_why():
    class Mine(ProtoNet):
        pass

    options = QUICK | {"seeds": 1, "episodes": 2}
    rows = envmap.compare(LavaGapEnv(size=6), "table", learners=["protonet", Mine], **options)["learners"]
    ours, mine = list(rows.values())[:2]
    assert mine["status"] == "ok"
    assert mine["cell_accuracy"] == ours["cell_accuracy"]
    for objects in ({"learners": [Mine]}, {"support": turn_left}, {"env": LavaGapEnv(size=6)}):
        with pytest.raises(EnvmapError, match="only in this process, so jobs must be 1"):
            envmap.compare(**{"env": TINY, "out": "other", "jobs": 2} | objects, **options)


@pytest.mark.slow
def test_an_agent_trains_on_an_env_object_with_a_loaded_mapper():
    env = LavaGapEnv(size=5)
    mapper = envmap.load("minigrid")
    envmap.train_agent(env, "agent", input="belief", mapper=mapper, steps=64, settings={"envs": 2, "batch_size": 32})
    own = envmap.load("agent/own-mapper")
    assert own.decode(mapper.prior((5, 5))) == mapper.decode(mapper.prior((5, 5)))


@pytest.mark.slow
def test_explore_and_watch_keep_to_the_split_that_the_mapper_was_trained_with(monkeypatch):
    envmap.train(SMALL, "run", split="seed", **QUICK)
    seeds = []
    walk = RandomAgent.walk

    def noting(agent, world, layouts, *rest):
        seeds.extend(layout.seed for layout in layouts)
        return walk(agent, world, layouts, *rest)

    monkeypatch.setattr(RandomAgent, "walk", noting)
    envmap.explore("run", agents="random", episodes=20, steps=1)
    live = LiveWalk(Scene.choose(open_runner("run"), None, None), None, "", seed=0)
    seeds += [next(live.layouts).seed for _ in range(20)]
    assert len(seeds) == 40
    assert {seed % 10 for seed in seeds} == {0, 1}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: envmap.train(7, "run"), "env must be"),
        (lambda: envmap.train(TINY), "out="),
        (lambda: envmap.train(gym.make("CartPole-v1"), "run"), "not a MiniGrid env"),
        (lambda: envmap.train(lambda: None, "run"), "not a MiniGrid env"),
        (lambda: envmap.train(gym.make(TINY), "run", env_args={"size": 5}), "go with an env's id"),
        (lambda: envmap.train(ViewSizeWrapper(gym.make(TINY), 3), "run"), "agent_view_size"),
        (lambda: envmap.train(TINY, "run", learner=dict), "subclass of Learner"),
        (lambda: envmap.train(TINY, "run", steps=True), "steps must"),
        (lambda: envmap.evaluate("crossing", support=7), "cannot be called"),
        (lambda: envmap.read_episodes("absent"), "episodes.json"),
    ],
)
def test_bad_arguments_are_named_and_write_nothing(call, message, tmp_path):
    with pytest.raises(EnvmapError, match=message):
        call()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_arguments_as_yaml_and_numpy_give_them_mean_the_same(tmp_path):
    envmap.train(TINY, "plain", learning_rate=0.001, width=8, env_args={"agent_view_size": 5}, **QUICK)
    for out, env_args in (("numpy", {"agent_view_size": np.int64(5)}), ("json", '{"agent_view_size": 5}')):
        envmap.train(TINY, out, learning_rate="1e-3", width=np.int32(8), env_args=env_args, force=None, **QUICK)
        assert (tmp_path / out / "mapper.json").read_text() == (tmp_path / "plain/mapper.json").read_text()
    assert "against" not in envmap.evaluate("plain", episodes=1, against=None)


def test_env_args_that_no_file_can_hold_leave_no_folder(tmp_path):
    with pytest.raises(EnvmapError, match="pass the env itself"):
        envmap.collect(TINY, "data", env_args={"obstacle_type": Wall})
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_scoring_holds_only_some_of_the_tasks_at_a_time(monkeypatch):
    whole = envmap.evaluate("constant", TINY, episodes=60, against=["occupancy"])
    made = []
    episodes = AgentPair.episodes
    monkeypatch.setattr(AgentPair, "episodes", lambda *args: made.append(None) or episodes(*args))
    predict = Occupancy.predict
    rounds_made = []
    monkeypatch.setattr(Occupancy, "predict", lambda *args: rounds_made.append(len(made)) or predict(*args))
    monkeypatch.setattr(importlib.import_module("envmap.workflows.maps.evaluate"), "TASKS_AT_ONCE", 20)
    assert envmap.evaluate("constant", TINY, episodes=60, against=["occupancy"]) == whole
    assert rounds_made == [1, 2, 3]
