"""Plans and their files. The expected cells are written out by hand."""

import numpy as np
import pytest
import yaml
from helpers import REPLAY
from PIL import Image

import envmap
from envmap.core.seeding import rng_for
from envmap.grid.world.cells import EMPTY, UNSEEN, WALL, to_kinds
from envmap.grid.world.paths import largest_floor
from envmap.grid.world.splits import draw_layouts, layouts_at
from envmap.worlds.buildings.plans.offices import office_floor
from envmap.worlds.buildings.plans.scaling import rescale
from envmap.worlds.registry import resolve_world

MAZE = "######\n#>.#G#\n#?...#\n######\n"
TYPES = [[2, 2, 2, 2, 2, 2], [2, 1, 1, 2, 8, 2], [2, 0, 1, 1, 1, 2], [2, 2, 2, 2, 2, 2]]
YAML = {"image": "map.png", "resolution": 0.05, "origin": [-1, 2.5, 0.3], "negate": 0}
YAML |= {"occupied_thresh": 0.65, "free_thresh": 0.196}
SHARED = REPLAY.parent / "plans"


def types_of(plan):
    return plan.grid[..., 0].T.tolist()


def ros_map(folder, greys, **changes):
    Image.fromarray(np.uint8(greys)).save(folder / "map.png")
    (folder / "map.yaml").write_text(yaml.safe_dump(YAML | changes))
    return folder / "map.yaml"


@pytest.mark.parametrize(
    "text",
    [
        MAZE,
        "\ufeff" + MAZE.replace("\n", "\r\n"),
        f"# My first maze\n\n{MAZE}\n\nMade on Monday",
        MAZE.lower().replace("\n", "  \n\n"),
        "".join(f"    {row}\n" for row in MAZE.split()),
        MAZE.replace(".", " ").replace("#", "X"),
        "\n".join(map(",".join, MAZE.replace("#", "1").replace(".", "0").split())),
        "\n".join(map(" ".join, MAZE.split())),
    ],
)
def test_a_maze_reads_the_same_however_it_is_typed(tmp_path, text):
    (tmp_path / "maze.TXT").write_bytes(text.encode())
    plan = envmap.read_plan(tmp_path / "maze.TXT")
    assert (types_of(plan), plan.start, plan.resolution) == (TYPES, (1, 1, 0), None)


@pytest.mark.parametrize(
    ("changes", "types"),
    [
        ({}, [2, 2, 0, 0, 1]),
        ({"free_thresh": 0.25}, [2, 2, 0, 0, 1]),  # ROS saves unknown cells as 205, whatever its thresholds say
        ({"negate": True}, [1, 0, 0, 2, 2]),
        ({"mode": "Scale", "occupied_thresh": 1, "free_thresh": 0}, [2, 2, 2, 1, 1]),
        ({"mode": "raw", "resolution": "5e-2"}, [1, 2, 0, 0, 0]),
    ],
)
def test_greys_mean_what_they_do_to_ros(tmp_path, changes, types):
    plan = envmap.read_plan(ros_map(tmp_path, [[0, 80, 120, 205, 254]], **changes))
    assert (types_of(plan), plan.resolution, plan.origin) == ([types], 0.05, (-1, 2.5, 0.3))


def test_what_is_transparent_is_unknown_to_ros_and_floor_in_a_drawing(tmp_path):
    path = ros_map(tmp_path, [[(0, 0, 0, 255), (0, 0, 0, 0), (255, 255, 255, 255)]])
    assert types_of(envmap.read_plan(path)) == [[2, 0, 1]]
    assert types_of(envmap.read_plan(tmp_path / "map.png")) == [[2, 1, 1]]


def test_a_saved_map_has_the_greys_and_keys_that_ros_needs(tmp_path):
    plan = envmap.read_plan(ros_map(tmp_path, [[0, 205, 254], [254, 254, 0]]))
    plan.save(tmp_path / "no: #1.yaml")
    written = yaml.safe_load((tmp_path / "no: #1.yaml").read_text())
    assert written == YAML | {"image": "no: #1.pgm", "mode": "trinary"}
    assert type(written["negate"]) is int
    assert np.asarray(Image.open(tmp_path / written["image"])).tolist() == [[0, 205, 254], [254, 254, 0]]
    assert envmap.read_plan(tmp_path / "no: #1.yaml") == plan


