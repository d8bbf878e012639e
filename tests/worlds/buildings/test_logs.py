"""Laser logs of a robot in a known room, in each format and with each mounting."""

import gzip
import math
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from helpers import REPLAY
from PIL import Image
from scipy.spatial.transform import Rotation

import envmap

ROOM = np.array([(-2.025, -1.025), (4.025, 3.025)])  # two corners
POSES = [(0.2 * n, 0.1 * n, 0.5 * n) for n in range(12)]
LOGS = REPLAY.parent / "logs"


def ranges_from(x, y, angles):
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) + 1e-12
    return ((np.where(rays > 0, ROOM[1], ROOM[0]) - (x, y)) / rays).min(axis=1)


def assert_is_the_room(plan, shift=(0, 0)):
    cells = plan.to_occupancy()
    walls, floor = (
        (np.argwhere(cells == value)[:, ::-1] + 0.5) * plan.resolution + plan.origin[:2] - shift for value in (100, 0)
    )
    assert np.abs(walls[:, None] - ROOM).min(axis=(1, 2)).max() < plan.resolution
    assert len(walls) > 0.9 * 20 / plan.resolution
    assert len(floor) * plan.resolution**2 == pytest.approx(24, rel=0.05)


def carmen_lines(beams=180, record="FLASER"):
    for x, y, heading in POSES:
        step = math.pi / (beams - beams % 2)
        ranges = " ".join(f"{each:.3f}" for each in ranges_from(x, y, heading - math.pi / 2 + step * np.arange(beams)))
        start = (
            f"FLASER {beams} {ranges}"
            if record == "FLASER"
            else f"{record} 0 {-math.pi / 2} 3.14 {step} 30 0.1 0 {beams} {ranges} 1 9"
        )
        yield f"ODOM 0 0 0 0 0 0 1 host 1\n{start} {x} {y} {heading} 9 9 9 1 host 1\n"


@pytest.mark.parametrize(("beams", "record"), [(180, "FLASER"), (361, "FLASER"), (540, "ROBOTLASER1")])
def test_a_carmen_log_draws_its_room_however_it_was_saved(beams, record, tmp_path):
    text = "".join(carmen_lines(beams, record))
    (tmp_path / "run.log").write_text(text)
    plan = envmap.read_log(tmp_path / "run.log")
    assert_is_the_room(plan)
    loose = ("\ufeffMy run\n# a comment\n\n" + text.lower()).replace("\n", "\r\n")
    (tmp_path / "RUN.LOG.GZ").write_bytes(gzip.compress(loose.encode()))
    assert envmap.read_log(tmp_path / "RUN.LOG.GZ") == plan
    assert (envmap.read_log(tmp_path / "run.log", until=1).to_occupancy() == 0).sum() < 0.7 * (
        plan.to_occupancy() == 0
    ).sum()


def test_a_ray_with_no_return_shows_nothing_unless_asked(tmp_path):
    (tmp_path / "run.log").write_text("PARAM robot_front_laser_max 5\nFLASER 3 1 5.0 81.83 0.01 0.01 0 0 0 0\n")
    usual, cleared = (
        envmap.read_log(tmp_path / "run.log", 0.1, no_return=each).to_occupancy() for each in ("nothing", "floor")
    )
    assert [(usual == 0).sum(), (usual == 100).sum()] == [10, 1]
    assert [(cleared == 0).sum(), (cleared == 100).sum()] == [110, 1]


