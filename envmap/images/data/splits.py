"""Which classes are for training, validation and test."""

import shlex
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import get_args

from envmap import storage
from envmap.config import Split
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, require
from envmap.images.config import FEWEST_WAYS, DataConfig
from envmap.images.data.folders import split_folders, tidy
from envmap.images.data.sources import OMNIGLOT_PARTS, SOURCES

Splits = dict[Split, list[str]]

HELD_OUT = 0.15  # of a folder's classes, for validation and again for test
VALID_ALPHABETS = (
    "Alphabet_of_the_Magi",
    "Blackfoot_(Canadian_Aboriginal_Syllabics)",
    "Inuktitut_(Canadian_Aboriginal_Syllabics)",
    "Ojibwe_(Canadian_Aboriginal_Syllabics)",
    "Tagalog",
)
MOST_LEAVES = 392  # the fewest with which the eligible nodes still span every class


@dataclass(frozen=True)
class _SplitFile:
    train: list[str]
    valid: list[str]
    test: list[str]


def split_classes(config: DataConfig, root: Path, classes: list[str]) -> tuple[Splits, str | None]:
    """The splits, and a warning if they are not Meta-Dataset's in full."""
    if config.source == "folder":
        given = split_folders(root)
        return _as_given(classes, given, config) if given else (_by_seed(classes, config), None)
    if config.source == "omniglot":
        splits: Splits = {"train": [], "valid": [], "test": []}
        for name in classes:
            part, alphabet, _ = name.split("/")
            background: Split = "valid" if alphabet in VALID_ALPHABETS else "train"
            splits["test" if part == OMNIGLOT_PARTS[1] else background].append(name)
        return splits, None

    listed = _read(config, root)
    splits = {split: sorted(set(names) & set(classes)) for split, names in listed.items()}
    present, expected = (sum(map(len, each.values())) for each in (splits, listed))
    if present == expected:
        return splits, None
    lacking = max(0, min(FEWEST_WAYS, len(splits["train"]) // 2) - len(splits["valid"]))
    moved = _shuffle(splits["train"], config)[:lacking]
    splits |= {"train": sorted(set(splits["train"]) - set(moved)), "valid": sorted(splits["valid"] + moved)}
    held = f", and {len(moved)} training classes are held out for validation" if moved else ""
    return splits, (
        f"Only {present} of Meta-Dataset's {expected} {config.source} classes are here{held}. "
        "Scores are not comparable with published ones."
    )


def _as_given(classes: list[str], folders: dict[str, Split], config: DataConfig) -> tuple[Splits, str | None]:
    """A split that has no folder takes some of the training classes."""
    splits: Splits = {split: [] for split in get_args(Split)}
    for name in classes:
        splits[folders[name.partition("/")[0]]].append(name)
    held = _held_out(len(splits["train"]))
    for split in splits:
        if not splits[split]:
            splits[split] = sorted(_shuffle(splits["train"], config)[:held])
            splits["train"] = sorted(set(splits["train"]) - set(splits[split]))
    known, tested = ({name.partition("/")[2] for name in splits[split]} for split in ("train", "test"))
    overlap = f"{len(known & tested)} test classes are training classes too, so scores are not on new classes."
    return splits, overlap if known & tested else None


def _held_out(classes: int) -> int:
    return max(round(HELD_OUT * classes), min(FEWEST_WAYS, classes // 3))


def _by_seed(classes: list[str], config: DataConfig) -> Splits:
    require(len(classes) >= 3, f"{config.data} has {len(classes)} class folders. Three splits need at least 3.")
    held = _held_out(len(classes))
    order = _shuffle(classes, config)
    return {"train": sorted(order[2 * held :]), "valid": sorted(order[held : 2 * held]), "test": sorted(order[:held])}


def _shuffle(names: list[str], config: DataConfig) -> list[str]:
    """Each name draws its own place, so that adding a class moves few others between splits."""
    return sorted(names, key=lambda name: rng_for(config.split_seed, "class", name).random())


def episode_nodes(config: DataConfig, root: Path) -> dict[Split, list[list[str]]]:
    """For ILSVRC, the classes under each eligible node of each split's graph. Other sources have none."""
    if config.source != "ilsvrc":
        return {}
    return {split: eligible_nodes(leaves) for split, leaves in read_hierarchy(_split_file(config, root)).items()}


def _split_file(config: DataConfig, root: Path) -> Path:
    name = str(SOURCES[config.sources[0]].split_file)
    data = Path(config.data)
    folders = [Path(config.splits)] if config.splits else [root, data / "splits", data, data.parent / "splits"]
    for path in (folder / inner / name for folder in folders for inner in (".", "specs")):
        if path.is_file():
            return path
    raise EnvmapError(
        f"Meta-Dataset's {name} is not in {folders[0]}. Name its folder with --splits, or run: "
        f"envmap fewshot download --source {config.source} --data {shlex.quote(str(data))} --splits-only"
    )


def _read(config: DataConfig, root: Path) -> Splits:
    source = SOURCES[config.sources[0]]
    path = _split_file(config, root)
    if config.source == "ilsvrc":
        return {split: classes_in(leaves) for split, leaves in read_hierarchy(path).items()}
    file = storage.parse(_SplitFile, storage.read_json(path), path)

    def ours(names: list[str]) -> list[str]:
        return [tidy(name.partition(".")[0] if source.numbered else name) for name in names]

    splits: Splits = {"train": ours(file.train), "valid": ours(file.valid), "test": ours(file.test)}
    everything = [name for names in splits.values() for name in names]
    require(len(set(everything)) == len(everything), f"{path} lists a class twice. Give each class one split.")
    return splits


@dataclass(frozen=True)
class _Node:
    wn_id: str
    children_ids: list[str]


@dataclass(frozen=True)
class _Graphs:
    TRAIN: list[_Node]
    VALID: list[_Node]
    TEST: list[_Node]


@dataclass(frozen=True)
class _Spec:
    split_subgraphs: _Graphs


Leaves = dict[str, set[str]]
"""For each node of a split's graph, the classes at or under it."""


def read_hierarchy(path: Path) -> dict[Split, Leaves]:
    graphs = storage.parse(_Spec, storage.read_json(path), path).split_subgraphs
    try:
        return {"train": _leaves(graphs.TRAIN), "valid": _leaves(graphs.VALID), "test": _leaves(graphs.TEST)}
    except CycleError as error:
        raise storage.damaged(path, "its graph has a cycle") from error


def _leaves(nodes: list[_Node]) -> Leaves:
    children = {node.wn_id: node.children_ids for node in nodes}
    leaves: Leaves = {}
    for name in TopologicalSorter(children).static_order():
        leaves[name] = set().union(*(leaves[child] for child in children.get(name, []))) or {name}
    return leaves


def classes_in(leaves: Leaves) -> list[str]:
    return sorted(set().union(*leaves.values()))


def eligible_nodes(leaves: Leaves) -> list[list[str]]:
    """The classes under each node that an episode may start from."""
    return [sorted(beneath) for _, beneath in sorted(leaves.items()) if FEWEST_WAYS <= len(beneath) <= MOST_LEAVES]
