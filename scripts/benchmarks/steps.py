"""Map training steps, set up as `envmap train` does."""

from typing import Any

import torch

from envmap.training.loop import Descent
from envmap.workflows.common.settings import Choices
from envmap.workflows.common.training import Training
from envmap.workflows.maps.training import MAPPER_SETTINGS, plan_training


def make_training(device: torch.device | None = None, **settings: Any) -> Training:
    choices = Choices.gather(MAPPER_SETTINGS, [], {"validation_tasks": 1}, settings)
    return plan_training(choices).prepare(device or torch.device("cpu"), rank=0)


def make_descent(training: Training) -> Descent:
    return Descent(training.network, training.objective, training.schedule, seed=0)