def test_text_and_movingai_files_come_back_as_they_were(tmp_path):
    (tmp_path / "a.txt").write_text(MAZE)
    (tmp_path / "a.map").write_text("Type octile\r\nwidth 4\r\nheight 2\r\nmap\r\n.GS@\r\nOTW.\r\n")
    assert types_of(envmap.read_plan(tmp_path / "a.map")) == [[1, 1, 1, 2], [2, 2, 2, 1]]
    for suffix in ("txt", "map"):
        envmap.read_plan(tmp_path / f"a.{suffix}").save(tmp_path / f"b.{suffix}")
        assert envmap.read_plan(tmp_path / f"b.{suffix}") == envmap.read_plan(tmp_path / f"a.{suffix}")


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real ROS and MovingAI files")
def test_real_files_open_as_their_tools_read_them():
    for path in SHARED.glob("ros/*/*.yaml"):
        said = yaml.safe_load(path.read_text())
        grey = np.asarray(Image.open(path.parent / said["image"]).convert("RGB")).mean(axis=2).T / 255
        occupancy = grey if said["negate"] else 1 - grey
        types = envmap.read_plan(path).grid[..., 0]
        occupied, free = occupancy >= said["occupied_thresh"], occupancy <= said["free_thresh"]
        free &= ~np.isclose(grey, 205 / 255) | (said.get("mode") == "scale")
        assert (types[occupied] == 2).all()
        assert (types[free] == 1).all()
        assert said.get("mode") == "scale" or not types[~occupied & ~free].any()
    for path in SHARED.glob("movingai/*.map"):
        assert types_of(envmap.read_plan(path)) == [
            [2 - (c == ".") for c in row] for row in path.read_text().split()[7:]
        ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "####\n#..#\n###\n", "line 3 has 3 cells"),
        ("a.txt", "##Q#\n#..#\n####\n", "Line 1 .* 'Q'"),
        ("a.txt", "####\n#SS#\n####\n", "2 starts"),
        ("a.txt", "###\n###\n", "no floor"),
        ("a.txt", "Just a title", "no maze"),
        ("a.txt", "." * 2000, "limit is 1022"),
        ("a.map", "type octile\nheight 2\nwidth 2\nmap\n..\n", "header says"),
        ("a.map", "..\n..\n", "four lines"),
        ("a.yaml", yaml.safe_dump(YAML), "map.png, which is missing"),
        ("a.yaml", yaml.safe_dump(YAML | {"origin": [0]}), "origin"),
        ("a.yaml", "image: [", "not YAML"),
        ("a.png", "text", "readable picture"),
        ("a.pgm", "P5 20000 20000 255\n", "limit"),
    ],
)
def test_a_bad_plan_gets_one_line(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(envmap.EnvmapError, match=message) as refusal:
        resolve_world(tmp_path / name)
    assert "\n" not in str(refusal.value)


def test_a_maze_that_is_drawn_large_has_a_cell_for_each_block(tmp_path):
    colours = {"#": (0, 0, 0), "?": (0, 0, 0), ".": (255, 255, 255), ">": (255, 0, 0), "G": (0, 200, 0)}
    picture = np.uint8([[colours[letter] for letter in row] for row in MAZE.split()])
    Image.fromarray(picture.repeat(40, axis=0).repeat(40, axis=1)).save(tmp_path / "maze.png")
    (layout,) = layouts_at(resolve_world(tmp_path / "maze.png"), [0])
    assert layout.start == (1, 1, 0)
    assert types_of(layout) == [[kind or 2 for kind in row] for row in TYPES]


def test_a_plans_env_is_walked_by_stock_rules(tmp_path):
    (tmp_path / "open.txt").write_text(">?G\n...")
    env = envmap.PlanEnv(envmap.read_plan(tmp_path / "open.txt"))
    env.reset(seed=0)
    ends = [env.step(action)[2] for action in (2, 1, 2, 0, 2, 2, 0, 2)]
    assert ends == [False] * 7 + [True]
    assert envmap.pose_of(env) == (3, 1, 3)
    assert env.grid.encode().shape == (5, 4, 3)


def test_a_wall_wins_a_coarser_cell_and_then_floor():
    fine = np.uint8([[UNSEEN, UNSEEN, UNSEEN, EMPTY, EMPTY], [UNSEEN, UNSEEN, UNSEEN, UNSEEN, WALL]])
    assert rescale(fine, 2).tolist() == [[UNSEEN, EMPTY, WALL]]
    assert rescale(fine[1:, 3:], 0.5).tolist() == [[UNSEEN, UNSEEN, WALL, WALL]] * 2


@pytest.mark.parametrize("in_subfolders", [False, True])
def test_a_folder_is_split_by_subfolder_or_else_by_plan(tmp_path, in_subfolders):
    for number in range(1, 9):
        folder = tmp_path / f"building {number % 4}" if in_subfolders else tmp_path
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_text("." * number)
    (tmp_path / "README.txt").write_text("Our mazes")
    world = resolve_world(tmp_path)
    floors = [
        {(layout.grid[..., 0] == 1).sum() for layout in draw_layouts(world, split, 60, rng_for(0))}
        for split in ("train", "valid", "test")
    ]
    assert sorted(number for own in floors for number in own) == list(range(1, 9))
    assert not in_subfolders or all((number + 3) % 8 + 1 in own for own in floors for number in own)


@pytest.mark.parametrize("name", ["val", "Validation", "eval", "testing"])
def test_a_subfolder_that_is_named_as_held_out_is_never_trained_on(name, tmp_path):
    for folder, floor in (("train", "."), (name, "..")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "maze.txt").write_text(floor)
    if name == "testing":
        with pytest.raises(envmap.EnvmapError, match="Name it test"):
            resolve_world(tmp_path)
    else:
        assert sorted(resolve_world(tmp_path).splits) == ["train", "valid"]


def test_generated_floors_are_closed_mostly_connected_and_at_many_angles():
    floors = [office_floor(rng_for(seed), 0.2) for seed in range(30)]
    for kinds in floors:
        padded = np.pad(kinds, 1)
        beside_outside = sum(np.roll(padded, step, axis) == UNSEEN for step in (-1, 1) for axis in (0, 1))
        assert not (beside_outside * (padded == EMPTY)).any()
    assert np.median([largest_floor(kinds).sum() / (kinds == EMPTY).sum() for kinds in floors]) > 0.85
    upright = [max((kinds[[0, -1]] == WALL).sum(), (kinds[:, [0, -1]] == WALL).sum()) > 40 for kinds in floors]
    assert 3 < sum(upright) < 27
    env = resolve_world("offices").make()
    env.reset(seed=3)
    assert np.array_equal(to_kinds(env.grid.encode()), to_kinds(layouts_at(resolve_world("offices"), [3])[0].grid))
