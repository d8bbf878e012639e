"""A damaged or outdated file never gives a wrong result in silence."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from envmap import EnvmapError, storage
from envmap.core.seeding import rng_for
from envmap.grid.data.shards import shard_path
from envmap.workflows.maps import compare_report
from envmap.workflows.maps.compare import MapComparison

TINY = "MiniGrid-LavaGapS5-v0"
QUICK = ("--env", TINY, "--steps", 2, "--set", "validation_tasks=1", "--set", "episodes_per_round=16")
FORMATS = {
    "belief": "belief.safetensors",
    "checkpoint": "unfinished/checkpoint.safetensors",
    "scores": "scores.safetensors",
    "shard": "episodes/shard-00000.safetensors",
    "weights": "agent/weights.safetensors",
}


def contents(path, file_format):
    arrays, header = storage.read_tensors(path, file_format)
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}, header


def zero_second_half(path):
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))


@pytest.mark.slow
@pytest.mark.parametrize("file_format", FORMATS)
def test_any_cut_or_changed_byte_gives_the_same_result_or_an_error(file_format, tmp_path):
    arrays, header = storage.read_tensors(ROOT / "tests/fixtures/v1" / FORMATS[file_format], file_format)
    path = tmp_path / "file"
    storage.write_tensors(path, file_format, arrays, **header)
    whole = path.read_bytes()
    expected = contents(path, file_format)
    header_end = 8 + int.from_bytes(whole[:8], "little")
    rng = rng_for(file_format)
    places = [*range(min(header_end, 400)), *rng.integers(header_end, size=200), *rng.integers(len(whole), size=200)]

    refused = 0
    for at in places:
        flipped = whole[at] ^ (1 << rng.integers(8) if rng.random() < 0.5 else rng.integers(1, 256))
        for spoilt in (whole[:at], whole[:at] + bytes([flipped]) + whole[at + 1 :]):
            path.unlink()  # it may still be memory-mapped
            path.write_bytes(spoilt)
            try:
                assert contents(path, file_format) == expected, at
            except EnvmapError:
                refused += 1
    assert refused > 1.9 * len(places)


def test_every_shipped_file_has_a_checksum(tmp_path):
    paths = [path for folder in ("agents", "assets") for path in (ROOT / folder).rglob("*.safetensors")]
    for path in paths:
        zero_second_half(Path(shutil.copy(path, tmp_path)))
        with pytest.raises(EnvmapError, match="checksum differs"):
            storage.read_tensors(tmp_path / path.name, "weights")
    assert len(paths) > 10


def test_a_damaged_shard_is_refused_and_resume_makes_it_again(cli, tmp_path):
    cli.json("collect", "--env", TINY, "--episodes", 20, "--out", "data")
    shard = shard_path(tmp_path / "data", 0)
    whole = shard.read_bytes()
    for spoil in (zero_second_half, lambda path: path.write_bytes(whole[:-9]), Path.unlink):
        spoil(shard)
        assert shard.name in cli.error("train", "--data", "data", "--out", "run")
        cli.json("collect", "--out", "data", "--resume")
        assert shard.read_bytes() == whole


@pytest.mark.slow
@pytest.mark.parametrize("command", [("train", *QUICK), ("agent", "train", "--env", TINY, "--steps", 1)])
def test_resume_does_not_call_a_run_with_damaged_weights_done(cli, tmp_path, command):
    cli.json(*command, "--out", "run")
    for spoil in (zero_second_half, Path.unlink):
        spoil(tmp_path / "run/weights.safetensors")
        code, out, said = cli.run(*command, "--out", "run", "--resume")
        assert (code, out) == (2, "")
        assert "only --force" in said


MINE = """
from envmap.learners.protonet import ProtoNet

SCALE = 1.0

def scaled(logits):
    return SCALE * logits

class Mine(ProtoNet):
    def predict(self, posterior, queries):
        return scaled(super().predict(posterior, queries))

def policy(obs):
    return 0
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("1.0", "-1.0", "learner"),
        ("SCALE *", "SCALE +", "learner"),
        ("return 0", "return 1", "support"),
        ("class", "# Mine.\nclass", None),
    ],
)
def test_a_comparison_notices_that_the_users_code_was_edited(cli, tmp_path, monkeypatch, old, new, changed):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(MapComparison, "references", lambda comparison: [])
    monkeypatch.setattr(compare_report, "write_figures", lambda *_: {})
    command = ("compare", *QUICK, "--learners", "edited:Mine", "--support", "edited:policy", "--seeds", 1)
    command += ("--episodes", 1, "--jobs", 1, "--env-args", '{"max_steps": 3}', "--out", "table")

    def run(source, *more):
        (tmp_path / "edited.py").write_text(source)
        importlib.invalidate_caches()
        try:
            return cli.run(*command, *more)
        finally:
            del sys.modules["edited"]

    assert run(MINE)[0] == 0
    code, _, said = run(MINE.replace(old, new))
    assert (code, f"The {changed} has changed" in said) == (2, True) if changed else "already trained" in said
    if changed == "support":
        assert "seed 0: trained" in run(MINE.replace(old, new), "--force")[2]
