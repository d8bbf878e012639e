"""Maps and mazes as people and robots really save them."""

import io
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import REPLAY
from PIL import Image

import envmap
from envmap.grid.world.cells import CODES, EMPTY, UNSEEN, WALL

ROBOTS = REPLAY.parent / "plans/robots/maps.tar.gz"
GREYS = np.array([[0, 0, 0, 0], [0, 254, 254, 205], [0, 0, 0, 205]], np.uint8)
KINDS = np.select([GREYS == 0, GREYS == 254], [WALL, EMPTY], UNSEEN).T
WALLS = np.array([[1, 1, 1, 1], [1, 0, 0, 1], [1, 1, 1, 1]])


def saved_map(folder, **changes):
    Image.fromarray(GREYS).save(folder / "map.pgm")
    keys = {"image": "map.pgm", "resolution": 0.05, "origin": "[1, 2, 0]", "negate": 0}
    keys |= {"occupied_thresh": 0.65, "free_thresh": 0.196} | changes
    (folder / "map.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return folder / "map.yaml"


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"free_thresh": 0.25, "mode": "trinary"}, "read as unknown"),
        ({"image": "/home/robot/maps/map.pgm"}, "beside it"),
        ({"image": "C:\\maps\\map.pgm"}, ""),
        ({"origin": "[1, 2]"}, ""),
        ({"origin": "[1, 2, -nan]"}, ""),
        ({"saved": "2024-13-45"}, ""),
    ],
)
def test_a_map_reads_as_its_saver_meant(tmp_path, capsys, changes, note):
    assert envmap.read_plan(saved_map(tmp_path, **changes)) == envmap.Plan(CODES[KINDS], 0.05, (1, 2, 0))
    assert note in capsys.readouterr().err


def test_swapped_thresholds_are_named(tmp_path):
    with pytest.raises(envmap.EnvmapError, match="Swap"):
        envmap.read_plan(saved_map(tmp_path, occupied_thresh=0.196, free_thresh=0.65))


def test_a_map_with_nothing_unknown_says_so(cli, tmp_path):
    code, _, err = cli.run("complete", saved_map(tmp_path, mode="scale", resolution=0.2), "--out", "filled.yaml")
    assert code == 0
    assert "nothing to predict" in err


def test_a_picture_is_completed_with_the_yaml_beside_it(cli, tmp_path):
    saved_map(tmp_path, resolution=0.2)
    assert cli.json("complete", "map.pgm", "--out", "filled.yaml")["resolution"] == 0.2
    assert envmap.read_plan("filled.yaml").origin == (1, 2, 0)


def test_odd_file_names_are_read_back(cli):
    plan = envmap.Plan(CODES[KINDS], 0.05)
    plan.save("a\\b.yaml")
    assert envmap.read_plan("a\\b.yaml") == plan
    Path("a,b.txt").write_text("#####\n#S.G#\n#####\n")
    assert cli.json("train", "--env", "a,b.txt", "--steps", 1, "--out", "run")["env"] == "a,b.txt"


@pytest.mark.parametrize(("dtype", "white"), [("u2", 255), ("u2", 65535), ("i4", 255), ("f4", 1), ("f4", 255)])
def test_a_deep_picture_is_the_same_plan(tmp_path, dtype, white):
    Image.fromarray((GREYS * (white / 255)).astype(dtype)).save(tmp_path / "plan.tif")
    assert np.array_equal(envmap.read_plan(tmp_path / "plan.tif").grid, CODES[KINDS])


def test_a_picture_of_zeros_and_ones_is_not_taken_for_all_wall(tmp_path):
    Image.fromarray(WALLS.astype(np.uint8)).save(tmp_path / "plan.png")
    with pytest.raises(envmap.EnvmapError, match="both black"):
        envmap.read_plan(tmp_path / "plan.png")


def from_numpy(walls, **options):
    np.savetxt(text := io.StringIO(), walls, **options)
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        from_numpy(WALLS),
        from_numpy(WALLS, fmt="%.1f", delimiter=", ", header="my maze"),
        from_numpy(WALLS, fmt="%2d"),
        *(f"{title}\n####\n#..#\n####\n" for title in ("Level 1", "LEVEL 12", "Lava", "Maze", "# my maze")),
    ],
)
def test_a_typed_maze_reads_as_the_clean_one(tmp_path, text):
    (tmp_path / "maze.txt").write_text(text)
    assert np.array_equal(envmap.read_plan(tmp_path / "maze.txt").grid, CODES[np.where(WALLS.T, WALL, EMPTY)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#######\n#S...G#\n###oo##\n", "Line 3 .* 'O'"),
        ("##oo###\n#S...G#\n#######\n", "Line 1 .* 'O'"),
        (from_numpy(0.1 * WALLS), "other than 0 and 1"),
    ],
)
def test_a_doubtful_maze_is_refused_by_its_cause(tmp_path, text, cause):
    (tmp_path / "maze.txt").write_text(text)
    with pytest.raises(envmap.EnvmapError, match=cause):
        envmap.read_plan(tmp_path / "maze.txt")


@pytest.mark.parametrize("given", [{"start": (0, 0, 0)}, {"start": (9, 1, 0)}, {"start": (1, 1)}, {"origin": (1, 2)}])
def test_an_impossible_plan_is_refused(given):
    with pytest.raises(envmap.EnvmapError, match=next(iter(given))):
        envmap.Plan(CODES[KINDS], **given)


@pytest.mark.slow
@pytest.mark.skipif(not ROBOTS.exists(), reason="the robots' maps are not in the repository")
def test_every_real_robots_map_is_completed_as_saved(cli):
    with tarfile.open(ROBOTS) as archive:
        archive.extractall("maps", filter="data")
    runs = {path.parent.name: cli.run("complete", path, "--out", "out.yaml") for path in Path("maps").glob("*/*.yaml")}
    assert [code for code, _, _ in runs.values()] == [0] * 8
    assert "nothing to predict" in runs.pop("cango")[2]  # it was cleaned by hand
    assert not any("predicted 0 cells" in out for _, out, _ in runs.values())
