"""CARMEN logs: a record on each line, of which `FLASER` and `ROBOTLASER1` hold a scan with the laser's pose."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from envmap import storage
from envmap.errors import first_line, require
from envmap.worlds.buildings.logs.scans import Scan

NO_RETURN = 80.0  # metres, from which a range means that, unless the log states its own
SCAN_RECORDS = ("FLASER", "ROBOTLASER1")
NEARLY = 0.99  # of the full range, since it is logged rounded
LISTED_RECORDS = 10


def read_carmen(path: Path) -> Iterator[Scan]:
    """Some logs hold each scan in both records, so only the kind that comes first is read."""
    records: set[str] = set()
    chosen = None
    full_range = NO_RETURN
    for number, line in enumerate(_read_lines(path), start=1):
        name, *fields = line.split() or ["#"]
        name = name.upper()
        if name.isalnum() and len(records) < LISTED_RECORDS:
            records.add(name[:20])
        try:
            if name == "PARAM" and fields[:1] == ["robot_front_laser_max"]:
                full_range = float(fields[1])
            elif name in SCAN_RECORDS and chosen in (None, name):
                chosen = name
                yield _front_laser(fields, full_range) if name == "FLASER" else _robot_laser(fields)
        except (ValueError, IndexError) as error:
            raise storage.damaged(path, f"line {number} is not a whole {name} record") from error
    require(
        chosen, f"{path} has no FLASER or ROBOTLASER1 scans. Its records are: {', '.join(sorted(records)) or 'none'}."
    )


def _read_lines(path: Path) -> Iterator[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", errors="replace"
        ) as file:
            yield from file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise storage.damaged(path, first_line(error)) from error


def _front_laser(fields: list[str], full_range: float) -> Scan:
    """The scan of a FLASER line. Its beams span half a turn, from the right. An even count lacks the last."""
    count = int(fields[0])
    angles = np.pi * (np.arange(count) / max(count - count % 2, 1) - 0.5)
    return _to_scan(fields[1 : 1 + count], angles, fields[1 + count :], full_range)


def _robot_laser(fields: list[str]) -> Scan:
    first_angle, _, step, full_range = map(float, fields[1:5])
    count = int(fields[7])
    remissions = int(fields[8 + count])
    angles = first_angle + step * np.arange(count)
    return _to_scan(fields[8 : 8 + count], angles, fields[9 + count + remissions :], full_range)


def _to_scan(given: list[str], angles: np.ndarray, poses: list[str], full_range: float) -> Scan:
    """`poses` are the laser's and then the robot's."""
    x, y, heading, _, _, _ = pose = np.array(poses[:6], float)
    if not np.isfinite(pose).all():
        raise ValueError(pose)
    ranges = np.array(given, float)
    hits = (ranges > 0) & (ranges < NEARLY * full_range)
    lengths = np.where(hits, ranges, full_range)[:, None]
    return Scan(
        pose[:2], (x, y) + lengths * np.column_stack([np.cos(heading + angles), np.sin(heading + angles)]), hits
    )
