"""Scoring a trained run, or a reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.registry import AgentPair
from envmap.config import EvalConfig, Split, SplitRule, check_choice, override
from envmap.core.devices import cpu_threads, resolve_device
from envmap.errors import require
from envmap.grid.evaluation.learned import LearnedMethod
from envmap.grid.evaluation.methods import Method, walks_of
from envmap.grid.evaluation.references.registry import REFERENCES
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.checks import check_fits
from envmap.grid.mapping.loading import choose_world, open_network
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.model.network import MapNetwork
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.tasks.rounds import trained_on
from envmap.grid.tasks.task_files import read_task_file
from envmap.grid.world.layouts import split_note
from envmap.grid.world.worlds import World
from envmap.learners.registry import LearnerName
from envmap.progress import say


@dataclass(frozen=True)
class EvalSet:
    """Trials, and the facts about them that a result states."""

    trials: list[EvalTask]
    facts: dict[str, Any]

    def cut_to(self, share: float) -> "EvalSet":
        """With every support walk stopped after this share of its steps."""
        trials = [
            replace(task, walks=[walk.stopped_after(int(share * len(walk.actions))) for walk in task.walks])
            for task in self.trials
        ]
        return EvalSet(trials, self.facts | {"walked": share})


def set_exam(
    agents: AgentPair, tasks: storage.PathLike | None, episodes: int | None, seed: int, split: Split, rule: SplitRule
) -> EvalSet:
    """The tasks of a file (its first `episodes`), or fresh ones from a split."""
    check_choice("split", split, Split)
    config = override(EvalConfig(seed=seed), tasks=episodes)
    facts: dict[str, Any] = {"env": agents.world.env_id}
    if tasks is not None:
        trials = read_task_file(Path(tasks), agents.world)[:episodes]
        facts["task_file"] = str(tasks)
    else:
        trials = agents.eval_tasks(config, split, rule)
        facts |= {"split": split, "seed": seed, "support": agents.support.name, "query": agents.query.name}
        if note := split_note(agents.world, split):
            say(note)
            facts["note"] = note
    ways, layouts = max(len(task.walks) for task in trials), {walk.layout.id for walk in walks_of(trials)}
    return EvalSet(trials, facts | {"tasks": len(trials), "ways": ways, "layouts": len(layouts)})


def evaluate(
    model: storage.PathLike | Mapper,
    env: str | None = None,
    *,
    tasks: storage.PathLike | None = None,
    episodes: int | None = None,
    seed: int = EvalConfig.seed,
    split: Split = "test",
    paste: bool = False,
    walked: float = 1.0,
    against: Sequence[storage.PathLike] = (),
    support: storage.PathLike | None = None,
    query: storage.PathLike | None = None,
    allow_pickle: bool = False,
    learner: LearnerName | None = None,
    env_args: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Do what `envmap eval` does, and return what it prints with `--json`."""
    resolve_device(device)
    require(not isinstance(against, str), "`against` is a list of names, such as ['occupancy'].")
    require(0 <= walked <= 1, f"--walked is a share of the walk, from 0 to 1, not {walked}.")
    network = _network(model, device, learner)
    world = choose_world(env, env_args, network.manifest.world if network else None)
    method = _method(model, network, world)
    rivals = {str(name): _method(name, _network(name, device), world) for name in against}
    rule = network.manifest.config.split if network else "layout"

    with cpu_threads(1):
        exam = set_exam(AgentPair.named(world, support, query, allow_pickle), tasks, episodes, seed, split, rule)
        exam = exam.cut_to(walked)
        scores = score(method, exam.trials, paste=paste, label=str(model))
        result = {"model": str(model), **exam.facts, "paste": paste, **scores.metrics()}
        if network and rule == "seed":
            result["test_layouts_trained_on"] = trained_on(network, [walk.layout for walk in walks_of(exam.trials)])
        for name, rival in rivals.items():
            theirs = score(rival, exam.trials, paste=paste, label=name)
            result.setdefault("against", {})[name] = theirs.metrics() | {"difference": scores.minus(theirs)}
    return result


def _network(model: storage.PathLike | Mapper, device: str, learner: LearnerName | None = None) -> MapNetwork | None:
    """None for a reference."""
    if isinstance(model, Mapper):
        return model._network
    return None if model in REFERENCES else open_network(model, device, learner)


def _method(model: object, network: MapNetwork | None, world: World) -> Method:
    if network is None:
        return REFERENCES[str(model)](world)
    check_fits(network.manifest, world)
    return LearnedMethod(network)
