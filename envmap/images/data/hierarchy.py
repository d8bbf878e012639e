"""ILSVRC's splits and the sets of classes that meet in its episodes, from Meta-Dataset's WordNet graphs."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from envmap import storage
from envmap.config import Split
from envmap.images.config import FEWEST_WAYS

MOST_LEAVES = 392  # the fewest with which the eligible nodes still span every class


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
    return [sorted(own) for _, own in sorted(leaves.items()) if FEWEST_WAYS <= len(own) <= MOST_LEAVES]
