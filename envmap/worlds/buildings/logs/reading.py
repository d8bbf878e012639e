"""A log of either kind, as scans and as a plan."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

from annotated_types import Interval

from envmap import storage
from envmap.arguments import checked
from envmap.config import LOG_METRES, Count, NoReturn
from envmap.errors import require
from envmap.worlds.buildings.logs.bags import read_bag
from envmap.worlds.buildings.logs.carmen import read_carmen
from envmap.worlds.buildings.logs.scans import RayCounts, Scan
from envmap.worlds.buildings.plans.plan import Plan

BAG_SUFFIXES = (".bag", ".mcap", ".db3")
CARMEN_SUFFIXES = (".log", ".clf", ".carmen")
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
    """The map that a laser log draws: a ROS 1 `.bag`, a ROS 2 bag's folder, or a CARMEN `.log`, perhaps gzipped.

    Poses are the log's own: a bag's map frame if it has one, and otherwise its odometry. `until` takes only so many
    scans, and `topic` chooses among several lasers. A ray with no return shows nothing, since glass and dark surfaces
    give none. With `no_return="floor"` it shows floor up to the laser's full range.
    """
    return draw_log(Path(path), resolution, until, topic, no_return).to_plan()


def draw_log(path: Path, resolution: float, until: int | None, topic: str | None, no_return: NoReturn) -> RayCounts:
    occupancy = RayCounts(resolution, clears_no_return=no_return == "floor")
    for scan in islice(read_scans(path, topic), until):
        occupancy.add(scan)
    return occupancy


def read_scans(path: Path, topic: str | None, is_quiet: bool = False) -> Iterator[Scan]:
    require(path.exists(), f"Cannot read {path}: there is no such file. Check the path.")
    require(
        is_a_log(path),
        f"{path} is no log. Give a ROS 2 bag's folder, or a {', '.join(BAG_SUFFIXES + CARMEN_SUFFIXES)}.",
    )
    if _suffix(path) in CARMEN_SUFFIXES and not path.is_dir():
        require(topic is None, "A CARMEN log has no topics. Leave --topic out.")
        return read_carmen(path)
    return read_bag(path, topic, is_quiet)


def is_a_log(path: Path) -> bool:
    """Whether a path is named as a log is."""
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or any(_suffix(file) in BAG_SUFFIXES[1:] for file in path.iterdir())
    return path.name == "metadata.yaml" or _suffix(path) in BAG_SUFFIXES + CARMEN_SUFFIXES


def list_log_files(path: Path) -> list[Path]:
    folder = path.parent if path.name == "metadata.yaml" else path
    return list(folder.iterdir()) if folder.is_dir() else [path]


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
