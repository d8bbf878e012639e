"""CARMEN logs: a record on each line, of which `FLASER` and `ROBOTLASER1` hold a scan with the laser's pose."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from envmap import storage
from envmap.errors import first_line, require
from envmap.progress import say
from envmap.worlds.buildings.logs.scans import Scan

NO_RETURN = 80.0  # metres, from which a range means that, unless the log shows a shorter one
SCAN_RECORDS = ("FLASER", "ROBOTLASER1")
NEARLY = 0.99  # of the full range, since it is logged rounded
LISTED_RECORDS = 10
FULL_RANGE, STEP, FIELD_OF_VIEW = "robot_front_laser_max", "laser_front_laser_resolution", "laser_front_laser_fov"
# Degrees between beams, by their number, of the lasers that do not span half a turn. As in CARMEN and GMapping.
KNOWN_STEPS = {400: 0.25, 401: 0.25, 540: 0.5, 541: 0.5, 682: 360 / 1024, 683: 360 / 1024, 769: 360 / 1024}
AFTER_THE_RANGES = (6, 9)  # fields: two poses, and perhaps two stamps and a host
BEAMS_IN_A_ROW = 3


def read_carmen(path: Path, is_quiet: bool = False) -> Iterator[Scan]:
    """The log's scans. Some logs hold each in both records, so only the kind that comes first is read."""
    records: set[str] = set()
    chosen = None
    stated: dict[str, float] = {}
    spoilt: list[int] = []
    count = 0
    for number, (name, fields) in enumerate(_read_records(path), start=1):
        if name.isalnum() and len(records) < LISTED_RECORDS:
            records.add(name[:20])
        if name == "PARAM" and fields[:1] in ([FULL_RANGE], [STEP], [FIELD_OF_VIEW]):
            stated[fields[0]] = _parse_parameter(fields, path, number)
        elif name in SCAN_RECORDS and chosen in (None, name):
            chosen = name
            if name == "FLASER" and FULL_RANGE not in stated:
                stated[FULL_RANGE] = _find_full_range(path)
            try:
                scan = _front_laser(fields, stated) if name == "FLASER" else _robot_laser(fields)
            except (ValueError, IndexError):
                spoilt.append(number)
                continue
            count += 1
            yield scan
    require(
        chosen, f"{path} has no FLASER or ROBOTLASER1 scans. Its records are: {', '.join(sorted(records)) or 'none'}."
    )
    if len(spoilt) >= count:
        raise storage.damaged(path, f"line {spoilt[0]} is not a whole {chosen} record, or miscounts its beams")
    if spoilt and not is_quiet:
        say(f"Leaving out {len(spoilt)} scans of {path} that are not whole or have no pose, from line {spoilt[0]}.")


def _read_records(path: Path) -> Iterator[tuple[str, list[str]]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            for line in file:
                name, *fields = line.split() or ["#"]
                yield name.upper(), fields
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise storage.damaged(path, first_line(error)) from error


def _parse_parameter(fields: list[str], path: Path, line: int) -> float:
    with suppress(ValueError, IndexError):
        if 0 < float(fields[1]) < np.inf:
            return float(fields[1])
    raise storage.damaged(path, f"line {line} is not a whole PARAM record")


def _find_full_range(path: Path) -> float:
    """A laser logs one range for no return. That is the log's greatest, and unlike a wall's it comes in a row."""
    longest = 0.0
    has_come_in_a_row = False
    for name, fields in _read_records(path):
        with suppress(ValueError, IndexError):
            ranges = _split_ranges(fields)[0] if name == "FLASER" else np.zeros(0)
            highest = ranges.max(initial=0, where=np.isfinite(ranges))
            if highest >= NEARLY * NO_RETURN:
                return NO_RETURN
            has_come_in_a_row &= highest <= longest
            longest = max(longest, highest)
            has_come_in_a_row |= (
                bytes([True] * BEAMS_IN_A_ROW) in (ranges == longest).tobytes() and ranges.min() < longest
            )
    return longest if has_come_in_a_row else NO_RETURN


def _split_ranges(fields: list[str]) -> tuple[np.ndarray, list[str]]:
    """A FLASER record's ranges, and the fields after them."""
    count = int(fields[0])
    if count < 1 or len(fields) - 1 - count not in AFTER_THE_RANGES:
        raise ValueError(count)
    return np.array(fields[1 : 1 + count], float), fields[1 + count :]


def _front_laser(fields: list[str], stated: dict[str, float]) -> Scan:
    """The scan of a FLASER record. Its beams lie evenly about ahead, from the right. An even count lacks the last."""
    ranges, poses = _split_ranges(fields)
    gaps = max(len(ranges) - len(ranges) % 2, 1)
    span = stated.get(FIELD_OF_VIEW, gaps * KNOWN_STEPS.get(len(ranges), 180 / gaps))
    degrees = stated.get(STEP, (span if span > 2 * np.pi else np.degrees(span)) / gaps)  # CARMEN logs it either way
    return _to_scan(ranges, np.radians(degrees) * (np.arange(len(ranges)) - gaps / 2), poses, stated[FULL_RANGE])


def _robot_laser(fields: list[str]) -> Scan:
    first_angle, _, step, full_range = map(float, fields[1:5])
    count = int(fields[7])
    remissions = int(fields[8 + count])
    ranges = np.array(fields[8 : 8 + count], float)
    return _to_scan(ranges, first_angle + step * np.arange(len(ranges)), fields[9 + count + remissions :], full_range)


def _to_scan(ranges: np.ndarray, angles: np.ndarray, poses: list[str], full_range: float) -> Scan:
    """`poses` are the laser's and then the robot's."""
    x, y, heading, _, _, _ = pose = np.array(poses[:6], float)
    if not np.isfinite([*pose, *angles[-1:], full_range]).all():
        raise ValueError(pose)
    hits = (ranges > 0) & (ranges < NEARLY * full_range)
    lengths = np.where(hits, ranges, full_range)[:, None]
    return Scan(
        pose[:2], (x, y) + lengths * np.column_stack([np.cos(heading + angles), np.sin(heading + angles)]), hits
    )
