"""`envmap eval`: scoring a trained run, or a reference."""

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import AgentLike
from envmap.arguments import by_name, checked, listed
from envmap.config import EvalConfig, Split, override
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.errors import require
from envmap.grid.evaluation.learned import LearnedMethod
from envmap.grid.evaluation.methods import Method
from envmap.grid.evaluation.references.registry import REFERENCES
from envmap.grid.evaluation.scoring import MapScores, score
from envmap.grid.mapping.loading import ModelLike, open_network
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.model.network import MapNetwork
from envmap.grid.tasks.rounds import trained_on
from envmap.grid.world.choosing import EnvArgs, EnvLike, choose_world
from envmap.grid.world.worlds import World
from envmap.learners.registry import LearnerName
from envmap.workflows.common.results import Result, versions
from envmap.workflows.maps.eval_sets import EvalSet
from envmap.workflows.maps.training import MAPPER_SETTINGS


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
        eval_set = EvalSet.drawn(agents, config, split, rule) if tasks is None else EvalSet.read(tasks, world, episodes)
        by_batch = []
        for batch in eval_set.batches(f"scoring {model}"):
            cut = [task.cut_to(walked) for task in batch]
            by_batch.append([score(each, cut, paste=paste) for each in (method, *rivals.values())])
    scores, *rival_scores = map(MapScores.joined, zip(*by_batch, strict=True))

    result = {"model": str(model), **eval_set.facts, "walked": walked, "paste": paste, **scores.metrics()}
    if network and rule == "seed":
        result["test_layouts_trained_on"] = trained_on(network, eval_set.layout_ids.elements(), world)
    for name, theirs in zip(rivals, rival_scores, strict=True):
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
