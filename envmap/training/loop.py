"""The one training loop, for every learner on either track."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from envmap.config import Schedule
from envmap.core.seeding import borrowed_generators, seed_generators
from envmap.progress import progress
from envmap.training.checkpoints import Checkpointer, Position, board
from envmap.training.ranks import ALONE, Ranks
from envmap.training.weights import save_weights

STEPS_PER_LOG = 25
Objective = Callable[[int], dict[str, Tensor]]
"""From a step's number to its named losses, which are summed. It must depend on the number and the rank alone."""


def learning_rate(schedule: Schedule, step: int) -> float:
    """A short linear warm-up, then linear decay to zero."""
    warm = min(1.0, (step + 1) / max(1, min(schedule.warmup_steps, schedule.steps // 10)))
    return schedule.learning_rate * warm * (1 - step / schedule.steps if schedule.decay else 1.0)


class _Losses(nn.Module):
    """DistributedDataParallel wraps a `forward`."""

    def __init__(self, network: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.network = network
        self.objective = objective

    def forward(self, step: int) -> dict[str, Tensor]:
        return self.objective(step)


class Descent:
    """AdamW on an objective, under a schedule. A step reads no number back from the device, so a GPU never waits."""

    def __init__(
        self, network: nn.Module, objective: Objective, schedule: Schedule, seed: int, ranks: Ranks = ALONE
    ) -> None:
        self.schedule = schedule
        self.seed = seed
        self.rank = ranks.rank
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.device = self.parameters[0].device
        self.optimizer = torch.optim.AdamW(self.parameters, weight_decay=schedule.weight_decay, fused=True)
        self.losses: nn.Module = _Losses(network, objective)
        if ranks.count > 1:  # the paper preset trains its encoder and its decoder in turn, so some weights lie idle
            self.losses = DistributedDataParallel(self.losses, find_unused_parameters=True)

    def find_gradients(self, step: int) -> dict[str, Tensor]:
        """Leaves the mean of all ranks' gradients on the parameters, and returns this rank's losses."""
        seed_generators(self.device, self.seed, "noise", step, self.rank)
        losses = self.losses(step)
        self.optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        return losses

    def take(self, step: int) -> dict[str, Tensor]:
        """Update the weights, and return this rank's losses from before the update."""
        losses = self.find_gradients(step)
        nn.utils.clip_grad_norm_(self.parameters, self.schedule.max_gradient_norm)
        self.optimizer.param_groups[0]["lr"] = learning_rate(self.schedule, step)
        self.optimizer.step()
        return losses


def fit(
    network: nn.Module,
    objective: Objective,
    validate: Callable[[], dict[str, float]],
    schedule: Schedule,
    seed: int,
    folder: Path,
    label: str,
    ranks: Ranks = ALONE,
) -> Position:
    """Train from the folder's checkpoint, if it has one, and leave the last weights there."""
    descent = Descent(network, objective, schedule, seed, ranks)
    validations = _validation_steps(schedule)
    checkpoints = Checkpointer(folder, network, descent.optimizer, ranks)
    position = checkpoints.position
    with (
        borrowed_generators(descent.device.type != "cpu"),
        checkpoints.guarding(),
        board(folder if ranks.writes else None, position.step) as log,
        progress(label if ranks.writes else None, schedule.steps, position.step) as report,
    ):
        while position.step < schedule.steps:
            losses = descent.take(position.step)
            position.step += 1
            if position.step % STEPS_PER_LOG == 0 or position.step in validations:
                values = {f"loss/{name}": loss.item() for name, loss in losses.items()}
                checkpoints.check_finite(math.isfinite(sum(values.values())))
                log(values, position.step)
                report(position.step, f"loss {sum(values.values()):.3f}")
            if position.step in validations:
                network.eval()
                scores = validate()
                network.train()
                position.curve.append({"step": position.step} | scores)
                log({f"valid/{name}": score for name, score in scores.items()}, position.step)
            checkpoints.offer()
        checkpoints.finish(network)
    return position


def skip_fitting(network: nn.Module, folder: Path, ranks: Ranks) -> Position:
    """For a learner that is not meta-trained."""
    if ranks.writes:
        save_weights(network, folder)
    return Position()


def _validation_steps(schedule: Schedule) -> set[int]:
    """Closer together early on, where curves bend."""
    count = schedule.validations
    steps = {round(schedule.steps * (n / count) ** 2) for n in range(1, count + 1)}
    return {step for step in steps if step >= min(STEPS_PER_LOG, schedule.steps)}
