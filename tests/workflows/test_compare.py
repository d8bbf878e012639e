"""`envmap compare`, with learners from outside envmap."""

import csv
import json
import sys

import numpy as np
import pytest
from helpers import ROOT, SMALL, believe, stock_walk
from PIL import Image
from scipy import stats

import envmap
from envmap.learners.protonet import ProtoNet


class Exploding(ProtoNet):
    def loss(self, posterior, task):
        return super().loss(posterior, task) * float("inf")


@pytest.mark.slow
def test_a_comparison(cli, tmp_path, short_films):
    common = ("compare", "--env", SMALL, "--seeds", 2, "--steps", 30, "--episodes", 4, "--width", 16, "--out", "table")
    common += ("--set", "validations=2", "--set", "validation_tasks=1", "--set", "episodes_per_round=64")
    rows = cli.json(*common, "--learners", "poem,test_compare:Exploding", "--jobs", 2)["learners"]
    failed = rows["test_compare:Exploding"]
    assert list(rows)[2:] == ["constant", "occupancy", "bayes"]
    assert failed["status"] == "failed"
    assert "diverged" in failed["failures"]["1"]
    assert "recognition" not in failed

    by_seed = [rows["poem"]["seeds"][seed]["recognition"]["mean"] for seed in "01"]
    assert by_seed[1] == cli.json("eval", "table/learners/poem/seed-1", "--episodes", 4)["recognition"]["mean"]
    low, high = stats.ttest_1samp(by_seed, 0).confidence_interval()
    assert rows["poem"]["recognition"] == {
        "mean": np.mean(by_seed),
        "ci95": pytest.approx((high - low) / 2),
        "n": 2,
        "over": "seeds",
    }
    for kind in ("difference_from_poem", "difference_from_poem_over_seeds"):
        assert rows["constant"][kind]["recognition"]["mean"] == pytest.approx(0.1 - np.mean(by_seed))

    out = tmp_path / "table"
    report = (out / "report.md").read_text()
    assert "| failed" in report
    assert "## Failed runs" in report
    for name in ("learning.png", "walking.png", "reliability.png", "precisions.png", "side-by-side.gif"):
        with Image.open(out / "figures" / name) as picture:
            assert f"](figures/{name})" in report
            assert np.asarray(picture.convert("L")).std() > 10
    first, *_ = csv.DictReader((out / "results.csv").read_text().splitlines())
    assert float(first["recognition"]) == np.mean(by_seed)
    assert int(first["parameters"]) == rows["poem"]["parameters"]

    # Started again with another learner, it trains only that one.
    weights = out / "learners/poem/seed-0/weights.safetensors"
    written = weights.stat().st_mtime_ns
    again = cli.json(*common, "--learners", "poem,finetune", "--jobs", 1)
    assert again["learners"]["poem"] == rows["poem"]
    assert weights.stat().st_mtime_ns == written
    assert "exact_maps" not in again["learners"]["finetune"]
    assert again == json.loads((out / "results.json").read_text())
    assert "has steps 30, not 31" in cli.error(*common, "--steps", 31)


@pytest.mark.slow
def test_the_documented_learner_learns_and_is_imported_only_when_named(cli, tmp_path, monkeypatch):
    (tmp_path / "leaky.py").write_text((ROOT / "examples/leaky.py").read_text())
    monkeypatch.setattr(sys, "path", list(sys.path))
    agents = ("--support", "shortest-path", "--query", "random")
    length = ("--steps", 80, "--set", "validations=0", "--set", "validation_tasks=8")
    result = cli.json("train", "--env", SMALL, *agents, "--learner", "leaky:Leaky", *length, "--out", "run")
    assert result["recognition"]["mean"] > 0.4
    assert result["cell_accuracy"]["mean"] > 0.85

    learner = sys.modules.pop("leaky").Leaky
    assert "--learner leaky:Leaky" in cli.error("eval", "run")
    assert "--learner leaky:Leaky" in cli.error("train", "--out", "run", "--resume")
    assert "leaky" not in sys.modules
    mapper = envmap.load("run", learner=learner)
    assert mapper.decode(believe(mapper, *stock_walk(SMALL)[:2])).seen.any()
    assert cli.json("eval", "run", *agents, "--learner", "leaky:Leaky", "--episodes", 2)["recognition"]["mean"] > 0.3
    del sys.modules["leaky"]


@pytest.mark.slow
def test_a_comparison_says_how_long_it_has_left(cli):
    options = ("--learners", "protonet", "--seeds", 2, "--steps", 1, "--episodes", 1, "--jobs", 1)
    _, _, said = cli.run("compare", "--env", "MiniGrid-LavaGapS5-v0", *options, "--out", "table")
    assert "1 of 2 runs done; about 1 min left" in said
