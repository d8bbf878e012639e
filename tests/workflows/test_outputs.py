"""No command writes over what it reads, or over a file that the user did not name."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SMALL
from PIL import Image

import envmap
from envmap import storage

MAZE = np.pad(np.full((5, 5), 254, np.uint8), 1)


@pytest.fixture
def robot_map(cli):
    for suffix in ("yaml", "pgm"):
        shutil.copy(ROOT / f"examples/half-explored.{suffix}", ".")
    return "half-explored.yaml"


def refusal_that_changes_nothing(cli, *arguments):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = contents()
    code, _, message = cli.run(*arguments)
    assert code == 2
    assert contents() == before
    return message


@pytest.mark.parametrize("out", ["mz.png", "./mz.png", "new/../mz.png", "link.png", "twin.png"])
@pytest.mark.parametrize("command", [("render", "minigrid", "--env"), ("demo", "--env"), ("complete",)])
def test_a_plan_is_never_written_over_however_it_is_spelt(cli, command, out):
    Image.fromarray(MAZE).save("mz.png")
    Path("link.png").symlink_to("mz.png")
    Path("twin.png").hardlink_to("mz.png")
    assert "overwrite mz.png" in refusal_that_changes_nothing(cli, *command, "mz.png", "--out", out)


@pytest.mark.parametrize("stranger", ["lab.pgm", "lab.yaml", "lab-confidence.png", "lab-picture.png"])
def test_complete_replaces_no_stranger(cli, robot_map, stranger):
    Path(stranger).write_text("somebody else's")
    assert f"{stranger} is not" in refusal_that_changes_nothing(cli, "complete", robot_map, "--out", "lab.yaml")


def test_complete_lists_its_files_and_replaces_its_own(cli, robot_map):
    before = set(Path().iterdir())
    for _ in range(2):
        files = cli.json("complete", robot_map, "--out", "lab.yaml")["files"]
    assert set(map(Path, files)) == set(Path().iterdir()) - before
    Path("lab.yaml").write_text("image: lab.pgm\nresolution: 0.1\n")
    assert "lab.yaml is not" in refusal_that_changes_nothing(cli, "complete", robot_map, "--out", "lab.yaml")


def test_a_robots_yaml_is_safe_when_its_picture_is_completed(cli, robot_map):
    assert "overwrite" in refusal_that_changes_nothing(cli, "complete", "half-explored.pgm", "--out", robot_map)


def test_saving_a_plan_leaves_another_maps_picture_alone(robot_map):
    Image.fromarray(MAZE).save("lab.pgm")
    with pytest.raises(envmap.EnvmapError, match="would be replaced"):
        envmap.read_plan(robot_map).save("lab.yaml")
    assert np.array_equal(Image.open("lab.pgm"), MAZE)


@pytest.mark.parametrize(
    ("command", "stranger"),
    [
        ("explore crossing", "explore.png"),
        ("explore crossing", "explore.json"),
        ("probe crossing-optimal", "forgetting.png"),
        (f"compare --env {SMALL}", "report.md"),
        (f"compare --env {SMALL}", "figures/learning.png"),
        ("compare --suite", "suite.md"),
        (f"pipeline --env {SMALL}", "results.json"),
        (f"pipeline --env {SMALL}", "map.gif"),
    ],
)
def test_a_report_replaces_no_stranger(cli, command, stranger):
    Path("figures").mkdir()
    Path(stranger).write_text("{}")
    assert f"{stranger} is not" in refusal_that_changes_nothing(cli, *command.split(), "--out", ".")


@pytest.mark.slow
def test_a_report_replaces_its_own_files(cli):
    for steps in (1, 2):
        result = cli.json("explore", "crossing", "--agents", "random", "--episodes", 1, "--steps", steps, "--out", ".")
    assert result == storage.read_json(Path("explore.json"))
