"""Runs repeat, survive interruption, and never overwrite what they should not."""

import json
import os
import random
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SMALL, believe, same_weights, signal_at_call, stock_walk, weights

import envmap
from envmap import EnvmapError, storage
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.bundled import shipped
from envmap.config import Schedule
from envmap.core.seeding import borrowed_generators
from envmap.grid.model.network import MapNetwork
from envmap.training.loop import Descent, learning_rate
from envmap.training.runs import locked

TINY = "MiniGrid-LavaGapS6-v0"


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_weights(cli, tmp_path, monkeypatch):
    # VERSA draws noise, and 110 steps cross a round of collection.
    train = ("train", "--env", TINY, "--learner", "versa", "--steps", 110, "--width", 16)
    train += ("--set", "validation_tasks=1")
    cli.json(*train, "--out", "whole")
    signal_at_call(monkeypatch, MapNetwork, "losses", 30, signal.SIGINT)
    code, out, err = cli.run(*train, "--out", "broken")
    assert (code, out) == (130, "")
    assert "Stopped at step 30" in err
    assert "has not finished" in cli.error("eval", "broken")
    assert "--resume" in cli.error(*train, "--out", "broken")
    assert "has steps 110, not 200" in cli.error("train", "--out", "broken", "--resume", "--steps", 200)
    assert cli.json("train", "--out", "broken", "--resume")["steps"] == 110
    assert same_weights(tmp_path / "whole", tmp_path / "broken")
    assert list((tmp_path / "whole/tensorboard").glob("events.*"))


