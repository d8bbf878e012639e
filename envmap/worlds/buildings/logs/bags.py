"""The scans of a ROS bag. Each ray is placed by its own robot's transforms at the time when it was measured."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from envmap.errors import require
from envmap.progress import say
from envmap.worlds.buildings.logs.bag_files import TRANSFORMS, Bag, open_twice
from envmap.worlds.buildings.logs.scans import Scan
from envmap.worlds.buildings.logs.transforms import FrameHistory, Transform

SCANS = "sensor_msgs/msg/LaserScan"
ODOMETRY = "nav_msgs/msg/Odometry"
LOOK_AHEAD = 2 * 10**9  # nanoseconds by which a transform may be logged after its scan

Rank = tuple[bool, bool, int, str]
"""Of a topic as a frame's source: tf comes before odometry, and the scans' own namespace before others."""

CLOCK_JITTER = 1.0  # seconds by which a scan may be stamped before the last
SWEEP_PARTS = 4  # of a scan, at whose ends the laser's pose is looked up
LONGEST_RAY = 100.0  # metres, for a laser that states no limit


def read_bag(path: Path, topic: str | None, is_quiet: bool = False) -> Iterator[Scan]:
    with open_twice(path) as (bag, ahead):
        topic = _choose_scans(bag, path, topic)
        sources = _choose_sources(bag, topic, path)
        links, history = _survey_frames(ahead, sources)
        coming = _list_transforms(ahead, sources)
        logged_at = -1
        latest = -np.inf
        chains: dict[str, list[str]] = {}
        placed = skipped = 0
        for _, time, message in bag.messages([topic]):
            while logged_at < time + LOOK_AHEAD and (found := next(coming, None)):
                logged_at, rank, transform = found
                if links[transform.child] == (transform.parent, rank) and not transform.is_static:
                    history.add(transform)
            stamp = _seconds(message.header.stamp) or time / 1e9
            require(
                stamp > latest - CLOCK_JITTER,
                f"The clock of {path} jumps back after {placed} scans, as when a simulator is reset. "
                f"Read the first run with --until {max(placed - 1, 1)}, or cut the bag there.",
            )
            latest = stamp if _seconds(message.header.stamp) else latest
            frame = _frame(message.header.frame_id)
            if frame not in chains:
                chains[frame] = _find_chain(frame, links, history, path, is_quiet)
            scan = _place(message, partial(history.carry, chain=chains[frame]), stamp)
            placed += scan is not None
            skipped += scan is None
            if scan is not None:
                yield scan
    require(placed, f"No scan in {path} has a transform near its stamp. Record /tf, with the clock of the scans.")
    if skipped and not is_quiet:
        say(
            f"{skipped} of the {placed + skipped} scans in {path} have no transform near their stamp, and are left out."
        )


def _choose_scans(bag: Bag, path: Path, topic: str | None) -> str:
    topics = sorted(each for each, kind in bag.types.items() if kind == SCANS)
    others = ", ".join(sorted(bag.types)) or "none"
    require(topics, f"{path} has no LaserScan messages. Its topics are: {others}. Record the laser's too.")
    chosen = [each for each in topics if topic is None or _frame(each) == _frame(topic)]
    require(len(chosen) == 1, f"{path} has scans on {', '.join(topics)}. Choose one with --topic.")
    return chosen[0]


def _choose_sources(bag: Bag, scans: str, path: Path) -> dict[str, Rank]:
    """The topics that may place these scans. Those of another robot's namespace are left out."""
    topics = {each: PurePosixPath("/", each) for each, kind in bag.types.items() if kind in (*TRANSFORMS, ODOMETRY)}
    spaces = PurePosixPath("/", scans).parents
    ours = {name.name for name in topics.values() if name.parent in spaces}
    kept = {each: name for each, name in topics.items() if name.parent in spaces or name.name not in ours}
    strangers = [each for each, name in kept.items() if name.name == "tf" and name.parent not in spaces]
    require(len(strangers) < 2, f"{path} has {' and '.join(strangers)}, and {scans} names neither. Filter one out.")
    return {
        each: (bag.types[each] != ODOMETRY, name.parent in spaces, len(name.parts), each.removesuffix("_static"))
        for each, name in kept.items()
    }


