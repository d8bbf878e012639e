"""The promises to users: the wheel works alone, and stored files still open."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import made_up_images as made_up
import numpy as np
import pytest
from helpers import DOOR_KEY, ROOT, assert_same, believe, stock_readings, stock_walk
from safetensors import safe_open

import envmap
from envmap import storage
from envmap.grid.data.shards import StoredEpisodes
from envmap.grid.evaluation.scoring import MapScores
from envmap.grid.world.layouts import choose_split, layout_id
from envmap.training.runs import Summary
from envmap.workflows.common.comparison import kept_scores
from envmap.worlds.memory_maze.layouts import read_episode

VERSION_1 = ROOT / "tests/fixtures/v1"
VERSION_2 = ROOT / "tests/fixtures/v2"
FIXTURE_ENV = "MiniGrid-LavaGapS5-v0"


@pytest.mark.slow
def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"envmap"}
        sizes = [entry.file_size for entry in wheel.infolist() if entry.filename.endswith(".safetensors")]
        wheel.extractall(tmp_path / "site")
    assert max(sizes) <= 4e6
    assert sum(sizes) <= 30e6
    environment = {k: v for k, v in os.environ.items() if "DISPLAY" not in k} | {"PYTHONPATH": str(tmp_path / "site")}
    environment["NUMBA_DISABLE_JIT"] = "1"  # this copy has no compiled code, and one short walk is quicker without
    code = "import envmap.cli.main as m; print(m.__file__); m.main(['demo'])"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert (tmp_path / "map.gif").read_bytes()[:3] == b"GIF"


def test_a_version_1_mapper_and_belief_mean_what_they_did():
    mapper = envmap.load(VERSION_1 / "mapper", "cpu")
    views, poses, _ = stock_walk(FIXTURE_ENV, actions="10")
    for belief in (mapper.load_belief(VERSION_1 / "belief.safetensors"), believe(mapper, views, poses)):
        np.testing.assert_allclose(
            mapper.decode(belief, paste=False).confidence, np.load(VERSION_1 / "confidence.npy"), atol=1e-4
        )


def test_a_version_1_mapper_for_any_size_means_what_it_did():
    mapper, (views, poses, _) = envmap.load(VERSION_1 / "conv-mapper", "cpu"), stock_walk(FIXTURE_ENV, actions="10")
    confidence = mapper.decode(believe(mapper, views, poses, size=(6, 5)), paste=False).confidence
    np.testing.assert_allclose(confidence, np.load(VERSION_1 / "conv-mapper/confidence.npy"), atol=1e-4)


@pytest.mark.parametrize("sensor", ["pixels", "noisy", "camera"])
def test_a_version_1_belief_of_a_shipped_mapper_with_a_sensor_means_what_it_did(sensor):
    mapper = envmap.load(f"crossing-{sensor}")
    readings, poses, _ = stock_readings(mapper.sensor, actions=[1, 2])
    expected = np.load(VERSION_1 / f"sensors/{sensor}.npy")
    for belief in (mapper.load_belief(VERSION_1 / f"sensors/{sensor}.safetensors"), believe(mapper, readings, poses)):
        np.testing.assert_allclose(mapper.decode(belief).confidence, expected, atol=1e-3)


def test_a_version_1_image_run_scores_as_it_did(cli, tmp_path):
    made_up.stripes(tmp_path / "stripes")
    then = storage.read_record(VERSION_1 / "fewshot/summary.json", "summary", Summary).metrics["accuracy"]
    now = cli.json("fewshot", "eval", VERSION_1 / "fewshot", "--split", "valid", "--episodes", then["n"])["accuracy"]
    assert now["mean"] == pytest.approx(then["mean"], abs=0.01)


def test_version_1_episodes_replay():
    episodes = StoredEpisodes(VERSION_1 / "episodes")
    walks = [episodes[0].support, episodes[1].query]
    for walk in walks:
        assert np.array_equal(stock_walk(FIXTURE_ENV, walk.layout.seed, actions=walk.actions)[0], walk.views)


@pytest.mark.parametrize("name", ["agent", "belief-agent"])
def test_a_version_1_agent_still_reaches_the_goal(cli, name):
    result = cli.json("agent", "eval", VERSION_1 / name, "--episodes", 20)
    assert result["success"]["mean"] > 0.9
    assert result["path_ratio"]["mean"] < 2


def test_version_1_scores_are_read_and_not_made_again():
    exam = storage.read_tensors(VERSION_1 / "scores.safetensors", "scores")[1]["exam"]
    metrics = kept_scores(VERSION_1, exam, MapScores, pytest.fail).metrics()
    assert metrics["recognition"]["n"] == metrics["calibration_error"]["n"] == 2


def test_every_version_of_every_format_has_a_fixture():
    def stamp(path):
        if path.suffix == ".json":
            return json.loads(path.read_text())
        return json.loads(safe_open(path, "numpy").metadata()["envmap"])

    stamps = [stamp(path) for suffix in ("json", "safetensors") for path in VERSION_1.parent.rglob(f"*.{suffix}")]
    wanted = {(f"envmap.{kind}", n + 1) for kind in storage.MIGRATIONS for n in range(storage.newest_version(kind))}
    assert {(each["format"], each["version"]) for each in stamps} == wanted


def test_a_version_1_checkpoint_resumes(cli, tmp_path):
    shutil.copytree(VERSION_1 / "unfinished", tmp_path / "run")
    stored, header = storage.read_tensors(tmp_path / "run/checkpoint.safetensors", "checkpoint")
    assert cli.json("train", "--out", "run", "--resume")["steps"] == header["step"] + 1
    resumed, _ = storage.read_tensors(tmp_path / "run/weights.safetensors", "weights")
    assert 0 < max(np.abs(array - stored[f"network/{name}"]).max() for name, array in resumed.items()) < 1e-3


def test_a_version_1_settler_draws_what_it_did(tmp_path):
    shutil.copytree(VERSION_1 / "mapper", tmp_path / "run")
    shutil.copytree(VERSION_1 / "settler", tmp_path / "run/settler")
    mapper = envmap.load(tmp_path / "run")
    assert np.array_equal(mapper.sample(mapper.prior(), 4), np.load(VERSION_1 / "settler/samples.npy"))


@pytest.mark.parametrize("name", ["gru", "appended", "paper", "transformer", "sonar"])
def test_a_version_1_mapper_of_any_network_scores_as_it_did(name):
    folder = VERSION_1 / "mappers" / name
    result = envmap.evaluate(folder, episodes=1, sensor="examples.sonar:Sonar" if name == "sonar" else None)
    scores = [result[metric]["mean"] for metric in ("recognition", "cell_accuracy", "calibration_error_1_view")]
    np.testing.assert_allclose(scores, np.load(folder / "scores.npy"), atol=0.02)


@pytest.mark.parametrize(("model", "name"), [("buildings", "buildings"), (VERSION_1 / "mappers/gru", "gru-batch")])
def test_a_version_1_belief_of_a_scanner_or_a_batch_means_what_it_did(model, name):
    mapper = envmap.load(model)
    estimate = mapper.decode(mapper.load_belief(VERSION_1 / f"beliefs/{name}.safetensors"), paste=False)
    np.testing.assert_allclose(estimate.confidence, np.load(VERSION_1 / f"beliefs/{name}.npy"), atol=1e-3)


def test_a_belief_of_the_general_mapper_outlives_its_retraining():
    mapper = envmap.load("minigrid")
    views, poses, _ = stock_walk(DOOR_KEY, steps=25)
    assert_same(
        mapper.load_belief(VERSION_1 / "beliefs/minigrid.safetensors"), believe(mapper, views, poses, size=(8, 8))
    )


def test_version_1_episodes_keep_their_sensor_and_their_doors():
    episode = envmap.read_episodes(VERSION_1 / "door-episodes")[1]
    assert np.array_equal(episode.readings, np.load(VERSION_1 / "door-episodes/readings.npy"))
    walk = StoredEpisodes(VERSION_1 / "door-episodes")[1].support
    assert len(walk.changes) > 0
    assert np.array_equal(
        list(walk.grids()), stock_walk("MiniGrid-DoorKey-5x5-v0", episode.seed, actions=walk.actions)[2]
    )


def test_a_version_1_explorer_that_handles_objects_covers_what_it_did():
    coverage = envmap.evaluate_agent(VERSION_1 / "door-explorer", episodes=20)["coverage"]
    assert coverage["mean"] == pytest.approx(0.2042, abs=0.005)


def test_a_version_1_agent_checkpoint_resumes(cli, tmp_path):
    shutil.copytree(VERSION_1 / "unfinished-agent", tmp_path / "run")
    stored, _ = storage.read_tensors(tmp_path / "run/checkpoint.safetensors", "checkpoint")
    assert cli.json("agent", "train", "--out", "run", "--resume")["steps"] == 512
    resumed, _ = storage.read_tensors(tmp_path / "run/weights.safetensors", "weights")
    assert 0 < np.abs(resumed["0.weight"] - stored["network/mlp_extractor.policy_net.0.weight"]).max() < 0.01


def test_a_version_1_shard_gets_its_sizes_and_splits():
    (shard,) = StoredEpisodes(VERSION_1 / "episodes").shards
    assert storage.open_tensors(shard.path, "shard")[2] == 1
    assert (shard.sizes == 5).all()
    episodes = envmap.read_episodes(VERSION_1 / "episodes")
    assert shard.splits.tolist() == [choose_split(int(layout_id(each.grid), 16)) for each in episodes]


def test_version_2_episodes_replay():
    for episode in envmap.read_episodes(VERSION_2 / "episodes"):
        assert np.array_equal(episode.views, stock_walk(FIXTURE_ENV, episode.seed, actions=episode.actions)[0])
    for episode in envmap.read_episodes(VERSION_2 / "forest-episodes"):
        x, y, _ = episode.poses[-1]
        window = np.pad(episode.layout.astype(int), [(3, 3), (2, 2)], constant_values=-1)[x : x + 7, y : y + 5]
        assert np.array_equal(episode.readings[-1], window)
    (episode,) = envmap.read_episodes(VERSION_2 / "camera-episodes")
    original = read_episode(ROOT / "tests/fixtures/memory-maze/walk.npz")
    assert np.array_equal(episode.readings, original["readings"][:3, ::8, ::8])
    np.testing.assert_allclose(episode.poses, original["poses"][:3], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "name"), [(VERSION_2 / "forest-mapper", "forest"), ("crafter",) * 2, ("memory-maze",) * 2]
)
def test_a_belief_of_another_world_means_what_it_did(model, name):
    mapper = envmap.load(model, "cpu")
    estimate = mapper.decode(mapper.load_belief(VERSION_2 / f"beliefs/{name}.safetensors"), paste=False)
    np.testing.assert_allclose(estimate.confidence, np.load(VERSION_2 / f"beliefs/{name}.npy"), atol=1e-3)


def test_an_old_file_goes_through_each_later_migration_in_turn(tmp_path, monkeypatch):
    def migration(factor, step):
        return lambda old: storage.Contents({"x": old.arrays["x"] * factor + step}, old.header)

    for name, next_migration in {"first": migration(10, 2), "second": migration(10, 3)}.items():
        storage.write_tensors(tmp_path / name, "scores", {"x": np.array([1])})
        monkeypatch.setitem(storage.MIGRATIONS, "scores", [*storage.MIGRATIONS["scores"], next_migration])
    assert storage.read_tensors(tmp_path / "first", "scores").arrays["x"] == 123
    assert storage.read_tensors(tmp_path / "second", "scores").arrays["x"] == 13
    assert storage.open_tensors(tmp_path / "second", "scores")[2] == 2


def test_version_3_episodes_of_two_sizes_come_back():
    episodes = envmap.read_episodes(VERSION_1.parent / "v3/episodes")
    assert [episode.layout.tolist() for episode in episodes] == [np.eye(3, 4).tolist(), np.eye(5, 3).tolist()]
