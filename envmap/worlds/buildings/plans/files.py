"""The user's plan, or folder of plans, as a source of layouts, and all such sources by name."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from envmap.config import LARGEST_GRID, LARGEST_STOCK_GRID, PIXEL_METRES, Split
from envmap.errors import check_names, require
from envmap.grid.world.cells import SAFE, UNSEEN, WALL, to_kinds
from envmap.grid.world.layouts import choose_split, layout_id
from envmap.grid.world.paths import known_box
from envmap.progress import say
from envmap.worlds.buildings.plans.pictures import PICTURE_SUFFIXES
from envmap.worlds.buildings.plans.plan import PLAN_SUFFIXES, ROS_SUFFIXES, Plan, list_files, read_plan, with_its_yaml
from envmap.worlds.buildings.plans.scaling import add_outer_walls, block_side, rescale, scaled_length
from envmap.worlds.buildings.plans.sources import GENERATORS, Floor, GeneratedFloors, PlanAdapter, PlanArguments

NOT_PLANS = ("readme", "license", "licence", "source", "notes", "copying")
SPLIT_FOLDERS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation", "dev", "eval", "evaluation"), "valid"),
    "test": "test",
}
UNCLEAR_SPLIT = r"test(s|ing|[-_ ]?set)|h[eo]ld[-_ ]?out"
MOST_CELLS = 2**29  # in a folder


class PlanFiles(PlanAdapter):
    """One file, or a folder's. That is split by subfolder where a plan lies in one, and otherwise by plan."""

    def __init__(self, name: str, given: Mapping[str, Any]) -> None:
        path = Path(name)
        arguments = PlanArguments(**given)
        files = _plan_files(path) if path.is_dir() else [with_its_yaml(path)]
        self.files = [each for file in files for each in list_files(file)]
        self.floors: list[Floor] = []
        assumed = []
        metric = {}
        for file in files:
            plan = read_plan(file)
            resolution = plan.resolution or arguments.resolution
            if not resolution and (resolution := assumed_resolution(plan, file)):
                assumed.append(file)
            self.floors.append(_to_floor(plan, file, resolution, arguments.cell))
            metric[bool(resolution)] = file
            require(
                sum(floor.kinds.size for floor in self.floors) <= MOST_CELLS,
                f"The plans in {path} have over {MOST_CELLS:,} cells, which is the limit. Use fewer.",
            )
        require(
            len(metric) == 1,
            f"{metric.get(True)} is of a building, but {metric.get(False)} has no resolution. "
            """Keep them in two folders, or add --env-args '{"resolution": METRES}'.""",
        )
        if assumed:
            say(
                f"""{assumed[0]} states no resolution, so a pixel is taken for {PIXEL_METRES} m. """
                """To change that, add --env-args '{"resolution": METRES}'."""
            )
        width, height = np.max([floor.kinds.shape for floor in self.floors], axis=0).tolist()
        super().__init__(name, given, (width, height), is_a_building=True in metric)
        root = path if path.is_dir() else path.parent
        groups = [_group(file.relative_to(root), floor) for file, floor in zip(files, self.floors, strict=True)]
        splits = _assign_splits(set(groups))
        self.splits = [splits[group] for group in groups]
        self.filled_splits = frozenset(self.splits)
        self.digest: Any = hashlib.sha256(
            b"".join(layout_id(floor.kinds).encode() for floor in self.floors)
        ).hexdigest()[:16]

    def __reduce__(self) -> tuple[Any, ...]:
        return PlanFiles, (self.env_id, self.env_args)

    def floor_at(self, seed: int) -> Floor:
        return self.floors[seed % len(self.floors)]

    def split_at(self, seed: int) -> Split:
        return self.splits[seed % len(self.splits)]


def assumed_resolution(plan: Plan, file: Path) -> float | None:
    """A picture that is too detailed for a maze is taken to be of a building."""
    is_a_picture = file.suffix.lower() in PICTURE_SUFFIXES
    is_large = is_a_picture and max(plan.grid.shape[:2]) > LARGEST_STOCK_GRID * block_side(to_kinds(plan.grid))
    return PIXEL_METRES if is_large else None


