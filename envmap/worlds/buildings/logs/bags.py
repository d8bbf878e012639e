"""ROS 1 and ROS 2 bags, read by `rosbags`. A scan is placed by the transforms at its stamp."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.errors import EnvmapError, first_line, require, require_extra
from envmap.progress import say
from envmap.worlds.buildings.logs.scans import Scan
from envmap.worlds.buildings.logs.transforms import FrameHistory, Transform

SCANS = "sensor_msgs/msg/LaserScan"
ODOMETRY = "nav_msgs/msg/Odometry"
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
LOOK_AHEAD = 2 * 10**9  # nanoseconds by which a transform may be logged after its scan
LONGEST_RAY = 100.0  # metres, for a laser that states no limit


def read_bag(path: Path, topic: str | None, is_quiet: bool = False) -> Iterator[Scan]:
    require_extra("ros", "rosbags")
    with _unzipped(path) as bag, _opened(bag, path) as reader, _opened(bag, path) as ahead:
        connections = _choose_scans(reader, path, topic)
        links, history = _survey_frames(ahead)
        coming = _list_transforms(ahead)
        logged_at = -1
        chains: dict[str, list[str]] = {}
        placed = skipped = 0
        for connection, time, raw in reader.messages(connections):
            while logged_at < time + LOOK_AHEAD and (found := next(coming, None)):
                logged_at, source, transform = found
                if links[transform.child] == (transform.parent, source) and not transform.is_static:
                    history.add(transform)
            message = reader.deserialize(raw, connection.msgtype)
            frame = _frame(message.header.frame_id)
            if frame not in chains:
                chains[frame] = _find_chain(frame, links, history, path, is_quiet)
            points, hits = _to_points(message)
            carried = history.carry(points, chains[frame], _seconds(message.header.stamp) or time / 1e9)
            placed += carried is not None
            skipped += carried is None
            if carried is not None:
                yield Scan(carried[0, :2], carried[1:, :2], hits)
    require(placed, f"No scan in {path} has a transform near its stamp. Record /tf, with the clock of the scans.")
    if skipped and not is_quiet:
        say(
            f"{skipped} of the {placed + skipped} scans in {path} have no transform near their stamp, and are left out."
        )


@contextmanager
def _unzipped(path: Path) -> Iterator[Path]:
    if path.suffix.lower() != ".gz":
        yield path.parent if path.name == "metadata.yaml" else path
        return
    with tempfile.TemporaryDirectory() as folder:
        with _refusing_damage(path), gzip.open(path) as zipped, Path(folder, path.stem).open("wb") as file:
            shutil.copyfileobj(zipped, file)
        yield Path(folder, path.stem)


@contextmanager
def _opened(bag: Path, name: Path) -> Iterator[Any]:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    # Older ROS 2 bags hold no definitions of their messages.
    with _refusing_damage(name), AnyReader([bag], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        yield reader


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (EnvmapError, MemoryError):
        raise
    except Exception as error:  # each of a bag's formats and compressions fails in its own ways
        raise storage.damaged(path, first_line(error)) from error


def _choose_scans(reader: Any, path: Path, topic: str | None) -> list[Any]:
    connections = [each for each in reader.connections if each.msgtype == SCANS and each.msgcount]
    topics = sorted({each.topic for each in connections})
    others = ", ".join(sorted({each.topic for each in reader.connections})) or "none"
    require(topics, f"{path} has no LaserScan messages. Its topics are: {others}. Record the laser's too.")
    chosen = [each for each in topics if topic is None or _frame(each) == _frame(topic)]
    require(len(chosen) == 1, f"{path} has scans on {', '.join(topics)}. Choose one with --topic.")
    return [each for each in connections if each.topic == chosen[0]]


def _list_transforms(reader: Any) -> Iterator[tuple[int, str, Transform]]:
    """Each transform, with the time at which it was logged, and `tf` or else the odometry's topic."""
    connections = [each for each in reader.connections if each.msgtype in (*TRANSFORMS, ODOMETRY)]
    for connection, time, raw in reader.messages(connections) if connections else ():
        message = reader.deserialize(raw, connection.msgtype)
        is_odometry = connection.msgtype == ODOMETRY
        for each in [message] if is_odometry else message.transforms:
            pose = each.pose.pose if is_odometry else each.transform
            place, turn = (pose.position, pose.orientation) if is_odometry else (pose.translation, pose.rotation)
            numbers = np.array([place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w])
            if np.isfinite(numbers).all() and numbers[3:].any():
                frames = (_frame(each.header.frame_id), _frame(each.child_frame_id) or "base_link")
                stamp = _seconds(each.header.stamp) or time / 1e9
                transform = Transform(stamp, *frames, numbers[:3], numbers[3:], connection.topic.endswith("tf_static"))
                yield time, connection.topic if is_odometry else "tf", transform


def _survey_frames(reader: Any) -> tuple[dict[str, tuple[str, str]], FrameHistory]:
    """Each frame's parent with the source that says so, where `tf` comes before odometry. And the static transforms."""
    links: dict[str, tuple[str, str]] = {}
    history = FrameHistory()
    for _, source, transform in _list_transforms(reader):
        if transform.child not in links or (source == "tf" and links[transform.child][1] != "tf"):
            links[transform.child] = (transform.parent, source)
        if transform.is_static:
            history.transforms[transform.child] = [transform]
    return links, history


def _find_chain(
    frame: str, links: dict[str, tuple[str, str]], history: FrameHistory, path: Path, is_quiet: bool
) -> list[str]:
    """The frames from the laser's up to the map's, or else to the top, without that one."""
    chain = []
    top = frame
    while top in links and top not in chain and top.rpartition("/")[2] != "map":
        chain.append(top)
        top = links[top][0]
    name = top.rpartition("/")[2]
    moves = any(not (logged := history.transforms[each]) or not logged[0].is_static for each in chain)
    known = ", ".join(f"{parent} -> {child}" for child, (parent, _) in list(links.items())[:20]) or "none"
    require(
        moves and not name.startswith("base_"),
        f"{path} has no transform from a map or odom frame to {frame}. It has: {known}. Record /tf and /tf_static.",
    )
    if name != "map" and not is_quiet:
        say(f"{path} has no map frame, so poses come from {top}. Odometry drifts, and walls may come out doubled.")
    return chain


def _to_points(scan: Any) -> tuple[np.ndarray, np.ndarray]:
    """In the laser's frame: its own place and each ray's end [1 + rays, 3], and whether each ray met something."""
    ranges = np.asarray(scan.ranges, float)
    angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
    longest = scan.range_max if 0 < scan.range_max < LONGEST_RAY else LONGEST_RAY
    hits = (ranges > 0) & (ranges >= scan.range_min) & (ranges < longest)
    kept = hits | (ranges >= longest) | (ranges == 0)  # the others are errors, or too near
    lengths = np.where(hits, ranges, longest)
    ends = np.column_stack([lengths * np.cos(angles), lengths * np.sin(angles), np.zeros(len(ranges))])
    return np.vstack([np.zeros(3), ends[kept]]), hits[kept]


def _frame(name: str) -> str:
    return name.strip().lstrip("/")


def _seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec / 1e9
