"""Exchange with Minari, whose own reader and recorder are the independent answer."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import DOOR_KEY, stock_walk
from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper, RGBImgPartialObsWrapper

import envmap
from envmap.grid.data.shards import StoredEpisodes, shard_path

minari = pytest.importorskip("minari", reason="needs the minari extra")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


@pytest.fixture(autouse=True)
def own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def record(env, name="theirs-v0", **settings):
    """Twelve random walks, as somebody who has never heard of envmap would record them."""
    env, rng = minari.DataCollector(env, **settings), np.random.default_rng(0)
    for seed in range(12):
        env.reset(seed=seed)
        while not any(env.step(int(rng.integers(6)))[2:4]):
            pass
    return env.create_dataset(name)


def images_only(env):
    return gym.wrappers.FilterObservation(env, ["image", "direction"])


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [DOOR_KEY, "MiniGrid-Dynamic-Obstacles-6x6-v0"])
def test_export_is_read_by_minari_and_comes_back_byte_for_byte(cli, tmp_path, env_id):
    cli.json("collect", "--env", env_id, "--episodes", 3, "--out", "data")
    cli.json("minari", "export", "data", "--out", "minari/walks-v0")
    dataset, walk = minari.load_dataset("walks-v0"), StoredEpisodes(tmp_path / "data")[1].query
    assert len(dataset) == 6
    assert np.array_equal(dataset[3].observations["image"], walk.views)
    assert np.array_equal(dataset.recover_environment().reset(seed=walk.layout.seed)[0]["image"], walk.views[0])
    assert "--force" in cli.error("minari", "export", "data", "--out", "minari/walks-v0")

    cli.json("minari", "import", "walks-v0", "--out", "back")
    assert shard_path(tmp_path / "back", 0).read_bytes() == shard_path(tmp_path / "data", 0).read_bytes()
    back, first = (replace(StoredEpisodes(tmp_path / name).manifest, code={}) for name in ("back", "data"))
    assert back == first


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrap", "data_format"),
    [(images_only, "hdf5"), (ImgObsWrapper, "arrow"), (lambda env: ImgObsWrapper(FullyObsWrapper(env)), "hdf5")],
)
def test_other_peoples_recordings_get_their_poses_and_train(cli, tmp_path, wrap, data_format):
    dataset = record(wrap(gym.make(DOOR_KEY, max_steps=25)), data_format=data_format)
    assert cli.json("minari", "import", "theirs-v0", "--out", "data")["episodes"] == 12
    for seed, episode in enumerate(StoredEpisodes(tmp_path / "data")):
        views, poses, _ = stock_walk(DOOR_KEY, seed, actions=dataset[seed].actions)
        assert np.array_equal(episode.support.poses, poses)
        assert np.array_equal(episode.support.views, views)
    if wrap is images_only:
        code, _, said = cli.run("train", "--data", "data", "--steps", 2, "--out", "run")
        assert code == 0
        assert "on test or valid layouts" in said


def test_a_set_that_cannot_be_replayed_says_where_and_writes_nothing(cli, tmp_path):
    sticky = gym.wrappers.StickyAction(gym.make(DOOR_KEY, max_steps=25), 0.5)
    record(ImgObsWrapper(sticky))
    assert "cannot be replayed" in cli.error("minari", "import", "theirs-v0", "--out", "data")
    assert "no Minari dataset" in cli.error("minari", "import", "absent-v0", "--out", "data")
    (tmp_path / "minari/theirs-v0/data/main_data.hdf5").write_bytes(b"cut")
    assert "damaged" in cli.error("minari", "import", "theirs-v0", "--out", "data")
    assert not (tmp_path / "data").exists()


def test_walks_recorded_through_the_map_wrapper_import(cli):
    record(envmap.MapWrapper(ImgObsWrapper(gym.make(DOOR_KEY, max_steps=2)), envmap.load("minigrid")))
    assert cli.json("minari", "import", "theirs-v0", "--out", "data")["env"] == DOOR_KEY


@pytest.mark.slow
def test_jpeg_and_combining_are_named_as_the_cause(cli):
    record(ImgObsWrapper(RGBImgPartialObsWrapper(gym.make(DOOR_KEY, max_steps=2))))
    assert "jpeg_encoding=False" in cli.error("minari", "import", "theirs-v0", "--out", "data")
    parts = [record(ImgObsWrapper(gym.make(DOOR_KEY, max_steps=2)), f"{name}-v0") for name in ("first", "second")]
    both = minari.combine_datasets(parts, "both-v0")
    importing = ("minari", "import", "both-v0", "--out", "data")
    if all("seed" in each for each in both.storage.get_episode_metadata(range(24))):  # from Minari 0.6 on
        assert cli.json(*importing)["episodes"] == 24
    else:
        assert "one by one: first-v0, second-v0" in cli.error(*importing)
