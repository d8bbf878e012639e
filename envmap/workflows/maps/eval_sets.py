"""The tasks that `eval` and `compare` score on, and the facts about them that a result states."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.config import EvalConfig, Split, SplitRule
from envmap.errors import require
from envmap.grid.evaluation.methods import walks_of
from envmap.grid.model.network import MapNetwork
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.tasks.task_files import read_task_file
from envmap.grid.world.worlds import World
from envmap.progress import progress
from envmap.workflows.maps.worlds import say_split_note

TASKS_AT_ONCE = 100


class EvalSet:
    """Tasks that are made as they are needed, and can be gone through once. `facts` is whole after that."""

    def __init__(self, world: World, tasks: Iterator[EvalTask], count: int, source: Mapping[str, Any]) -> None:
        self.tasks = tasks
        self.count = count
        self.source = {"env": world.env_id, **source}
        self.ways = 0
        self.layout_ids: Counter[str] = Counter()

    @staticmethod
    def drawn(
        agents: AgentPair, config: EvalConfig, split: Split, rule: SplitRule, network: MapNetwork | None = None
    ) -> "EvalSet":
        """Fresh tasks from a split, for scoring `network` if that is known."""
        source = {"split": split, "seed": config.seed, "support": agents.support.name, "query": agents.query.name}
        source |= say_split_note(agents.world, split, network)
        return EvalSet(agents.world, agents.eval_tasks(config, split, rule), config.tasks, source)

    @staticmethod
    def read(path: storage.PathLike, world: World, count: int | None, slip: float = 0.0) -> "EvalSet":
        """The first `count` tasks of a file, or all."""
        require(not slip, "The walks of a task file are fixed, so they cannot slip. Leave --slip or --tasks out.")
        tasks = read_task_file(Path(path), world)[:count]
        return EvalSet(world, iter(tasks), len(tasks), {"task_file": str(path)})

    @property
    def facts(self) -> dict[str, Any]:
        return self.source | {"tasks": self.count, "ways": self.ways, "layouts": len(self.layout_ids)}

    def batches(self, label: str) -> Iterator[list[EvalTask]]:
        """Shows progress under `label`."""
        done = 0
        with progress(label, self.count) as report:
            while batch := list(islice(self.tasks, TASKS_AT_ONCE)):
                self.ways = max(self.ways, *(len(task.walks) for task in batch))
                self.layout_ids.update(walk.layout.id for walk in walks_of(batch))
                yield batch
                done += len(batch)
                report(done, "")
