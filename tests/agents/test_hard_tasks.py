"""Keys, doors and boxes: the simulator, the oracle, routes, masks and the expert, against stock MiniGrid."""

import copy
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from helpers import DOOR_KEY
from minigrid.core.world_object import Ball, Box, Door, Key
from sb3_contrib import MaskablePPO

import envmap
from envmap.agents.registry import open_agent
from envmap.core.seeding import rng_for
from envmap.grid.world.splits import layouts_at
from envmap.worlds.minigrid.policy.routes import PER_ROUTE, ROUTES, action_masks
from envmap.worlds.minigrid.simulator import Simulator
from envmap.worlds.registry import resolve_world

UNLOCK_PICKUP = "MiniGrid-UnlockPickup-v0"
MAZE = "MiniGrid-ObstructedMaze-1Dlhb-v0"
HARD = ["MiniGrid-Unlock-v0", UNLOCK_PICKUP, "MiniGrid-BlockedUnlockPickup-v0", "MiniGrid-KeyCorridorS3R3-v0", MAZE]


def play(policy, env, seed):
    """The actions of one episode, and its last reward."""
    observation, _ = env.reset(seed=seed)
    policy.reset()
    actions = []
    while True:
        actions.append(policy(observation))
        observation, reward, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            return actions, reward


@pytest.mark.parametrize("env_id", [*HARD, "MiniGrid-ObstructedMaze-2Dlhb-v1"])
def test_the_simulator_equals_stock_step_for_step(env_id):
    """The oracle leads to every door, box and ending, and random actions mishandle them on the way."""
    world = resolve_world(env_id, {"max_steps": 150})
    bank = list(layouts_at(world, range(12)))
    ours = world.start_batch(bank)
    stock = world.start_batch(bank, needs_envs=True)
    assert isinstance(ours, Simulator)
    rng = np.random.default_rng(0)
    oracle = open_agent("shortest-path").start(ours, rng)
    active = np.ones(12, bool)
    wins = 0
    while active.any():
        is_random = rng.random(12) < np.linspace(0, 0.6, 12)
        actions = np.where(is_random, rng.integers(7, size=12), oracle(ours.readings, ours.poses))
        outcome = ours.step(actions, active)
        expected = stock.step(actions, active)
        np.testing.assert_allclose(np.array(outcome)[:, active], np.array(expected)[:, active])
        for name in ("readings", "poses", "grids"):
            assert np.array_equal(getattr(ours, name), getattr(stock, name))
        wins += (expected.rewards[active] > 0).sum()
        active &= ~expected.terminated & ~expected.truncated
    assert wins >= 2


def fewest_actions(env):
    """By a breadth-first search over stock MiniGrid's own states."""
    env.gen_obs = dict

    def state(world):
        held = world.carrying and world.carrying.encode()
        return (
            tuple(world.agent_pos),
            world.agent_dir,
            held,
            tuple(thing and thing.encode() for thing in world.grid.grid),
        )

    def clone(world):
        twin = copy.copy(world)
        twin.grid, twin.carrying, twin.obj = copy.deepcopy((world.grid, world.carrying, getattr(world, "obj", None)))
        return twin

    queue = deque([env])
    met = {state(env)}
    while True:
        before = queue.popleft()
        for action in range(6):
            after = clone(before) if action > 2 else copy.copy(before)
            if after.step(action)[1] > 0:
                return after.step_count
            if state(after) not in met:
                met.add(state(after))
                queue.append(after)


