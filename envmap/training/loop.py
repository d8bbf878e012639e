"""The one training loop, for every learner on either track."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from envmap.config import Schedule
from envmap.core.seeding import borrowed_generators, seed_torch
from envmap.errors import EnvmapError
from envmap.progress import progress
from envmap.training.checkpoints import Checkpointer, Position
from envmap.training.weights import save_weights

STEPS_PER_LOG = 25

Objective = Callable[[int], dict[str, Tensor]]
"""From a step's number to its named losses, which are summed. It must depend on the number alone."""


class Diverged(EnvmapError):
    """The loss or its gradient stopped being finite."""


def learning_rate(schedule: Schedule, step: int) -> float:
    """A short linear warm-up, then linear decay to zero."""
    warm = min(1.0, (step + 1) / max(1, min(schedule.warmup_steps, schedule.steps // 10)))
    return schedule.learning_rate * warm * (1 - step / schedule.steps if schedule.decay else 1.0)


def fit(
    network: nn.Module,
    objective: Objective,
    validate: Callable[[], dict[str, float]],
    schedule: Schedule,
    seed: int,
    folder: Path,
    label: str,
) -> Position:
    """Train from the folder's checkpoint, if it has one, and leave the last weights there."""
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay, fused=True)
    validations = _validation_steps(schedule)
    device = parameters[0].device
    with borrowed_generators(device.type != "cpu"), Checkpointer(folder, network, optimizer) as checkpoints:
        position = checkpoints.restore()
        with (
            SummaryWriter(str(folder / "tensorboard"), purge_step=position.step) as board,
            progress(label, schedule.steps, position.step) as report,
        ):
            while position.step < schedule.steps:
                seed_torch(device, seed, "noise", position.step)
                losses = objective(position.step)
                optimizer.zero_grad()
                torch.stack(list(losses.values())).sum().backward()
                norm = nn.utils.clip_grad_norm_(parameters, schedule.max_gradient_norm, foreach=True)
                if not norm.isfinite():
                    raise Diverged(
                        f"Training diverged at step {position.step}: the gradient is not finite. "
                        "Any earlier checkpoint is kept. Try a lower --learning-rate."
                    )
                optimizer.param_groups[0]["lr"] = learning_rate(schedule, position.step)
                optimizer.step()
                position.step += 1

                if position.step % STEPS_PER_LOG == 0:
                    values = {name: loss.item() for name, loss in losses.items()}
                    _log(board, "loss", values, position.step)
                    report(position.step, f"loss {sum(values.values()):.3f}")
                if position.step in validations:
                    network.eval()
                    scores = validate()
                    network.train()
                    position.curve.append({"step": position.step} | scores)
                    _log(board, "valid", scores, position.step)
                checkpoints.offer(position)
        checkpoints.stamp(position)
    save_weights(network, folder)
    return position


def skip_fitting(network: nn.Module, folder: Path) -> Position:
    """For a learner that is not meta-trained."""
    save_weights(network, folder)
    return Position()


def _validation_steps(schedule: Schedule) -> set[int]:
    """Closer together early on, where curves bend."""
    count = schedule.validations
    steps = {round(schedule.steps * (n / count) ** 2) for n in range(1, count + 1)}
    return {step for step in steps if step >= min(STEPS_PER_LOG, schedule.steps)}


def _log(board: SummaryWriter, group: str, values: dict[str, float], step: int) -> None:
    for name, value in values.items():
        board.add_scalar(f"{group}/{name}", value, step)
