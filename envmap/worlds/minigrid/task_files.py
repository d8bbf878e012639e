"""Task files: one JSON object a line, replayed into evaluation tasks. The format is in docs/files.md."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from pydantic import StrictInt

from envmap import storage
from envmap.errors import EnvmapError, require
from envmap.grid.data.walks import Recorder, Walk, jump_along
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.cells import WALKABLE
from envmap.grid.world.layouts import Layout, stack_grids
from envmap.grid.world.source import LayoutSource
from envmap.grid.world.splits import layouts_at
from envmap.worlds.minigrid.envs import require_minigrid

# Scoring allocates by the product of these.
MOST_WAYS = 128
MOST_QUERIES = 2048

_NOT_BLANK = re.compile(r"\S")


@dataclass(frozen=True)
class TaskLine:
    """One task, as the file has it."""

    seeds: list[StrictInt]
    layout_ids: list[str]
    actions: list[str]
    queries: list[tuple[StrictInt, StrictInt, StrictInt, StrictInt]]  # layout index, x, y, direction


def read_task_file(path: Path, world: LayoutSource) -> list[EvalTask]:
    """Every walk is replayed in `world`, whose layouts must be the file's."""
    require_minigrid("--tasks", world)
    tasks = [_replay(storage.parse(TaskLine, content, where), world, where) for where, content in _entries(path)]
    require(tasks, f"{path} holds no tasks. Give a file with one JSON task a line.")
    return tasks


def _entries(path: Path) -> Iterator[tuple[str, object]]:
    """Each task with its place. Tasks may be indented, or stand in an array."""
    text = storage.read_text(path)
    decoder = json.JSONDecoder()
    line = 1
    end = 0
    while found := _NOT_BLANK.search(text, end):
        line += text.count("\n", end, found.start())
        where = f"Line {line} of {path}"
        require(found[0] in "{[", f"{where} is not JSON. Remove it: the file holds one JSON task a line.")
        try:
            content, end = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            raise storage.bad_json(where, error) from error
        line += text.count("\n", found.start(), end)
        if isinstance(content, list):
            yield from ((f"Task {number} of {path}", task) for number, task in enumerate(content, start=1))
        else:
            yield where, content


def _replay(task: TaskLine, world: LayoutSource, where: str) -> EvalTask:
    if fault := _fault(task, world):
        raise EnvmapError(f"{where}: {fault}. Correct the line; docs/files.md has the format.")
    layouts = layouts_at(world, task.seeds)
    for layout, expected in zip(layouts, task.layout_ids, strict=True):
        require(
            layout.id == expected.lower(),
            f"{where}: seed {layout.seed} of {world.env_id} makes layout {layout.id}, not {expected!r}. "
            "Use the --env and the MiniGrid version that the file was made with.",
        )
    walks = replay(world, layouts, [list(map(int, script)) for script in task.actions])
    late = next((n for n, walk in enumerate(walks) if len(walk.actions) < len(task.actions[n])), None)
    require(late is None, f"{where}: walk {late} has actions after its episode ends. Remove them.")

    queries = np.array(task.queries)
    grids = stack_grids(layouts)
    labels = queries[:, 0]
    poses = queries[:, 1:]
    require(
        WALKABLE[grids[labels, poses[:, 0], poses[:, 1]]].all(), f"{where}: a query stands in an obstacle. Correct it."
    )
    runs = np.split(queries, np.flatnonzero(np.diff(labels)) + 1)  # each in one layout
    asked = [jump_along(layouts[run[0, 0]], run[:, 1:], world.view_size, world.see_through) for run in runs]
    return EvalTask(walks, asked, labels)


def _fault(task: TaskLine, world: LayoutSource) -> str | None:
    if not (task.seeds and task.queries and len(task.seeds) == len(task.layout_ids) == len(task.actions)):
        return "it needs queries, and one layout id and one walk for each seed"
    if len(task.seeds) > MOST_WAYS or len(task.queries) > MOST_QUERIES:
        return f"a task may have {MOST_WAYS} layouts and {MOST_QUERIES} queries at most"
    if min(task.seeds) < 0:
        return "a seed is negative"
    if set("".join(task.actions)) - set("0123456"):
        return "actions must be the digits 0 to 6"
    limits = (len(task.seeds), *world.size, 4)
    for query in task.queries:
        if not all(0 <= value < limit for value, limit in zip(query, limits, strict=True)):
            return f"query {list(query)} is outside the task's layouts or the grid"
    return None


def replay(world: LayoutSource, layouts: Sequence[Layout], scripts: Sequence[Sequence[int]]) -> list[Walk]:
    """The walks that take these actions. One whose episode ends early is shorter than its script."""
    steps = map(np.array, zip_longest(*scripts, fillvalue=0))
    return Recorder(world.start_batch(layouts)).follow(
        lambda views, poses: next(steps), np.array(list(map(len, scripts)))
    )