def write_bag(
    path, mount=(0.1, 0, 0), roll=0.0, map_shift=None, topics=("/scan",), odometry="tf", static=True, edit=list
):
    """The transforms come between the scans and after them, so that each scan's pose must be interpolated."""
    typesys = pytest.importorskip("rosbags.typesys")
    from rosbags import rosbag1, rosbag2

    is_ros1 = path.suffix == ".bag"
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if is_ros1 else typesys.Stores.ROS2_HUMBLE)
    if is_ros1:
        store.register(
            typesys.get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
        )

    def make(name, *fields):
        return store.types[name.replace("/", "/msg/")](*fields)

    def header(seconds, frame):
        stamp = make("builtin_interfaces/Time", int(seconds), round(seconds % 1 * 1e9))
        return make("std_msgs/Header", *[0] * is_ros1, stamp, frame)

    def transform(seconds, parent, child, x, y, yaw, roll=0.0):
        turn = make("geometry_msgs/Quaternion", *Rotation.from_euler("xz", (roll, yaw)).as_quat())
        pose = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", x, y, 0), turn)
        return make(
            "tf2_msgs/TFMessage", [make("geometry_msgs/TransformStamped", header(seconds, parent), child, pose)]
        )

    def as_odometry(message):
        (own,) = message.transforms
        place = make("geometry_msgs/Point", own.transform.translation.x, own.transform.translation.y, 0)
        pose = make(
            "geometry_msgs/PoseWithCovariance", make("geometry_msgs/Pose", place, own.transform.rotation), np.zeros(36)
        )
        still = make("geometry_msgs/Twist", *[make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        return make(
            "nav_msgs/Odometry",
            own.header,
            "base_link",
            pose,
            make("geometry_msgs/TwistWithCovariance", still, np.zeros(36)),
        )

    records = [(120, "/tf_static", transform(0, "base_link", "laser", *mount, roll))] * static
    for n in np.arange(-0.5, len(POSES)):
        moved = transform(100 + n, "/odom", "base_link", 0.2 * n, 0.1 * n, 0.5 * n)
        records += [(100 + n, "/tf", moved) if odometry == "tf" else (100 + n, "/odom", as_odometry(moved))] * bool(
            odometry
        )
        records += [(100 + n, "/tf", transform(100 + n, "map", "odom", *map_shift, 0))] if map_shift else []
    for n, (x, y, heading) in enumerate(POSES):
        laser = complex(x, y) + complex(*mount[:2]) * np.exp(1j * heading)
        angles = heading + mount[2] + math.cos(roll) * (-2 + 0.01 * np.arange(400))
        ranges = ranges_from(laser.real, laser.imag, angles).astype(np.float32)
        ranges[:5] = (0, np.nan, np.inf, -np.inf, 31)
        scan = make("sensor_msgs/LaserScan", header(100 + n, "/laser"), -2, 2, 0.01, 0, 0, 0.1, 30, ranges, ranges[:0])
        records += [(100 + n, topic, scan) for topic in topics]
    records = edit(records)
    plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        types = {topic: message.__msgtype__ for _, topic, message in records}
        connections = {topic: writer.add_connection(topic, kind, typestore=store) for topic, kind in types.items()}
        serialise = store.serialize_ros1 if is_ros1 else store.serialize_cdr
        for seconds, topic, message in sorted(records, key=lambda record: record[0]):
            writer.write(connections[topic], int(seconds * 1e9), serialise(message, types[topic]))
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("run.bag", {"mount": (-0.3, 0.1, math.pi)}),
        ("sqlite", {"mount": (0.2, 0, 0.7), "roll": math.pi}),
        ("mcap", {"map_shift": (10.0, -5.0)}),
        ("odometry.bag", {"odometry": "topic"}),
    ],
)
def test_a_bag_draws_its_room_whatever_the_mounting(name, options, tmp_path, capsys):
    bag = write_bag(tmp_path / name, **options)
    plan = envmap.read_log(bag)
    assert_is_the_room(plan, options.get("map_shift", (0, 0)))
    assert ("drifts" in capsys.readouterr().err) == ("map_shift" not in options)
    for part in bag.iterdir() if bag.is_dir() else ():
        assert envmap.read_log(part) == plan


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"topics": ()}, "no LaserScan messages. Its topics are: /tf, /tf_static"),
        ({"topics": ("/front", "/rear")}, "scans on /front, /rear. Choose one with --topic"),
        ({"odometry": None}, "to laser. It has: base_link -> laser"),
        ({"static": False}, "to laser. It has: odom -> base_link"),
    ],
)
def test_a_bag_that_will_not_do_says_what_it_has(options, words, cli):
    assert words in cli.error("complete", write_bag(Path("run.bag"), **options), "--out", "map.yaml")
    assert [path.name for path in Path().iterdir()] == ["run.bag"]


