"""A robot's own map in, and goals that it can reach out."""

import math
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt, label

import envmap
from envmap.grid.world.cells import EMPTY, WALL
from envmap.worlds.buildings.driving import find_safe
from examples.ros2_explorer import MOST_STALLS, Explorer

PIXEL = 0.05


def room(door=(60, 80)):
    """[row, column]: 6 x 6 m from (1, 1), with a door in its west wall."""
    cells = np.full((160, 240), -1, np.int8)
    cells[18:142, 18:142] = 100
    cells[20:140, 20:140] = 0
    cells[door[0] : door[1], 16:20] = 0
    return cells


def goals_in(cells, *arguments, origin=(0, 0, 0), **options):
    return envmap.look_next(envmap.Plan.from_occupancy(cells, PIXEL, origin), *arguments, **options)


def message(cells, yaw=0.0):
    types = pytest.importorskip("rosbags.typesys")
    make = types.get_typestore(types.Stores.ROS2_HUMBLE).types
    time = make["builtin_interfaces/msg/Time"](0, 0)
    turn = make["geometry_msgs/msg/Quaternion"](0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
    origin = make["geometry_msgs/msg/Pose"](make["geometry_msgs/msg/Point"](-2.0, 3.0, 0), turn)
    info = make["nav_msgs/msg/MapMetaData"](time, np.float32(PIXEL).item(), cells.shape[1], len(cells), origin)
    return make["nav_msgs/msg/OccupancyGrid"](make["std_msgs/msg/Header"](time, "map"), info, cells.ravel()), make


def test_row_0_is_at_the_origin_and_so_at_the_bottom_of_the_picture():
    cells = np.array([[0, 100, -1], [49, 50, 0]], np.int8)
    plan = envmap.Plan.from_occupancy(cells, 0.1, (1, 2, 0.5))
    assert plan.grid[..., 0].T.tolist() == [[1, 2, 1], [1, 2, 0]]
    assert plan.to_occupancy().tolist() == [[0, 100, -1], [0, 100, 0]]
    for alike in (cells.tolist(), cells.astype(np.uint8), cells.astype(float)):
        assert envmap.Plan.from_occupancy(alike, 0.1, (1, 2, 0.5)) == plan
    from_ros = envmap.Plan.from_occupancy(message(cells, yaw=0.5)[0])
    assert np.array_equal(from_ros.grid, plan.grid)
    assert (from_ros.resolution, from_ros.origin) == (PIXEL, pytest.approx((-2, 3, 0.5)))


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("needs its resolution", (room(),)),
        ("has a cell of 205", (np.full((4, 4), 205), 0.1)),
        ("has a cell of 0.7", (np.full((4, 4), 0.7), 0.1)),
        ("has the shape", (room().ravel(), 0.1)),
        ("has no info.width", (SimpleNamespace(info=None),)),
    ],
)
def test_what_is_no_occupancy_grid_is_refused(cause, arguments):
    with pytest.raises(envmap.EnvmapError, match=cause):
        envmap.Plan.from_occupancy(*arguments)


@pytest.mark.parametrize("yaw", [0, 2.0])
def test_the_goal_is_at_the_door_and_faces_out(yaw):
    def in_frame(x, y):
        place = complex(5, -3) + complex(x, y) * np.exp(1j * yaw)
        return place.real, place.imag

    (goal,) = goals_in(room(), in_frame(6, 3.5), origin=(5, -3, yaw))
    assert math.dist((goal.x, goal.y), in_frame(1, 3.5)) < 0.8
    assert math.dist(goal.path[0], in_frame(6, 3.5)) < PIXEL
    assert goal.distance == pytest.approx(np.hypot(*np.diff(goal.path, axis=0).T).sum())
    assert goal.distance == pytest.approx(math.dist(goal.path[0], goal.path[-1]), rel=0.09)
    assert math.cos(goal.yaw - yaw - math.pi) > 0.7
    assert goal.new_floor > 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("radius", [0.1, 0.35])