@pytest.mark.parametrize("env_id", ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-KeyCorridorS3R1-v0"])
def test_the_oracle_takes_the_fewest_actions_in_small_worlds(env_id):
    env = gym.make(env_id)
    oracle = envmap.load_agent("shortest-path", env)
    for seed in range(3):
        actions, reward = play(oracle, env, seed)
        searched = gym.make(env_id).unwrapped
        searched.reset(seed=seed)
        assert reward > 0
        assert len(actions) == fewest_actions(searched)


@pytest.mark.parametrize("env_id", [*HARD, "MiniGrid-ObstructedMaze-Full-v1", "BabyAI-PutNextLocal-v0"])
def test_the_oracle_does_every_task(env_id):
    env = gym.make(env_id)
    oracle = envmap.load_agent("shortest-path", env)
    assert all(play(oracle, env, seed)[1] > 0 for seed in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["MiniGrid-ObstructedMaze-2Dlhb-v1", "MiniGrid-BlockedUnlockPickup-v0"])
def test_the_oracle_never_blocks_its_own_door(env_id):
    assert envmap.evaluate_agent("shortest-path", env_id, episodes=150, split="train")["success"]["mean"] == 1


def test_an_agent_that_cannot_do_a_task_says_so(capsys):
    assert envmap.evaluate_agent("shortest-path", "BabyAI-KeyInBox-v0", episodes=2)["success"]["mean"] == 0
    assert "finds no way" in capsys.readouterr().err
    envmap.evaluate_agent("expert", "MiniGrid-GoToDoor-5x5-v0", episodes=2)
    assert "expert does not understand the mission 'go to the" in capsys.readouterr().err
    with pytest.raises(envmap.EnvmapError, match="Give it the env"):
        envmap.load_agent("shortest-path")


def test_masks_leave_out_just_the_actions_that_change_nothing():
    env = gym.make(MAZE).unwrapped
    oracle = envmap.load_agent("shortest-path", env)
    actions, _ = play(oracle, env, seed=1)
    observation, _ = env.reset(seed=1)
    for taken in actions:
        before = (envmap.pose_of(env), env.grid.encode().tobytes())
        for action, is_allowed in enumerate(action_masks(observation["image"][None])[0]):
            tried = copy.deepcopy(env)
            tried.step(action)
            assert is_allowed == ((envmap.pose_of(tried), tried.grid.encode().tobytes()) != before)
        observation, *_ = env.step(taken)


class Furnished(gym.Wrapper):
    """The agent is at (1, 3) and faces east, with a red key two cells ahead. Its door is in the far wall."""

    def __init__(self):
        super().__init__(gym.make("MiniGrid-Empty-6x6-v0", agent_start_pos=(1, 3)))

    def reset(self, **options):
        super().reset(**options)
        env = self.unwrapped
        for thing, x, y in (Key("red"), 3, 3), (Door("red", is_locked=True), 5, 3), (Box("grey"), 1, 1), (Ball(), 1, 4):
            env.put_obj(thing, x, y)
        return env.gen_obs(), {}


@pytest.mark.slow
def test_routes_and_discoveries_worked_on_paper():
    env = envmap.MapWrapper(Furnished(), "minigrid", observation="routes", discovery_bonus=1)

    def routes(observation):
        rows = observation[: len(ROUTES) * PER_ROUTE].reshape(-1, PER_ROUTE)
        moves = ("left", "right", "forward", "there")
        return {
            name: (moves[row[:4].argmax()], round(4 / row[4] - 4))
            for name, row in zip(ROUTES, rows, strict=True)
            if row[4]
        }

    found = routes(env.reset(seed=0)[0])
    assert found["a key to a known locked door"] == found["a key that it has not moved"] == ("forward", 1)
    assert found["a box"] == ("left", 2)
    assert found["a ball that it has not moved"] == ("right", 1)
    assert "a locked door that its key opens" not in found
    assert routes(env.step(2)[0])["a key to a known locked door"] == ("there", 0)
    observation, reward, *_ = env.step(3)
    assert reward == pytest.approx(0.2)
    assert routes(observation)["a locked door that its key opens"] == ("forward", 2)
    assert [env.step(action)[1] for action in (4, 3)] == [0, 0]  # to drop it and pick it up again finds nothing


def test_the_wrapper_and_the_batched_envs_agree():
    options = {"observation": "routes", "discovery_bonus": 1, "window": 5}
    envs = envmap.MapVecEnv(MAZE, None, 1, layouts=1, **options)
    env = envmap.MapWrapper(gym.make(MAZE), "minigrid", **options)
    seed = envs._batch.bank[0].seed
    actions, _ = play(envmap.load_agent("expert"), gym.make(MAZE), seed)
    assert np.array_equal(envs.reset()[0], env.reset(seed=seed)[0])
    for action in actions[:-1]:
        assert np.array_equal(envs.action_masks()[0], env.action_masks())
        observations, rewards, *_ = envs.step(np.array([action]))
        observation, reward, *_ = env.step(action)
        assert np.array_equal(observations[0], observation)
        assert rewards[0] == pytest.approx(reward)


@pytest.mark.slow
def test_a_users_maskable_policy_goes_back_into_the_commands(tmp_path):
    envs = envmap.MapVecEnv(
        "MiniGrid-Unlock-v0", None, 16, observation="routes", layouts=64, discovery_bonus=1, window=3, idle_steps=32
    )
    model = MaskablePPO(
        "MlpPolicy", envs, n_steps=64, batch_size=256, n_epochs=4, learning_rate=3e-3, gamma=0.95, seed=0
    )
    model.learn(25_000).save(tmp_path / "policy.zip")
    scores = envmap.evaluate_agent(tmp_path / "policy.zip", "MiniGrid-Unlock-v0", episodes=50, allow_pickle=True)
    assert scores["return"]["mean"] > 0.8


@pytest.mark.slow
def test_the_default_recipe_learns_to_fetch_from_a_locked_room(tmp_path):
    trained = envmap.train_agent(UNLOCK_PICKUP, tmp_path, steps=60_000, settings={"layouts": 256})
    assert trained["return"]["mean"] > 0.8


@pytest.mark.parametrize(
    "env_id", ["MiniGrid-KeyCorridorS6R3-v0", "MiniGrid-ObstructedMaze-Full-v1", "MiniGrid-DoorKey-16x16-v0"]
)
def test_the_expert_solves_sizes_that_it_never_met_from_observations_alone(env_id):
    expert = envmap.load_agent("expert")
    env = gym.make(env_id)
    assert sum(play(expert, env, seed)[1] > 0.8 for seed in range(4)) >= 3


def test_the_experts_own_frame_holds_the_true_map():
    expert = envmap.load_agent("expert")
    assert expert.estimate is None
    env = gym.make(DOOR_KEY)
    actions, _ = play(expert, env, seed=3)
    estimate = expert.estimate
    assert estimate.seen.shape == (8, 8)
    assert np.array_equal(estimate.grid[estimate.seen], env.unwrapped.grid.encode()[estimate.seen])
    world = resolve_world(DOOR_KEY)
    (walk,) = open_agent("expert").walk(world, layouts_at(world, [3]), rng_for(0))
    assert walk.actions.tolist() == actions


@pytest.mark.parametrize("observation", [np.zeros((7, 7, 3)), {"image": np.zeros((56, 56, 3)), "direction": 0}, None])
def test_the_expert_refuses_other_observations(observation):
    with pytest.raises(envmap.EnvmapError, match="MiniGrid's own observation"):
        envmap.load_agent("expert")(observation)


def test_data_sets_say_how_many_walks_did_the_task(cli):
    minari = pytest.importorskip("minari")
    collected = cli.json(
        "collect", "--env", MAZE, "--support", "expert", "--query", "random", "--episodes", 6, "--out", "walks"
    )
    returns = [episode.rewards.sum() for episode in envmap.read_episodes("walks")]
    assert collected["return"]["support"]["mean"] == pytest.approx(np.mean(returns))
    assert [collected["success"][role]["mean"] for role in ("support", "query")] == [1, 0]
    for name, flags in {"support": ["--walks", "support"], "successful": ["--successful"]}.items():
        exported = cli.json("minari", "export", "walks", "--out", f"{name}/maze-v0", *flags)
        assert exported["success"]["mean"] == 1
        episodes = minari.MinariDataset(f"{name}/maze-v0/data").iterate_episodes()
        assert [episode.rewards.sum() for episode in episodes] == pytest.approx(returns)
    assert "None of these walks" in cli.error(
        "minari", "export", "walks", "--out", "no/maze-v0", "--walks", "query", "--successful"
    )


@pytest.mark.slow
def test_the_pipeline_runs_on_a_hard_task(tmp_path, short_films):
    settings = {"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 16}
    result = envmap.pipeline(
        MAZE, tmp_path, steps=2, agent_steps=2000, episodes=1, settings=settings, env_args={"max_steps": 30}
    )
    assert result["settings"]["optimal"]["input"] == "routes"
    assert result["settings"]["explorer"]["handles_objects"]