def test_a_cut_bag_says_so(cli):
    bags = [write_bag(Path(name)) for name in ("run.bag", "mcap", "sqlite")]
    for path in bags:
        file = max(path.iterdir(), key=lambda each: each.stat().st_size) if path.is_dir() else path
        file.write_bytes(file.read_bytes()[: file.stat().st_size * 5 // 8])
        assert "cut off" in cli.error("complete", path, "--out", "map.yaml"), path


@pytest.mark.slow
def test_the_command_completes_and_films_a_log(cli):
    bag = write_bag(Path("run.bag"), topics=("/front", "/rear"))
    result = cli.json("complete", bag, "--topic", "front", "--until", 3, "--out", "map.yaml", "--film", "run.gif")
    assert Image.open("run.gif").n_frames == 3
    assert result["known_cells"] == (envmap.read_log(bag, topic="/front", until=3).to_occupancy() >= 0).sum()
    assert "run.gif" in result["files"]


@pytest.mark.slow
@pytest.mark.skipif(not LOGS.is_dir(), reason="needs the real logs, which are not in the repository")
def test_real_logs_draw_sharp_maps():
    corrected, raw = (
        envmap.read_log(LOGS / f"intel-{name}.log.gz", 0.1).to_occupancy() for name in ("corrected", "raw")
    )
    assert 400 < (corrected == 0).sum() * 0.1**2 < 650  # the building is 29 m a side
    assert (raw == 0).sum() > 2 * (corrected == 0).sum()
    pytest.importorskip("rosbags")
    plan = envmap.read_log(LOGS / "wall-follower.bag.gz", until=80)  # later its wheels slip
    assert (plan.to_occupancy() == 100).sum() < 400


def flaser(angles, pose, longest=np.inf):
    ranges = ranges_from(*pose[:2], pose[2] + np.radians(angles)).clip(max=longest)
    return f"FLASER {len(angles)} {' '.join(map(str, ranges.round(3)))} {' '.join(map(str, pose * 2))} 1 host 1\n"


@pytest.mark.parametrize(
    ("header", "angles"),
    [
        ("", np.linspace(-50, 50, 401)),
        ("", np.linspace(-135, 135, 541)),
        ("", (np.arange(682) - 341) * 360 / 1024),
        ("PARAM laser_front_laser_resolution 0.4\n", np.linspace(-100, 100, 501)),
        ("PARAM laser_front_laser_fov 3.490659\n", np.linspace(-100, 100, 501)),
        ("PARAM laser_front_laser_fov 200\n", np.linspace(-100, 100, 501)),
    ],
)
def test_a_front_laser_spans_what_its_log_says(header, angles, tmp_path):
    (tmp_path / "run.log").write_text(header + "".join(flaser(angles, (1, 1, 0.5 * n)) for n in range(13)))
    assert_is_the_room(envmap.read_log(tmp_path / "run.log"))


def test_a_short_lasers_full_range_is_no_wall(tmp_path):
    (tmp_path / "run.log").write_text("".join(flaser(np.linspace(-90, 90, 361), pose, 2.5) for pose in POSES))
    plan = envmap.read_log(tmp_path / "run.log")
    walls = (np.argwhere(plan.to_occupancy().T == 100) + 0.5) * plan.resolution + plan.origin[:2]
    assert np.abs(walls[:, None] - ROOM).min(axis=(1, 2)).max() < plan.resolution


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("FLASER 3 1 1 1 nan 0 0 0 0 0\n", "from line 7"),
        ("FLASER 2 1 1 1 0 0 0 0 0 0 1 host 1\n", "from line 7"),
        ("FLASER 300000000 1 1\n", "from line 7"),
        ("FLASER 3 1 1 1 900 0 0 0 0 0\n", "scan 4"),
    ],
)
def test_one_bad_scan_is_named_and_left_out(line, words, tmp_path, capsys):
    lines = list(carmen_lines())
    (tmp_path / "clean.log").write_text("".join(lines))
    (tmp_path / "run.log").write_text("".join([*lines[:3], line, *lines[3:], "FLASER 180 1.2"]))
    assert envmap.read_log(tmp_path / "run.log") == envmap.read_log(tmp_path / "clean.log")
    assert words in capsys.readouterr().err


