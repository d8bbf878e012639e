"""Full disks, divergence and signals. scripts/benchmarks/kill_runs.py adds SIGKILL at random moments."""

import errno
import os
import resource
import runpy
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from helpers import signal_at_call

from envmap import EnvmapError, storage
from envmap.agents.pairs import AgentPair
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.config import Schedule
from envmap.grid.world.jit import compiled
from envmap.training.checkpoints import INTERVAL_VARIABLE, Diverged
from envmap.training.loop import fit

TINY = "MiniGrid-LavaGapS5-v0"


def saved_step(folder):
    return storage.read_tensors(folder / "checkpoint.safetensors", "checkpoint")[1]["step"]


@contextmanager
def disk_that_fills():
    """Yields `fill(bytes)`, after which the system refuses to let any file grow past that size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    storage.write_bytes(tmp_path / "file", b"old")
    with pytest.raises(EnvmapError, match="Cannot write"), disk_that_fills() as fill:
        fill(2)
        storage.write_bytes(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_disk_found_full_on_syncing_is_named_and_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    storage.write_bytes(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(EnvmapError, match=r"No space left.*Make room"):
        storage.write_bytes(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("full_at", [5, 24])  # the checkpoint is the first to fail; the log is
def test_a_full_disk_keeps_the_last_checkpoint_and_says_so(tmp_path, monkeypatch, full_at):
    monkeypatch.setenv(INTERVAL_VARIABLE, "0")
    network = torch.nn.Linear(1, 1)

    def objective(step):
        if step == full_at:
            fill(10)
        return {"loss": network.weight.sum()}

    with pytest.raises(EnvmapError, match=f"Cannot write.*step {full_at} is kept.*--resume"), disk_that_fills() as fill:
        fit(network, objective, dict, Schedule(30, validations=0), 0, tmp_path, "x")
    assert saved_step(tmp_path) == full_at
    assert fit(network, lambda step: {"loss": network.weight.sum()}, dict, Schedule(30), 0, tmp_path, "x").step == 30


@pytest.mark.parametrize(("interval", "kept"), [("0", "step 3 is kept"), ("1000", "No checkpoint")])
def test_divergence_saves_nothing_spoilt(tmp_path, monkeypatch, interval, kept):
    monkeypatch.setenv(INTERVAL_VARIABLE, interval)
    network = torch.nn.Linear(1, 1)
    with pytest.raises(Diverged, match=kept):
        fit(network, lambda step: {"loss": network.weight.sum() / (3 - step)}, dict, Schedule(9), 0, tmp_path, "x")
    assert [saved_step(path.parent) for path in tmp_path.glob("*.safetensors")] == [3] * (interval == "0")
    for path in tmp_path.glob("*.safetensors"):
        assert all(np.isfinite(array).all() for array in storage.read_tensors(path, "checkpoint")[0].values())


def test_ppo_that_diverges_keeps_its_checkpoint(cli, tmp_path, monkeypatch):
    monkeypatch.setenv(INTERVAL_VARIABLE, "0")
    step_wait, calls = RoleVecEnv.step_wait, iter(range(200))

    def spoilt(env):
        observations, rewards, *rest = step_wait(env)
        return observations, rewards + (float("nan") if next(calls) == 70 else 0), *rest

    monkeypatch.setattr(RoleVecEnv, "step_wait", spoilt)
    assert "step 2048 is kept" in cli.error("agent", "train", "--env", TINY, "--steps", 12_000, "--out", "agent")
    assert saved_step(tmp_path / "agent") == 2048


def test_sigterm_stops_collect_as_ctrl_c_does(cli, monkeypatch):
    signal_at_call(monkeypatch, AgentPair, "episodes", 2, signal.SIGTERM)
    code, _, err = cli.run("collect", "--env", TINY, "--episodes", 260, "--out", "data")
    assert code == 130
    assert "after 1 shards" in err
    assert cli.json("collect", "--out", "data", "--resume")["episodes"] == 260


WORKERS = """
import functools, pathlib, sys, time
from envmap.errors import Interrupted
from envmap.signals import on_stop
from envmap.workflows.common.parallel import run_jobs

def work(name):
    asked = []
    with on_stop(asked.append):
        pathlib.Path(f"{name}.started").touch()
        while not asked:
            time.sleep(0.01)
        time.sleep(0.3)
        pathlib.Path(f"{name}.saved").touch()

if __name__ == "__main__":
    try:
        run_jobs({name: functools.partial(work, name) for name in "abc"}, 2)
    except Interrupted:
        sys.exit(130)
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_every_worker_gets_to_save_however_often_the_signal_comes(tmp_path, number):
    (tmp_path / "job.py").write_text(WORKERS)
    with subprocess.Popen([sys.executable, "job.py"], cwd=tmp_path, start_new_session=True) as parent:
        try:
            while len(list(tmp_path.glob("*.started"))) < 2 and parent.poll() is None:
                time.sleep(0.01)
            for _ in range(3):
                parent.send_signal(number)
                time.sleep(0.05)
            assert parent.wait(60) == 130
        finally:
            if parent.poll() is None:
                os.killpg(parent.pid, signal.SIGKILL)
    assert sorted(path.name for path in tmp_path.glob("*.saved")) == ["a.saved", "b.saved"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_result_sent_to_a_full_disk_gets_one_line():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "envmap", "--version"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_loop_compiles_where_its_cache_cannot_be_written(tmp_path, monkeypatch, fault):
    (tmp_path / "loop.py").write_text("def double(x):\n    return 2 * x")
    namespace = runpy.run_path(str(tmp_path / "loop.py"))

    def refuse(*_, **__):
        raise OSError(errno.ENOSPC if fault == "full" else errno.EROFS, fault)

    monkeypatch.setattr(os, "replace" if fault == "full" else "makedirs", refuse)
    with pytest.raises((OSError, RuntimeError)):
        numba.njit(cache=True)(namespace["double"])(4)
    assert compiled(namespace["double"])(4) == 8
