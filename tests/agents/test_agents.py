from collections import Counter, deque
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import CROSSING, stock_walk
from minigrid.core.constants import OBJECT_TO_IDX, STATE_TO_IDX

import envmap
from envmap.agents.pairs import AgentPair
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.agents.registry import SCRIPTED, open_agent
from envmap.agents.wrappers import Wandering
from envmap.bundled import shipped
from envmap.config import AgentConfig
from envmap.core.seeding import rng_for
from envmap.grid.data.walks import Recorder
from envmap.grid.evaluation.scoring import seen_and_unchanged, sight_along
from envmap.grid.rl.inputs import BatchInputs
from envmap.grid.sensors.views import Symbolic
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.paths import reachable_cells
from envmap.grid.world.splits import layouts_at
from envmap.worlds.agent_inputs import choose_input
from envmap.worlds.minigrid.agents.frontier import FinishingFrontier, FrontierAgent
from envmap.worlds.registry import resolve_world


def fewest_actions(env_id, seed):
    """Breadth-first search with stock MiniGrid's own step."""
    env = gym.make(env_id, max_steps=10**6).unwrapped
    env.reset(seed=seed)
    depth, queue = {envmap.pose_of(env): 0}, deque([envmap.pose_of(env)])
    while pose := queue.popleft():
        for action in range(3):
            env.agent_pos, env.agent_dir = pose[:2], pose[2]
            _, reward, terminated, *_ = env.step(action)
            if reward > 0:
                return depth[pose] + 1
            if not terminated and envmap.pose_of(env) not in depth:
                depth[envmap.pose_of(env)] = depth[pose] + 1
                queue.append(envmap.pose_of(env))
    return None


@pytest.mark.parametrize("env_id", [CROSSING, "MiniGrid-LavaCrossingS9N2-v0", "MiniGrid-DistShift2-v0"])
def test_shortest_path_takes_the_fewest_actions(env_id):
    world = resolve_world(env_id)
    for walk in open_agent("shortest-path").walk(world, layouts_at(world, range(4)), rng_for(0)):
        assert walk.rewards[-1] > 0
        assert len(walk.actions) == fewest_actions(env_id, walk.layout.seed)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["random", "crossing-explorer"])
def test_explorers_avoid_lava_and_the_goal(name):
    world = resolve_world("MiniGrid-LavaGapS5-v0")
    walks = open_agent(name).walk(world, layouts_at(world, range(20)), rng_for(0))
    assert all(walk.truncated and not walk.terminated for walk in walks)


@pytest.mark.slow
def test_the_shipped_agents_meet_their_targets(cli):
    optimal, explorer = (cli.json("agent", "eval", f"crossing-{r}", "--episodes", 200) for r in ("optimal", "explorer"))
    assert optimal["success"]["mean"] >= 0.99
    assert 1 <= optimal["path_ratio"]["mean"] <= 1.03
    assert optimal["coverage"]["mean"] < 0.5 < 0.95 <= explorer["coverage"]["mean"] <= 1
    assert explorer["success"]["mean"] == 0
    assert explorer["path_ratio"]["n"] == 0


def test_memory_turns_with_the_agent_and_holds_only_what_was_seen():
    env = gym.make("MiniGrid-Empty-5x5-v0", agent_view_size=3)
    view = env.reset(seed=0)[0]["image"]
    batch = SimpleNamespace(size=(5, 5), readings=view[None], poses=np.array([[1, 1, 0]]))
    shown, _ = choose_input(resolve_world(CROSSING), AgentConfig(window=3), None, None)
    inputs = BatchInputs(shown, batch, None).observe(np.array([0]))
    cells = inputs[0, :36].reshape(3, 3, 4)
    free, wall = cells[..., 0].T.tolist(), cells[..., 1].T.tolist()
    # Facing east from the top-left corner: the wall is on the left, and nothing behind has been seen.
    assert free == [[0, 1, 1], [0, 1, 1], [0, 0, 0]]
    assert wall == [[1, 0, 0], [1, 0, 0], [0, 0, 0]]


def vec_env(role):
    world = resolve_world("MiniGrid-Empty-5x5-v0", {"max_steps": 12})
    env = RoleVecEnv(world, layouts_at(world, [0]), AgentConfig(role, envs=1))
    return env, env.reset()


def test_the_optimal_reward_and_the_reset_after_it():
    env, first = vec_env("optimal")
    steps = [env.step(np.array([action])) for action in (2, 2, 1, 2, 2)]
    assert [step[1].item() for step in steps] == pytest.approx([-0.01] * 4 + [1])
    obs, _, done, (info,) = steps[-1]
    assert done.all()
    assert not info["TimeLimit.truncated"]
    assert obs.dtype == np.float32
    assert np.array_equal(obs, first)
    assert not np.array_equal(info["terminal_observation"], first[0])


def test_the_explorer_is_paid_one_over_n_counted_per_episode():
    env, _ = vec_env("explorer")
    for _ in range(2):
        counts = Counter([0])
        for turn in range(1, 13):
            _, reward, done, (info,) = env.step(np.array([1]))
            counts[turn % 4] += 1
            assert reward.item() == pytest.approx(1 / counts[turn % 4])
        assert done.all()
        assert info["TimeLimit.truncated"]