def _to_floor(plan: Plan, file: Path, resolution: float | None, cell: float) -> Floor:
    kinds = to_kinds(plan.grid)
    require(SAFE[kinds].any(), f"{file} has no floor to stand on. Floor is light in a picture, and . in text.")
    is_a_picture = file.suffix.lower() in PICTURE_SUFFIXES
    per_cell = cell / resolution if resolution else block_side(kinds) if is_a_picture else 1
    box = known_box(kinds) if resolution else (slice(0, None), slice(0, None))
    kinds = kinds[box]
    width, height = (scaled_length(side, per_cell) for side in kinds.shape)
    require(
        max(width, height) <= LARGEST_GRID - 2,
        f"{file} would be {width}x{height} cells, and the limit is {LARGEST_GRID - 2} a side. "
        + ("""Crop it, or choose larger cells with --env-args '{"cell": METRES}'.""" if resolution else "Crop it."),
    )
    kinds = rescale(kinds, per_cell) if resolution else kinds[:: int(per_cell), :: int(per_cell)]
    require(SAFE[kinds].any(), f"{file} has no floor left on cells of {cell} m. Check its resolution.")
    kinds, shift = add_outer_walls(kinds)
    if not resolution:
        kinds[kinds == UNSEEN] = WALL
    if plan.start is None:
        return Floor(kinds)
    x, y = (int((at - side.start) / per_cell) + shift for at, side in zip(plan.start, box, strict=False))
    return Floor(kinds, (x, y, plan.start[2]) if SAFE[kinds[x, y]] else None)


def _plan_files(folder: Path) -> list[Path]:
    """A folder's plans, without hidden files, notes, and the pictures that belong to a yaml."""
    found = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in PLAN_SUFFIXES
        and file.stem.lower() not in NOT_PLANS
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts)
        and file.is_file()
    ]
    named = {list_files(file)[1].resolve() for file in found if file.suffix.lower() in ROS_SUFFIXES}
    require(found, f"{folder} holds no plans. Give a folder of ROS yamls, pictures, .txt mazes or .map files.")
    return [file for file in found if file.resolve() not in named]


def _group(relative: Path, floor: Floor) -> str:
    """A plan's group: its subfolder, or else its content, so that copies of one plan stay together."""
    return relative.parts[0] if len(relative.parts) > 1 else hashlib.sha256(floor.kinds.tobytes()).hexdigest()


def _assign_splits(groups: set[str]) -> dict[str, Split]:
    """Split by a hash, so that a plan keeps its split when others are added, unless that leaves a split empty."""
    hashes = {group: int(hashlib.sha256(group.encode(errors="replace")).hexdigest(), 16) for group in groups}
    named = {group: SPLIT_FOLDERS[group.lower()] for group in groups if group.lower() in SPLIT_FOLDERS}
    for group in groups:  # earlier releases may have trained on it, so only the user can make it a test
        require(not re.fullmatch(UNCLEAR_SPLIT, group.lower()), f"The folder {group} looks like a split. Name it test.")
    splits = {group: choose_split(hashes[group]) for group in sorted(groups, key=hashes.__getitem__)} | named
    for empty in () if named else ("train", "test", "valid"):
        taken = list(splits.values())
        spare = next((group for group, split in splits.items() if taken.count(split) > 1), None)
        if empty not in taken and spare:
            splits[spare] = empty
    return splits


def is_plan_name(name: str) -> bool:
    """Whether an env's name stands for plans."""
    is_a_path = Path(name).suffix.lower() in PLAN_SUFFIXES or os.path.isdir(name)  # noqa: PTH112  # it never raises
    return name in GENERATORS or (is_a_path and name not in gym.registry)


def load_plans(name: str, arguments: Mapping[str, Any]) -> PlanAdapter:
    """The world of a name that `is_plan_name`."""
    check_names(arguments, PlanArguments.__annotations__, "A plan")
    return (GeneratedFloors if name in GENERATORS else PlanFiles)(name, arguments)
