"""Scoring trained networks, and what a step costs them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch

from envmap.core.devices import cpu_threads
from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import WHOLE_WALK, Maps, Method, Predictions, list_walks
from envmap.grid.localisation.predicted_maps import BeliefMaps
from envmap.grid.mapping.compiled_runner import fastest_runner
from envmap.grid.mapping.fusion import update_in_place
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.mapping.whole_maps import WholeMaps, likeliest_maps, sampled_maps
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.registry import example_readings
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.tasks.sampling import build_support, whole_support
from envmap.grid.world.objects import find_places
from envmap.learners.base import LiveLearner
from envmap.learners.posteriors import as_state, infer_state

WALK_VIEWS = 25  # about a walk through Crossing
ROUNDS = 20
CALLS = 10  # in a round


class LearnedMethod(Method):
    """A learner that maps takes its views one by one, as in `Mapper`, so its figures are what users get."""

    def __init__(self, network: MapNetwork) -> None:
        self.network = network
        self.sensor = network.sensor
        self.runner = Runner(network)

    @torch.no_grad()
    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        maps: dict[int, Maps] = {}
        if not isinstance(self.network.learner, LiveLearner):
            posteriors = [self.infer(task) for task in tasks]
            maps = self._map_prefixes(tasks, horizons, paste) if self.network.decoder else {}
        else:
            known, maps = self._map_along(list_walks(tasks), horizons, paste)
            state = known.state
            ways = [len(task.walks) for task in tasks]
            posteriors = list(map(Parts, state.local.split(ways), state.global_.split(ways)))
        logits = map(self.network.learner.predict, posteriors, map(self.queries, tasks))
        return Predictions([each.cpu().numpy() for each in logits], maps)

    def whole_maps(self, walks: Sequence[Walk], rng: np.random.Generator) -> WholeMaps | None:
        if self.network.settler is None:
            return None
        known, _ = self._map_along(walks, (), paste=True)
        samples = sampled_maps(self.network, known, np.arange(len(walks)), rng)
        return WholeMaps(likeliest_maps(self.network, known), samples)

    def blank_maps(self, size: tuple[int, int]) -> BeliefMaps:
        return BeliefMaps.decode(fastest_runner(self.network), Knowledge.prior(self.network, 1, size))

    def draw_maps(self, grids: BeliefMaps, paste: bool) -> Maps:
        return _draw(grids.runner, grids.known, paste)

    @torch.no_grad()
    def recognise(self, grids: BeliefMaps, task: EvalTask) -> np.ndarray:
        return self.network.learner.predict(grids.known.state, self.queries(task)).cpu().numpy()

    def queries(self, task: EvalTask) -> Views:
        """The task's queries as the encoder takes them."""
        inputs = self.network.inputs.sized(task.walks[0].layout.size)
        return inputs.views(inputs.sensor.to_readings(task.sense_queries(self.sensor), task.poses))

    def infer(self, task: EvalTask) -> object:
        """The posterior from all support views at once, as in training."""
        return self.network.learner.infer(whole_support(task.walks, self.network))

    def _map_prefixes(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> dict[int, Maps]:
        """The maps of a learner that takes whole walks, and so infers afresh from those as far as each horizon."""
        network = self.network
        inputs = network.inputs.sized(tasks[0].walks[0].layout.size)
        drawn: dict[int, list[Maps]] = {horizon: [] for horizon in horizons}
        for read, horizon in product([network.read_along(task.walks) for task in tasks], horizons):
            walks = read.until(horizon)
            _, state = infer_state(
                network.learner, build_support(walks, walks.lengths[:, None], inputs, network.evidence_rule)
            )
            record = inputs.blank_record(len(walks.lengths), inputs.size)
            record.write(walks.items, walks.readings)
            drawn[horizon].append(_draw(self.runner, Knowledge(state, record), paste))
        return {horizon: Maps(*map(np.concatenate, zip(*parts, strict=True))) for horizon, parts in drawn.items()}

    def _map_along(
        self, walks: Sequence[Walk], horizons: Sequence[int], paste: bool
    ) -> tuple[Knowledge, dict[int, Maps]]:
        known = Knowledge.prior(self.network, len(walks), walks[0].layout.size)
        read = self.network.read_along(walks)
        maps = {}
        for first, horizon in pairwise(sorted({0, *horizons, WHOLE_WALK})):
            for going, readings in read.in_step(first, horizon):
                update_in_place(self.runner, known, going, readings)
            if horizon in horizons:
                maps[horizon] = _draw(self.runner, known, paste)
        return known, maps


def _draw(runner: Runner, known: Knowledge, paste: bool) -> Maps:
    decoded = runner.decode(known, paste)
    maps = Maps(decoded.kinds, decoded.confidence)
    if runner.sensor.has_free_poses:
        return maps._replace(places=find_places(decoded.probabilities, decoded.palette, known.record.size))
    return maps


@torch.no_grad()
def step_cost(network: MapNetwork, stock_step: Callable[[], object]) -> dict[str, Any]:
    """The cost of one view and one map in plain torch. A learner of whole walks reads `WALK_VIEWS` views again."""
    learner = network.learner
    inputs = network.inputs
    lives = isinstance(learner, LiveLearner)
    examples = example_readings(network.sensor, network.palette, network.manifest.world.view_size)
    example = inputs.sensor.to_readings(examples, np.zeros((len(examples), 3), np.int64))  # blank ones cost less
    support = replace(inputs, example=example).example_support([1 if lives else WALK_VIEWS])

    def step() -> None:
        if isinstance(learner, LiveLearner):
            state: object = learner.update(prior, learner.encoder(support.views))
        else:
            state = learner.infer(support)
        if network.decoder and (parts := as_state(state, 1)):
            network.chances(parts, inputs.size)

    if isinstance(learner, LiveLearner):
        prior = learner.prior(1, inputs.cells)
    kept = prior if lives else (support.views.patches, support.views.poses)
    with cpu_threads(1):
        ratios = [_seconds(step) / _seconds(stock_step) for _ in range(ROUNDS)]
    return {"stock_steps": float(np.median(ratios)), "state_numbers": sum(map(torch.numel, kept)), "grows": not lives}


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        work()
    return time.perf_counter() - start