def _list_transforms(bag: Bag, sources: dict[str, Rank]) -> Iterator[tuple[int, Rank, Transform]]:
    """Each transform, with the time at which it was logged and its topic's rank."""
    for topic, time, message in bag.messages(sources):
        is_odometry = bag.types[topic] == ODOMETRY
        for each in [message] if is_odometry else message.transforms:
            pose = each.pose.pose if is_odometry else each.transform
            place, turn = (pose.position, pose.orientation) if is_odometry else (pose.translation, pose.rotation)
            numbers = np.array([place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w])
            if np.isfinite(numbers).all() and numbers[3:].any():
                frames = (_frame(each.header.frame_id), _frame(each.child_frame_id) or "base_link")
                stamp = _seconds(each.header.stamp) or time / 1e9
                transform = Transform(stamp, *frames, numbers[:3], numbers[3:], topic.endswith("tf_static"))
                yield time, sources[topic], transform


def _survey_frames(bag: Bag, sources: dict[str, Rank]) -> tuple[dict[str, tuple[str, Rank]], FrameHistory]:
    """Each frame's parent, with the rank of the best topic that gives one. And the static transforms."""
    links: dict[str, tuple[str, Rank]] = {}
    history = FrameHistory()
    for _, rank, transform in _list_transforms(bag, sources):
        if transform.child not in links or rank > links[transform.child][1]:
            links[transform.child] = (transform.parent, rank)
            history.transforms[transform.child] = []
        if transform.is_static and rank == links[transform.child][1]:
            history.transforms[transform.child] = [transform]
    return links, history


def _find_chain(
    frame: str, links: dict[str, tuple[str, Rank]], history: FrameHistory, path: Path, is_quiet: bool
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
        f"{path} has no transform from a map or odom frame to {frame}. It has: {known}. "
        "Record /tf and /tf_static. Of a split recording, give the folder of all parts.",
    )
    if name != "map" and not is_quiet:
        say(f"{path} has no map frame, so poses come from {top}. Odometry drifts, and walls may come out doubled.")
    return chain


def _place(scan: Any, carry: Callable[..., np.ndarray | None], stamp: float) -> Scan | None:
    """The scan in the map's frame, if all its poses are known. The laser moves while it sweeps."""
    ranges = np.asarray(scan.ranges, float)
    angles = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
    longest = scan.range_max if 0 < scan.range_max < LONGEST_RAY else LONGEST_RAY
    hits = (ranges > 0) & (ranges >= scan.range_min) & (ranges < longest)
    kept = hits | (ranges >= longest) | (ranges == 0)  # the others are errors, or too near
    lengths = np.append(np.where(hits, ranges, longest), 0)  # last comes the laser itself
    points = lengths[:, None] * np.column_stack([np.cos([*angles, 0]), np.sin([*angles, 0]), np.zeros(len(lengths))])
    sweep = scan.time_increment * (len(ranges) - 1)
    parts = SWEEP_PARTS if 0 < abs(sweep) < CLOCK_JITTER else 0
    when = parts * np.append(np.linspace(0, 1, len(ranges)), 0.5)
    placed = np.zeros((len(points), 2))
    for part in range(parts + 1):
        if (carried := carry(points, stamp=stamp + (part and sweep * part / parts))) is None:
            return None
        placed += carried[:, :2] * (1 - np.abs(when - part)).clip(min=0)[:, None]
    return Scan(placed[-1], placed[:-1][kept], hits[kept])


def _frame(name: str) -> str:
    return name.strip().lstrip("/")


def _seconds(stamp: Any) -> float:
    return stamp.sec + stamp.nanosec / 1e9
