"""The buffer, shards and task files."""

import json
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from helpers import CROSSING, SMALL, SMALL_TASKS, stock_walk, untrained

import envmap
from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.config import CollectionConfig, EvalConfig
from envmap.core.seeding import rng_for
from envmap.grid.data.shards import StoredEpisodes, shard_path
from envmap.grid.tasks.buffer import EpisodeBuffer
from envmap.grid.tasks.sampling import sample_task
from envmap.grid.world.layouts import layout_id
from envmap.worlds.minigrid.task_files import read_task_file


@pytest.mark.parametrize("env_id", [CROSSING, "MiniGrid-LavaGapS6-v0", "MiniGrid-Dynamic-Obstacles-6x6-v0"])
def test_stored_walks_replay_in_stock_minigrid(cli, tmp_path, env_id):
    agents = () if env_id == CROSSING else ("--support", "shortest-path", "--query", "random")
    cli.json("collect", "--env", env_id, *agents, "--episodes", 4, "--out", "data", "--env-args", '{"max_steps": 60}')
    episodes = StoredEpisodes(tmp_path / "data")
    world = episodes.manifest.world
    env = gym.make(world.env_id, **world.env_args)
    assert len(list(episodes)) == 4
    for walk in (walk for episode in episodes for walk in (episode.support, episode.query)):
        obs, _ = env.reset(seed=walk.layout.seed)
        assert np.array_equal(obs["image"], walk.views[0])
        for step, action in enumerate(walk.actions, start=1):
            obs, reward, terminated, truncated, _ = env.step(action)
            assert np.array_equal(obs["image"], walk.views[step])
            assert envmap.pose_of(env) == tuple(walk.poses[step])
            assert np.array_equal(env.unwrapped.grid.encode(), walk.grid_at(step))
            assert reward == pytest.approx(walk.rewards[step - 1])
        assert (walk.terminated, walk.truncated) == (terminated, truncated) != (False, False)
        assert bool(len(walk.changes)) == ("Dynamic" in env_id)


def test_collect_resumes_to_the_same_bytes(cli, tmp_path):
    cli.json("collect", "--env", "MiniGrid-LavaGapS5-v0", "--episodes", 300, "--out", "data")
    last = shard_path(tmp_path / "data", 1)
    whole = last.read_bytes()
    last.unlink()
    (tmp_path / "data/episodes.json").rename(tmp_path / "data/episodes.plan.json")
    assert "--resume" in cli.error("train", "--data", "data", "--out", "run")
    cli.json("collect", "--out", "data", "--resume")
    assert last.read_bytes() == whole


@pytest.mark.parametrize(
    ("name", "value"),
    [("poses", 99), ("poses", -1), ("views", 200), ("grids", 77), ("counts", 2**40), ("counts", 3)],
)
def test_a_corrupt_shard_is_found_before_training(cli, tmp_path, name, value):
    cli.json("collect", "--env", SMALL, "--episodes", 2, "--out", "data")
    arrays, _ = storage.read_tensors(shard_path(tmp_path / "data", 0), "shard")
    arrays[name].flat[0] = value
    storage.write_tensors(shard_path(tmp_path / "data", 0), "shard", arrays)
    assert "shard-00000.safetensors is damaged" in cli.error("train", "--data", "data", "--out", "run")
    assert not (tmp_path / "run").exists()


def test_the_buffer_is_bounded_and_depends_only_on_the_step():
    config = CollectionConfig(episodes_per_round=2, steps_per_round=10, first_rounds=1, capacity_rounds=3)
    stepped, jumped = (EpisodeBuffer(lambda n: [2 * n, 2 * n + 1], config) for _ in range(2))
    sizes = [len(stepped.at(step)) for step in range(55)]
    assert sizes == [2] * 10 + [4] * 10 + [6] * 35
    assert list(stepped.at(55)) == list(jumped.at(55)) == [6, 7, 8, 9, 10, 11]


def test_dropping_repeats_changes_nothing_else_in_a_task(small_episodes):
    kept, grids = sample_task(small_episodes, SMALL_TASKS, untrained("gru"), rng_for(3))
    dropped, same = sample_task(small_episodes, SMALL_TASKS, untrained("poem"), rng_for(3))

    def poses(support):
        return Counter(zip(support.item.tolist(), map(tuple, support.views.poses.tolist()), strict=True))

    assert grids.equal(same)
    assert kept.queries.patches.equal(dropped.queries.patches)
    assert poses(dropped.support) == dict.fromkeys(poses(kept.support), 1) != poses(kept.support)


@pytest.mark.slow
def test_eval_tasks_follow_the_protocol(crossing):
    tasks, again = (AgentPair.named(crossing).eval_tasks(EvalConfig(tasks=3), "test") for _ in range(2))
    for task, same in zip(tasks, again, strict=True):
        assert len({walk.layout.id for walk in task.walks}) == 10
        assert len(task.labels) == 100
        assert all(walk.layout.split == "test" and walk.terminated for walk in task.walks)
        for pose, label in zip(task.poses.tolist(), task.labels, strict=True):
            assert pose not in task.walks[label].poses.tolist()
        assert all(np.array_equal(a.views, b.views) for a, b in zip(task.queries, same.queries, strict=True))


@pytest.fixture
def task():
    ids = [layout_id(stock_walk(seed=seed, steps=0)[2][0]) for seed in (5, 6)]
    return {
        "seeds": [5, 6],
        "layout_ids": ids,
        "actions": ["1220", ""],
        "queries": [[1, 1, 1, 1], [0, 1, 1, 3]],
    }


def test_a_task_file_replays_as_stock_minigrid_does(task, crossing, tmp_path):
    path = tmp_path / "tasks.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + f"{json.dumps(task)}\r\n\r\n{json.dumps(task)}".encode())
    first, _ = read_task_file(path, crossing)
    assert np.array_equal(first.walks[0].views, stock_walk(seed=5, actions="1220")[0])
    assert np.array_equal(first.queries[0].views[0], stock_walk(seed=6, actions="1")[0][-1])
    assert first.labels.tolist() == [1, 0]
    assert len(first.walks[1].views) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": [5, 7]}, "makes layout"),
        ({"seeds": [5]}, "for each seed"),
        ({"seeds": [5, -6]}, "negative"),
        ({"actions": ["12x", ""]}, "digits"),
        ({"actions": ["0" * 500, ""]}, "after its episode ends"),
        ({"queries": [[2, 1, 1, 0]]}, "outside"),
        ({"queries": [[0, 0, 0, 0]]}, "obstacle"),
        ({"queries": [[0, 1.5, 1, 0]]}, "queries.0.1"),
    ],
)
def test_a_bad_task_names_its_line(task, crossing, tmp_path, change, message):
    path = tmp_path / "tasks.jsonl"
    path.write_text(f"{json.dumps(task)}\n{json.dumps(task | change)}\n")
    with pytest.raises(envmap.EnvmapError, match=f"Line 2 .*{message}"):
        read_task_file(path, crossing)


def test_a_task_file_may_be_an_array_or_indented(task, crossing, tmp_path):
    path = tmp_path / "tasks.json"
    for text in (json.dumps([task] * 2), json.dumps([task] * 2, indent=2), 2 * f"{json.dumps(task, indent=1)}\n"):
        path.write_text(text)
        assert [each.labels.tolist() for each in read_task_file(path, crossing)] == [[1, 0]] * 2
    path.write_text(f"My tasks\n{json.dumps(task)}")
    with pytest.raises(envmap.EnvmapError, match=r"Line 1 .* one JSON task a line"):
        read_task_file(path, crossing)
