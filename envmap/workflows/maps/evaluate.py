"""`envmap eval`: scoring a trained run, or a reference."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import AgentLike
from envmap.config import EvalConfig, Split, SplitRule, override
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.errors import require
from envmap.grid.evaluation.learned import LearnedMethod
from envmap.grid.evaluation.methods import Method, walks_of
from envmap.grid.evaluation.references.registry import REFERENCES
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.loading import ModelLike, open_network
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.model.network import MapNetwork
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.tasks.rounds import trained_on
from envmap.grid.tasks.task_files import read_task_file
from envmap.grid.world.choosing import EnvArgs, EnvLike, choose_world
from envmap.grid.world.worlds import World
from envmap.learners.registry import LearnerName
from envmap.workflows.common.arguments import Result, by_name, checked, listed, versions
from envmap.workflows.maps.training import MAPPER_SETTINGS
from envmap.workflows.maps.worlds import say_split_note


@dataclass(frozen=True)
class EvalSet:
    """Tasks, and the facts about them that a result states."""

    tasks: list[EvalTask]
    facts: dict[str, Any]

    @staticmethod
    def drawn(agents: AgentPair, config: EvalConfig, split: Split, rule: SplitRule) -> "EvalSet":
        """Fresh tasks from a split."""
        facts = {"split": split, "seed": config.seed, "support": agents.support.name, "query": agents.query.name}
        facts |= say_split_note(agents.world, split)
        return EvalSet._of(agents.world, agents.eval_tasks(config, split, rule), facts)

    @staticmethod
    def read(path: storage.PathLike, world: World, count: int | None) -> "EvalSet":
        """The first `count` tasks of a file, or all."""
        return EvalSet._of(world, read_task_file(Path(path), world)[:count], {"task_file": str(path)})

    @staticmethod
    def _of(world: World, tasks: list[EvalTask], source: Mapping[str, Any]) -> "EvalSet":
        ways = max(len(task.walks) for task in tasks)
        layouts = {walk.layout.id for walk in walks_of(tasks)}
        return EvalSet(
            tasks, {"env": world.env_id, **source, "tasks": len(tasks), "ways": ways, "layouts": len(layouts)}
        )

    def cut_to(self, share: float) -> "EvalSet":
        """With every support walk stopped after this share of its steps."""
        tasks = [
            replace(task, walks=[walk.stopped_after(int(share * len(walk.actions))) for walk in task.walks])
            for task in self.tasks
        ]
        return EvalSet(tasks, self.facts | {"walked": share})


@checked
def evaluate(
    model: ModelLike,
    env: EnvLike | None = None,
    *,
    tasks: storage.PathLike | None = None,
    episodes: int | None = None,
    seed: int = EvalConfig.seed,
    split: Split = "test",
    paste: bool = False,
    walked: float = 1.0,
    against: ModelLike | tuple[ModelLike, ...] | list[ModelLike] = (),
    support: AgentLike = None,
    query: AgentLike = None,
    allow_pickle: bool = False,
    learner: LearnerName | None = None,
    env_args: EnvArgs = None,
    device: Device = "auto",
) -> Result:
    """Score recognition, maps and calibration, as `envmap eval` does. A model may be a loaded mapper."""
    resolve_device(device)
    require(0 <= walked <= 1, f"--walked is a share of the walk, from 0 to 1, not {walked}.")
    config = override(EvalConfig(seed=seed), tasks=episodes)
    network = _network(model, device, learner)
    world = choose_world(env, env_args, network.manifest.world if network else None)
    method = _method(model, network, world)
    others = listed(against)
    rivals = {name: _method(other, _network(other, device), world) for name, other in by_name(others, str).items()}
    rule = network.manifest.config.split if network else "layout"
    agents = AgentPair.named(world, support, query, allow_pickle)

    with cpu_threads(1):
        whole = EvalSet.drawn(agents, config, split, rule) if tasks is None else EvalSet.read(tasks, world, episodes)
        eval_set = whole.cut_to(walked)
        scores = score(method, eval_set.tasks, paste=paste, label=str(model))
        result = {"model": str(model), **eval_set.facts, "paste": paste, **scores.metrics()}
        if network and rule == "seed":
            result["test_layouts_trained_on"] = trained_on(
                network, [walk.layout for walk in walks_of(whole.tasks)], world
            )
        for name, rival in rivals.items():
            theirs = score(rival, eval_set.tasks, paste=paste, label=name)
            result.setdefault("against", {})[name] = theirs.metrics() | {"difference": scores.minus(theirs)}
    if network:
        result["settings"] = MAPPER_SETTINGS.settings_of(network.manifest)
    return result | {"versions": versions()}


def _network(model: ModelLike, device: Device, learner: LearnerName | None = None) -> MapNetwork | None:
    """None for a reference."""
    if isinstance(model, Mapper):
        return network_of(model)
    return None if model in REFERENCES else open_network(model, device, learner)


def _method(model: object, network: MapNetwork | None, world: World) -> Method:
    if network is None:
        return REFERENCES[str(model)](world)
    network.manifest.check_fits(world)
    return LearnedMethod(network)
