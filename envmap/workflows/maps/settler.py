"""Training a mapper's settler, on the maps that the finished mapper draws along its training walks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch

from envmap.config import TrainConfig
from envmap.core.seeding import rng_for
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.whole_maps import score_whole_maps
from envmap.grid.model.network import MapNetwork, covered_cells
from envmap.grid.model.settler import Settler, SettlerManifest
from envmap.grid.model.settling import settling_loss
from envmap.grid.tasks.sampling import sample_task
from envmap.training.loop import Objective
from envmap.training.weights import inherit
from envmap.workflows.common.training import Training, TrainingJob
from envmap.workflows.maps.walks import TrainingWalks


@dataclass(frozen=True)
class SettlerTraining(TrainingJob):
    """The sequel of a mapper's training."""

    run_type: ClassVar[str] = "settler"
    plan: SettlerManifest
    learner: Any
    walks: TrainingWalks
    open_mapper: Callable[[torch.device], MapNetwork]
    earlier: Settler | None  # whose weights it starts with

    @property
    def config(self) -> TrainConfig:
        return self.walks.plan.config

    @property
    def label(self) -> str:
        return f"settler, seed {self.config.seed}"

    def settings(self) -> dict[str, Any]:
        return {"settler_steps": self.plan.config.schedule.steps}

    def prepare(self, device: torch.device, rank: int) -> Training:
        mapper = self.open_mapper(device)
        mapper.settler = settler = Settler.new(self.plan, len(mapper.palette), self.config.seed)
        if self.earlier:
            inherit(settler.net, self.earlier.net)
        world = self.walks.worlds[0]
        return Training(
            network=settler.net.to(device),
            objective=_objective(mapper, settler, self.walks, rank),
            schedule=self.plan.config.schedule,
            validate=dict,
            final_metrics=lambda: score_whole_maps(
                LearnedMethod(mapper), self.walks.validation(world), world.judge_whole_maps
            ).metrics(),
        )


def _objective(mapper: MapNetwork, settler: Settler, walks: TrainingWalks, rank: int) -> Objective:
    config = settler.manifest.config
    learner, _ = mapper.live_parts()
    trained = mapper.manifest.config.tasks
    excerpts = {name: getattr(trained, name) for name in ("longest_support", "tightest_limit", "crop", "stretch")}
    tasks = replace(config.tasks, **excerpts)
    episodes = walks.episodes(rank)

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = rng_for(mapper.manifest.config.seed, "settler task", step, rank)
        task, grids = sample_task(episodes(step), tasks, mapper, rng, walks.worlds[0].excerpt)
        truth = mapper.palette_position[grids.flatten(0, 1)]
        with torch.no_grad():
            states = learner.unroll(task.support).map(lambda state: state.flatten(0, 1))
            chances = mapper.chances(states, (truth.shape[1], truth.shape[2]))
        knows_seen_cells = mapper.sensor.exact and learner.encoder.placed
        seen = covered_cells(states).view_as(truth) if knows_seen_cells else torch.zeros_like(truth, dtype=torch.bool)
        return {"settling": settling_loss(settler.net, chances, truth, seen, config)}

    return objective