@pytest.mark.slow
def test_ppo_learns(cli):
    def train(steps):
        return cli.json(
            "agent", "train", "--env", "MiniGrid-Empty-Random-6x6-v0", "--steps", steps, "--out", f"after-{steps}"
        )

    before, after = train(1), train(50_000)
    assert after["success"]["mean"] > 0.99
    assert after["path_ratio"]["mean"] < 1.4 < 2 < before["path_ratio"]["mean"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "env_id",
    [
        "MiniGrid-LavaCrossingS9N2-v0",
        "MiniGrid-DoorKey-8x8-v0",
        "MiniGrid-KeyCorridorS3R3-v0",
        "MiniGrid-MultiRoom-N4-S5-v1",
        "MiniGrid-BlockedUnlockPickup-v0",  # a ball stands before the door
        "MiniGrid-ObstructedMaze-1Dlhb-v0",  # and the key is in a box
    ],
)
def test_frontier_opens_every_door_sees_every_floor_and_stops(env_id):
    world = resolve_world(env_id, {"max_steps": 400})
    layouts = layouts_at(world, range(6))
    walks = open_agent("frontier").walk(world, layouts, rng_for(0))
    seen = seen_and_unchanged(walks, sight_along(walks, Symbolic()))[0]
    for walk, cells in zip(walks, seen, strict=True):
        views, _, grids = stock_walk(env_id, walk.layout.seed, actions=walk.actions, max_steps=400)
        assert np.array_equal(views, walk.views)
        assert not walk.truncated
        if walk.terminated:  # the ball that was in its way was the mission's
            assert "Obstructed" in env_id
            assert walk.rewards[-1] > 0
            continue
        assert (grids[-1][grids[-1][..., 0] == OBJECT_TO_IDX["door"], 2] == STATE_TO_IDX["open"]).all()
        assert cells[reachable_cells(to_kinds(grids[-1:]), walk.poses[-1:])[0]].all()


class WithoutTheTruth:
    """A live batch that has only what an agent may know."""

    def __init__(self, batch):
        self._batch = batch
        self.layouts = [SimpleNamespace(seed=layout.seed, mission=layout.mission) for layout in batch.layouts]

    def __getattr__(self, name):
        known = ("world", "size", "readings", "sense", "poses", "actions", "steps", "ended", "wanted")
        assert name in (*known, "frame", "grows", "note_intents"), f"the agent read {name}"
        return getattr(self._batch, name)


NO_ORACLES = [name for name in SCRIPTED if not name.startswith(("survey", "shortest-path", "memory-maze"))]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NO_ORACLES, *shipped("agent")])
def test_agents_walk_the_same_without_the_true_grid(name):
    agent = open_agent(name)
    world = resolve_world(None, None, agent.home)
    layouts = layouts_at(world, range(3))
    batch = world.start_batch(layouts)
    blind = Recorder(batch).follow(agent.start(WithoutTheTruth(batch), rng_for(0)), 25)
    usual = agent.walk(world, layouts, rng_for(0), 25)
    assert [walk.actions.tolist() for walk in blind] == [walk.actions.tolist() for walk in usual]
    assert all(len(walk.first_visits) > 3 for walk in blind)


def test_the_oracle_is_caught_reading_the_true_grid(crossing):
    batch = crossing.start_batch(layouts_at(crossing, [0]))
    with pytest.raises(AssertionError, match="read grids"):
        open_agent("shortest-path").start(WithoutTheTruth(batch), rng_for(0))


@pytest.mark.parametrize("env_id", [CROSSING, "MiniGrid-LavaCrossingS9N2-v0", "MiniGrid-DoorKey-6x6-v0"])
def test_only_the_finishing_frontier_ends_on_the_goal_or_lava(env_id):
    world = resolve_world(env_id)
    layouts = layouts_at(world, range(12))
    assert not any(walk.terminated for walk in FrontierAgent().walk(world, layouts, rng_for(0)))
    for walk in FinishingFrontier().walk(world, layouts, rng_for(0)):
        _, poses, grids = stock_walk(env_id, walk.layout.seed, actions=walk.actions)
        assert walk.terminated
        assert grids[-1][*poses[-1][:2], 0] in (OBJECT_TO_IDX["goal"], OBJECT_TO_IDX["lava"])


def test_the_finishing_frontier_breaks_off_at_its_own_step(monkeypatch):
    world = resolve_world("MiniGrid-Empty-16x16-v0", {"agent_view_size": 31})  # the goal is in sight from the start
    layouts = layouts_at(world, range(4))
    monkeypatch.setattr(FinishingFrontier, "LATEST_TURN", 1)
    walks = FinishingFrontier().walk(world, layouts, rng_for(0))
    assert [len(walk.actions) for walk in walks] == [13 + 1 + 13] * 4


def test_a_wandering_agent_strays_in_half_of_its_walks_and_a_frontier_then_finishes(crossing):
    layouts = layouts_at(crossing, range(200))
    direct = open_agent("shortest-path")
    straight, strayed = (
        agent.walk(crossing, layouts, rng_for(0)) for agent in (direct, Wandering(direct, open_agent("random"), 0.4))
    )
    longer = np.mean([len(a.actions) > len(b.actions) for a, b in zip(strayed, straight, strict=True)])
    assert 0.3 < longer < 0.55

    pair = AgentPair.named(crossing, "frontier", "frontier")
    assert pair.wandering(0) is pair
    episodes = pair.wandering(0.4).episodes(layouts[:10], rng_for(0))
    assert all(episode.support.terminated and not episode.query.terminated for episode in episodes)
