"""The one training loop, for every learner on either track."""

import math
from collections.abc import Callable
from pathlib import Path

from torch import nn

from envmap.config import Schedule
from envmap.core.seeding import borrowed_generators
from envmap.progress import progress
from envmap.training.board import board
from envmap.training.checkpoints import Checkpointer, Position
from envmap.training.descent import Descent, Objective
from envmap.training.ranks import ALONE, Ranks
from envmap.training.weights import save_weights

STEPS_PER_LOG = 25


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