def with_another_robot(records):
    theirs = deepcopy([record for record in records if record[1] == "/tf"])
    for _, _, message in theirs:
        message.transforms[0].transform.translation.x += 1.5
    return [
        *((seconds - 0.01, f"/a{topic}", message) for seconds, topic, message in theirs),
        *((seconds, f"/b{topic}", message) for seconds, topic, message in records),
    ]


def while_turning(records):
    """Each scan takes 0.2 s."""
    for seconds, topic, scan in records:
        if topic == "/scan":
            n = seconds - 100 + np.linspace(0, 0.2, 400)
            lasers = 0.2 * n + 0.1j * n + 0.1 * np.exp(0.5j * n)
            angles = 0.5 * n - 2 + 0.01 * np.arange(400)
            scan.ranges[:] = [
                ranges_from(at.real, at.imag, [angle])[0] for at, angle in zip(lasers, angles, strict=True)
            ]
            scan.time_increment = 0.2 / 399
    return records


@pytest.mark.parametrize("edit", [with_another_robot, while_turning])
def test_each_ray_gets_its_own_robots_pose_at_its_own_time(edit, tmp_path):
    assert_is_the_room(envmap.read_log(write_bag(tmp_path / "run", edit=edit)))


def test_scans_are_not_placed_by_stale_or_restarted_transforms(tmp_path, capsys):
    early = write_bag(
        tmp_path / "early", edit=lambda all_: [each for each in all_ if each[1] != "/tf" or each[0] < 107]
    )
    envmap.read_log(early)
    assert "4 of the 12 scans" in capsys.readouterr().err
    twice = write_bag(tmp_path / "twice", edit=lambda all_: [*all_, *((each[0] + 30, *each[1:]) for each in all_)])
    with pytest.raises(envmap.EnvmapError, match="jumps back after 12 scans"):
        envmap.read_log(twice)


def test_a_bag_is_read_in_parts_and_without_its_metadata(tmp_path):
    whole = envmap.read_log(write_bag(tmp_path / "run"))
    (tmp_path / "run/metadata.yaml").unlink()
    assert envmap.read_log(tmp_path / "run") == whole
    (tmp_path / "parts").mkdir()
    write_bag(tmp_path / "parts/run_9.bag", edit=lambda all_: [each for each in all_ if each[0] < 105])
    write_bag(tmp_path / "parts/run_10.bag", edit=lambda all_: [each for each in all_ if each[0] >= 105])
    assert envmap.read_log(tmp_path / "parts") == whole
    write_bag(tmp_path / "parts/another.bag")
    with pytest.raises(envmap.EnvmapError, match="do not follow one another"):
        envmap.read_log(tmp_path / "parts")
    (tmp_path / "old.bag").write_bytes(b"#ROSRECORD V1.2\n")
    with pytest.raises(envmap.EnvmapError, match="rosbag fix"):
        envmap.read_log(tmp_path / "old.bag")


def test_a_broken_definition_in_a_bag_does_no_harm(tmp_path):
    bag = write_bag(tmp_path / "run.bag")
    whole = envmap.read_log(bag)
    bag.write_bytes(bag.read_bytes().replace(b"float32 scan_time", b"?!?!?!? scan_time"))
    assert envmap.read_log(bag) == whole
