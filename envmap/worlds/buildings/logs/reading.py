"""A log of either kind, as scans and as a plan."""

import math
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Annotated

from annotated_types import Interval

from envmap import storage
from envmap.arguments import checked
from envmap.config import LOG_METRES, Count, NoReturn
from envmap.errors import naming, require
from envmap.progress import say
from envmap.worlds.buildings.logs.bag_files import BAG_SUFFIXES
from envmap.worlds.buildings.logs.bags import read_bag
from envmap.worlds.buildings.logs.carmen import read_carmen
from envmap.worlds.buildings.logs.scans import RayCounts, Scan
from envmap.worlds.buildings.plans.plan import Plan

CARMEN_SUFFIXES = (".log", ".clf", ".carmen")
WILD_LEAP = 30.0  # metres
Resolution = Annotated[float, Interval(ge=0.005, le=2)]


@checked
def read_log(
    path: storage.PathLike,
    resolution: Resolution = LOG_METRES,
    *,
    until: Count | None = None,
    topic: str | None = None,
    no_return: NoReturn = "nothing",
) -> Plan:
    """The map that a laser log draws: a ROS 1 `.bag`, a folder of a bag's parts, or a CARMEN `.log`, perhaps gzipped.

    Poses are the log's own: a bag's map frame if it has one, and otherwise its odometry. `until` takes only so many
    scans, and `topic` chooses among several lasers. A ray with no return shows nothing, since glass and dark surfaces
    give none. With `no_return="floor"` it shows floor up to the laser's full range.

    A pixel is a wall if over a quarter of the rays that reach it end there, and 8 m of unknown lie around the map.
    In a bag of several robots, a scan goes by the transforms of its own namespace, and each ray by its own time. A scan
    with no transform within one period is left out, as is one that is not whole or lies 30 m from both its neighbours.
    A clock that jumps back is refused. A CARMEN `FLASER` spans what its `PARAM` lines say, or else half a turn, but for
    the lasers of 401, 541, 682 and 769 beams. Its greatest range, three times in a row, means no return.
    """
    return draw_log(Path(path), resolution, until, topic, no_return).to_plan()


def draw_log(path: Path, resolution: float, until: int | None, topic: str | None, no_return: NoReturn) -> RayCounts:
    occupancy = RayCounts(resolution, clears_no_return=no_return == "floor")
    for scan in islice(read_scans(path, topic), until):
        with naming(f"Scan {occupancy.scans + 1} of {path}"):
            occupancy.add(scan)
    require(occupancy.scans, f"No two scans of {path} lie within {WILD_LEAP:g} m of each other. Check its poses.")
    return occupancy


def read_scans(path: Path, topic: str | None, is_quiet: bool = False) -> Iterator[Scan]:
    require(path.exists(), f"Cannot read {path}: there is no such file. Check the path.")
    require(
        is_a_log(path),
        f"{path} is no log. Give a bag's folder, or a {', '.join(BAG_SUFFIXES + CARMEN_SUFFIXES)}.",
    )
    if _suffix(path) in CARMEN_SUFFIXES and not path.is_dir():
        require(topic is None, "A CARMEN log has no topics. Leave --topic out.")
        return _without_wild_poses(read_carmen(path, is_quiet), is_quiet)
    return _without_wild_poses(read_bag(path, topic, is_quiet), is_quiet)


def _without_wild_poses(scans: Iterator[Scan], is_quiet: bool) -> Iterator[Scan]:
    """A scan that lies far from the one before it and from the one after is left out."""
    before: Scan | None = None
    for number, (scan, after) in enumerate(pairwise(chain(scans, [None])), start=1):
        assert scan
        gaps = [math.dist(scan.start, other.start) for other in (before, after) if other]
        if min(gaps, default=0) <= WILD_LEAP:
            yield scan
        elif not is_quiet:
            say(f"Leaving out scan {number}, whose pose is {min(gaps):.3g} m from its neighbours'.")
        before = scan


def is_a_log(path: Path) -> bool:
    """Whether a path is named as a log is."""
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or any(_suffix(file) in BAG_SUFFIXES for file in path.iterdir())
    return path.name == "metadata.yaml" or _suffix(path) in BAG_SUFFIXES + CARMEN_SUFFIXES


def list_log_files(path: Path) -> list[Path]:
    folder = path.parent if path.name == "metadata.yaml" else path
    return list(folder.iterdir()) if folder.is_dir() else [path]


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