def test_every_goal_is_reached_on_floor_that_keeps_the_radius(seed, radius):
    rng = np.random.default_rng(seed)
    cells = np.zeros((200, 260), np.int8)
    for row, column, height, width in rng.integers((0, 0, 1, 1), (200, 260, 40, 40), (40, 4)):
        cells[row : row + height, column : column + width] = rng.choice([-1, 100])
    parts, _ = label((cells == 0) & (PIXEL * distance_transform_edt(cells != 100) >= radius - 1e-6))
    goals = goals_in(cells, radius=radius, count=5)
    assert len(goals) > 1
    for goal in goals:
        columns, rows = (goal.path // PIXEL).astype(int).T
        assert set(parts[rows, columns]) == {parts[rows[0], columns[0]]} != {0}
        assert np.abs(np.diff([rows, columns])).max() == 1
        assert (goal.x, goal.y) == tuple(goal.path[-1])


def test_floor_behind_glass_a_stray_ray_and_a_closed_room_give_no_goal():
    cells = room(door=(0, 0))
    assert goals_in(cells) == []
    cells[50:110, 142:220] = 0
    assert goals_in(cells, (4, 4)) == []
    cells = room(door=(0, 0))
    cells[80, 140:230] = 0
    assert goals_in(cells, (4, 4), radius=0.1) == []


def test_a_robot_does_not_fit_through_a_narrow_door():
    cells = room(door=(0, 0))
    cells[70:82, 140:142] = cells[40:120, 142:200] = 0  # 0.6 m wide
    cells[38:40, 142:200] = cells[120:122, 142:200] = 100
    assert goals_in(cells, (4, 4), radius=0.2)[0].x > 9
    assert all(goal.x < 7 for goal in goals_in(cells, (4, 4), radius=0.4))


def test_floor_that_runs_off_the_maps_edge_is_a_frontier():
    assert goals_in(room()[:, 17:])[0].x < 1


def test_a_pose_by_a_wall_stays_on_its_side_and_a_far_one_is_refused():
    cells = room()
    cells[20:140, 142:200] = 0
    assert goals_in(cells, (6.98, 4, 0))[0].path[0][0] == pytest.approx(6.775)
    with pytest.raises(envmap.EnvmapError, match=r"over 1\.2 m from any floor"):
        goals_in(cells, (40, 4, 0))


def test_the_command_gives_the_same_goals(cli):
    envmap.Plan.from_occupancy(room(), PIXEL).save("map.yaml")
    (found,) = cli.json("complete", "map.yaml", "--out", "filled.yaml", "--pose", "6, 2", "--radius", 0.3)["look_next"]
    (goal,) = goals_in(room(), (6, 2), 0.3)
    assert [found[name] for name in ("x", "y", "distance")] == pytest.approx([goal.x, goal.y, goal.distance], abs=1e-3)
    assert "X,Y in metres" in cli.error("complete", "map.yaml", "--out", "filled.yaml", "--pose", "here")
    assert "for a log" in cli.error("complete", "map.yaml", "--out", "filled.yaml", "--film", "run.gif")


def test_the_ros_node_turns_a_map_into_a_goal():
    grid, make = message(room())
    turn = make["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
    place = make["geometry_msgs/msg/Transform"](make["geometry_msgs/msg/Vector3"](4.0, 6.5, 0), turn)
    robot = make["geometry_msgs/msg/TransformStamped"](grid.header, "base_link", place)
    goal = make["geometry_msgs/msg/PoseStamped"](None, message(room())[0].info.origin)
    assert Explorer().fill_in_goal(goal, grid, robot)
    assert goal.header.frame_id == "map"
    assert math.dist((goal.pose.position.x, goal.pose.position.y), (-1, 6.5)) < 0.8
    assert abs(goal.pose.orientation.z) > 0.9
    assert not Explorer().fill_in_goal(goal, message(room(door=(0, 0)))[0], robot)


def test_a_failed_ray_shows_nothing_and_an_infinite_one_the_full_range():
    mapper = envmap.load("buildings")

    def seen(value):
        scan = np.where(np.arange(720) < 360, value, 1).astype(np.float32)
        return mapper.decode(mapper.update(mapper.prior((40, 40)), scan, (20, 20, 0))).seen

    assert np.array_equal(seen(np.inf), seen(20))
    assert np.array_equal(seen(np.nan), seen(-np.inf))
    assert not seen(np.nan)[:, 21:].any()
    assert seen(np.inf)[:, 21:].all()


def test_clearance_is_measured_to_the_edges_of_walls():
    walls = np.random.default_rng(0).random((30, 20)) < 0.02
    offsets = np.abs(np.argwhere(np.ones_like(walls))[:, None] - np.argwhere(walls))
    gaps = np.hypot(*(offsets - 0.5).clip(min=0).T).min(axis=0).reshape(walls.shape)
    for radius in (0.4, 1.5, 2.0, 2.6):
        assert np.array_equal(find_safe(np.where(walls, WALL, EMPTY), radius)[3:-3, 3:-3], (gaps >= radius)[3:-3, 3:-3])


@pytest.mark.parametrize(("gap", "passes"), [(7, False), (9, True)])
def test_no_way_leads_through_a_gap_narrower_than_the_robot(gap, passes):
    cells = room(door=(40, 120))
    cells[20:140, 80] = 100
    cells[70 : 70 + gap, 80] = 0
    assert any(goal.x < 4 for goal in goals_in(cells, (6, 4), 0.2)) == passes


def test_a_robot_is_sent_on_from_glass_and_from_places_to_avoid():
    cells = room()
    cells[50:110, 140:142] = -1
    beside_the_glass = (6.7, 4)
    (door,) = goals_in(cells, beside_the_glass, count=1)
    assert door.x < 2.5
    others = goals_in(cells, beside_the_glass, avoid=[(door.x, door.y)])
    assert min(math.dist((door.x, door.y), (each.x, each.y)) for each in others) > 1


def test_the_example_node_drops_a_goal_that_the_robot_does_not_drive_to():
    grid, _ = message(room())
    robot = SimpleNamespace(transform=SimpleNamespace(translation=SimpleNamespace(x=2.0, y=7.0)))
    explorer = Explorer()
    explorer.fill_in_goal(MagicMock(), grid, robot)
    first = explorer.latest
    for _ in range(MOST_STALLS):
        explorer.fill_in_goal(MagicMock(), grid, robot)
    assert explorer.dropped == [(first.x, first.y)]
    assert explorer.latest != first


def test_walls_may_be_ones_and_unknown_cells_masked():
    cells = room()
    plan = envmap.Plan.from_occupancy(cells, PIXEL)
    for given in (cells.clip(max=1), cells.clip(max=1).astype(float), np.ma.masked_array(cells > 0, cells < 0)):
        assert envmap.Plan.from_occupancy(given, PIXEL) == plan
    with pytest.raises(envmap.EnvmapError, match="highest cell is 2"):
        envmap.Plan.from_occupancy(cells.clip(max=2), PIXEL)


def test_only_sure_guesses_are_saved():
    plan = envmap.Plan.from_occupancy(room(), PIXEL)
    usual, bold = (envmap.complete(plan, **options) for options in ({}, {"sure": 0}))
    guessed, all_guessed = ((each.grid != plan.grid).any(axis=2) for each in (usual, bold))
    assert np.array_equal(guessed, all_guessed & (bold.confidence >= 0.9))
    assert 0 < guessed.sum() < all_guessed.sum()