@pytest.mark.slow
def test_an_agent_saves_on_sigterm_and_resumes(cli, tmp_path, monkeypatch):
    signal_at_call(monkeypatch, RoleVecEnv, "step_wait", 40, signal.SIGTERM)
    code, _, err = cli.run("agent", "train", "--env", TINY, "--role", "explorer", "--steps", 12_000, "--out", "agent")
    assert code == 130
    assert "Stopped at step 8192" in err
    saved, _ = storage.read_tensors(tmp_path / "agent/checkpoint.safetensors", "checkpoint")

    steps = []
    step_wait = RoleVecEnv.step_wait
    monkeypatch.setattr(RoleVecEnv, "step_wait", lambda env: steps.append(1) or step_wait(env))
    assert cli.json("agent", "train", "--out", "agent", "--resume")["role"] == "explorer"
    assert len(steps) == 32  # the one rollout that was left, of 128 envs
    # Its last update had no learning rate left, so these are the checkpoint's weights and not a new network's.
    assert np.array_equal(weights(tmp_path / "agent")["0.weight"], saved["network/mlp_extractor.policy_net.0.weight"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [("train", "--steps", 3, "--set", "validation_tasks=1"), ("agent", "train", "--steps", 1)]
)
def test_a_seed_repeats_and_leaves_the_global_generators_alone(cli, tmp_path, command):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        torch.rand(1), random.random()
        before = states()
        cli.json(*command, "--env", TINY, "--seed", seed, "--out", out)
        assert states() == before
    assert same_weights(tmp_path / "a", tmp_path / "b")
    assert not same_weights(tmp_path / "a", tmp_path / "c")


@pytest.mark.slow
def test_a_finished_run_is_replaced_only_by_force(cli, tmp_path):
    train = ("train", "--env", TINY, "--steps", 2, "--out", "run")
    cli.json(*train)
    (tmp_path / "run/notes.txt").write_text("mine")
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert "--force" in cli.error(*train, "--seed", 1)
    assert "Unknown learner" in cli.error(*train, "--force", "--learner", "pome")
    assert "overwritten" in cli.error("agent", "train", "--out", "run", "--force")
    with locked(tmp_path / "run"):
        assert "Another command" in cli.error(*train, "--force")
    cli.json(*train, "--resume")
    assert same_weights(tmp_path / "run", tmp_path / "copy")
    cli.json(*train, "--seed", 1, "--force")
    assert not same_weights(tmp_path / "run", tmp_path / "copy")
    assert (tmp_path / "run/notes.txt").exists()


@pytest.mark.slow
def test_training_on_stored_episodes_of_a_world_that_is_not_square(cli, tmp_path):
    env_id, view = "MiniGrid-KeyCorridorS3R1-v0", '{"agent_view_size": 5, "max_steps": 20}'
    cli.json("collect", "--env", env_id, "--env-args", view, "--episodes", 60, "--out", "data")
    result = envmap.train(data=tmp_path / "data", out=tmp_path / "run", steps=250, settings={"validations": 0})
    assert result["seen_accuracy"]["mean"] > 0.97  # doors, keys and balls in six colours, by the decoder alone
    assert "not both" in cli.error("train", "--data", "data", "--env", TINY, "--out", "other")
    mapper = envmap.load(tmp_path / "run")
    views, poses, grids = stock_walk(env_id, agent_view_size=5)
    estimate = mapper.decode(believe(mapper, views, poses))
    assert estimate.grid.shape == (7, 3, 3)
    assert np.array_equal(estimate.grid[estimate.seen], grids[-1][estimate.seen])
    assert cli.json("render", "run", "--out", "walk.gif")["env"] == env_id


@pytest.mark.slow
def test_the_paper_preset_trains_its_decoder_afterwards_and_the_seed_split_leaks(tmp_path, monkeypatch):
    seen = []
    losses = MapNetwork.losses

    def recording(network, *args, **kwargs):
        seen.append([next(part.parameters()).sum().item() for part in (network.learner, network.decoder)])
        return losses(network, *args, **kwargs)

    monkeypatch.setattr(MapNetwork, "losses", recording)
    result = envmap.train(SMALL, tmp_path / "run", preset="paper", width=4, steps=3, split="seed")
    moved = np.diff(seen, axis=0) != 0
    assert moved.tolist() == [[True, False]] * 3 + [[False, True]] * 2
    # 512 draws from about 500 layouts.
    assert 0.5 < result["test_layouts_trained_on"]["mean"] < 0.9


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


def edit(**changes):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("weights.safetensors", cut, "cut off"),
        ("weights.safetensors", os.remove, "no such file"),
        ("weights.safetensors", lambda p: shutil.copy(shipped("mapper")["crossing-gru"] / p.name, p), "does not fit"),
        ("mapper.json", cut, "cut off"),
        ("mapper.json", os.remove, "not an envmap mapper folder"),
        ("mapper.json", edit(version=2), "Upgrade envmap"),
        ("mapper.json", edit(format="envmap.agent"), "not an envmap mapper file"),
        ("mapper.json", edit(world=None), "world"),
        ("mapper.json", edit(palette=[]), "palette"),
    ],
)
def test_a_spoilt_run_is_named(tmp_path, name, spoil, message):
    shutil.copytree(shipped("mapper")["crossing"], tmp_path / "run")
    spoil(tmp_path / "run" / name)
    with pytest.raises(EnvmapError, match=message):
        envmap.load(tmp_path / "run")


def test_the_learning_rate_warms_up_then_falls_to_nothing():
    schedule = Schedule(steps=1000, learning_rate=2.0, warmup_steps=50)
    rates = [learning_rate(schedule, step) for step in (0, 24, 49, 500, 999)]
    assert rates == pytest.approx([0.04, 1.0 * 0.976, 2.0 * 0.951, 1.0, 0.002])
    assert learning_rate(replace(schedule, steps=100), 9) == pytest.approx(2.0 * 0.91)  # a tenth of a short run
    assert {learning_rate(replace(schedule, warmup_steps=0, decay=False), step) for step in (0, 999)} == {2.0}


def test_the_optimiser_steps_at_the_scheduled_rate():
    """Under a constant gradient, Adam moves a weight by exactly the rate."""
    network = torch.nn.Linear(1, 1, bias=False).double()
    schedule = Schedule(steps=40, learning_rate=0.5, warmup_steps=4, weight_decay=0.0)
    descent = Descent(network, lambda step: {"loss": network.weight.sum()}, schedule, seed=0)
    path = [network.weight.item()]
    with borrowed_generators():
        for step in range(6):
            descent.take(step)
            path.append(network.weight.item())
    expected = 0.5 * np.array([0.25, 0.5, 0.75, 1, 1, 1]) * (1 - np.arange(6) / 40)
    np.testing.assert_allclose(-np.diff(path), expected, rtol=1e-4)
