"""One step of training. Nothing in it reads a number back from the device, so a GPU never waits for the host."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from envmap.config import Schedule
from envmap.core.seeding import seed_torch
from envmap.training.ranks import ALONE, Ranks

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
    """AdamW on an objective, under a schedule."""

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
        seed_torch(self.device, self.seed, "noise", step, self.rank)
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
