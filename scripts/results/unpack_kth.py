"""Lay the KTH floor plans out as a folder that `--env` takes, with MapEx's four buildings as the test split.

    python3 scripts/run.py python scripts/results/unpack_kth.py KTH OUT

KTH holds `plans-10cm.tar.gz` and `index.csv`; docs/building-results.md describes them.
"""

import csv
import sys
import tarfile
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import envmap

RESOLUTION = 0.1
TEST_BUILDINGS = ("A0043022", "A0043034", "A0043035", "A0043040")
VALID_EVERY = 5  # of the other buildings


def unpack(kth: Path, out: Path) -> None:
    with (kth / "index.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    others = sorted({row["split_group"] for row in rows} - set(TEST_BUILDINGS))
    splits = dict.fromkeys(others[2::VALID_EVERY], "valid") | dict.fromkeys(TEST_BUILDINGS, "test")
    with TemporaryDirectory() as folder, tarfile.open(kth / "plans-10cm.tar.gz") as archive:
        archive.extractall(folder, filter="data")
        pictures = {picture.name: picture for picture in Path(folder).rglob("*.png")}
        for row in rows:
            split = splits.get(row["split_group"], "train")
            if split == "test" or row["scale_suspect"] == "0":
                plan = replace(envmap.read_plan(pictures[row["file"]]), resolution=RESOLUTION)
                plan.save((out / split / row["file"]).with_suffix(".yaml"))


if __name__ == "__main__":
    unpack(*map(Path, sys.argv[1:]))
