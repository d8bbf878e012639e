"""`force` keeps what is stored until its replacement is whole, and `resume` never mixes two jobs."""

import shutil
from pathlib import Path

import pytest
from helpers import SMALL

import envmap
from envmap import storage
from envmap.errors import Interrupted
from envmap.training import checkpoints, runs
from examples.forest import Forest, ForestEnv

QUICK = {"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 4, "ways": 2}


def walks(count, first=0):
    env = ForestEnv()
    for seed in range(first, first + count):
        yield {"readings": [env.reset(seed=seed)[0]] * 2, "poses": [env.position] * 2, "layout": env.terrain}


def write(folder, episodes, **options):
    return envmap.write_episodes(folder, episodes, classes=Forest.classes, sensor=Forest.sensor, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_a_forced_write_that_fills_the_disk_keeps_the_old_episodes(tmp_path, monkeypatch):
    write(tmp_path, walks(3))
    before = contents(tmp_path)

    def fill(path, *arguments):
        assert path.is_relative_to(tmp_path)
        raise storage.cannot_write(path, OSError(28, "No space left on device"))

    monkeypatch.setattr(storage, "write_record", fill)
    with pytest.raises(envmap.EnvmapError, match="No space"):
        write(tmp_path, walks(5), force=True)
    assert contents(tmp_path) == before
    assert not (tmp_path / checkpoints.REPLACEMENT).exists()


def test_the_next_write_clears_what_a_killed_one_left(tmp_path):
    (tmp_path / checkpoints.REPLACEMENT).mkdir()
    (tmp_path / checkpoints.REPLACEMENT / "shard-00007.safetensors").write_bytes(b"left")
    write(tmp_path, walks(3))
    assert {path.name for path in tmp_path.rglob("*")} - {".lock"} == {"episodes.json", "shard-00000.safetensors"}


def test_a_forced_collection_that_fails_keeps_the_old_episodes(tmp_path):
    def policy(obs):
        raise ZeroDivisionError

    envmap.collect(SMALL, tmp_path, episodes=3, steps=2)
    with pytest.raises(ZeroDivisionError):
        envmap.collect(SMALL, tmp_path, episodes=5, support=policy, force=True)
    assert len(envmap.read_episodes(tmp_path)) == 3
    envmap.collect(SMALL, tmp_path, episodes=4, steps=2, force=True)
    assert len(envmap.read_episodes(tmp_path)) == 4


@pytest.mark.slow
def test_a_forced_run_that_is_stopped_keeps_the_old_mapper_and_resumes(tmp_path, monkeypatch):
    envmap.train(Forest(), tmp_path, steps=1, settings=QUICK)
    before = contents(tmp_path)
    offer = checkpoints.Checkpointer.offer
    with monkeypatch.context() as patch:
        patch.setattr(
            checkpoints.Checkpointer, "offer", lambda self: offer(vars(self).update(stop_requested=1) or self)
        )
        with pytest.raises(Interrupted, match=f"continue {tmp_path}.$"):
            envmap.train(Forest(), tmp_path, steps=3, settings=QUICK, force=True)
    assert contents(tmp_path) == before
    assert envmap.train(Forest(), tmp_path, resume=True)["steps"] == 3
    assert contents(tmp_path)["weights.safetensors"] != before["weights.safetensors"]
    assert not (tmp_path / checkpoints.REPLACEMENT).exists()


def test_a_crash_amid_the_swap_is_finished_by_resume(tmp_path):
    envmap.collect(SMALL, tmp_path / "new", episodes=4, steps=2)
    shutil.copytree(tmp_path / "new", tmp_path / "out" / checkpoints.REPLACEMENT)
    (tmp_path / "out" / checkpoints.REPLACEMENT / "shard-00000.safetensors").rename(
        tmp_path / "out/shard-00000.safetensors"
    )
    with pytest.raises(envmap.EnvmapError, match="--resume"):
        runs.finished_manifest(tmp_path / "out", "episodes")
    envmap.collect(out=tmp_path / "out", resume=True)
    assert contents(tmp_path / "out") == contents(tmp_path / "new")


@pytest.mark.slow
def test_resume_refuses_other_data_and_an_edited_world(tmp_path, monkeypatch):
    write(tmp_path / "data", walks(12))
    envmap.train(data=tmp_path / "data", out=tmp_path / "run", steps=1, settings=QUICK)
    write(tmp_path / "data", walks(12, first=1), force=True)
    with pytest.raises(envmap.EnvmapError, match=r"has changed.*--force"):
        envmap.train(out=tmp_path / "run", resume=True)
    assert "query" not in envmap.collect(Forest(), tmp_path / "walks", episodes=2, steps=2)
    monkeypatch.setattr("examples.forest.WATER", 2)
    with pytest.raises(envmap.EnvmapError, match=r"env has changed.*--force"):
        envmap.collect(Forest(), tmp_path / "walks", resume=True)


def test_a_folder_of_another_type_is_named(cli):
    write("data", walks(2))
    assert "holds episodes. Give those as --data" in cli.error("render", "data", "--out", "map.gif")
