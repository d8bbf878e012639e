"""`MapMemory`, forward and backward, beside an encoder with `nn.GRU`, and at ten times the cells and the steps."""

import torch
from torch import nn

import envmap
from envmap.core.devices import resolve_device

from .timing import Figures, Job, in_turns, make_job

WALKS, STEPS, SIDE, VIEW, CLASSES = 32, 64, 16, 7, 5
LARGE_SIDE = 51  # ten times the cells
DEVICE = resolve_device("auto")


def make_walks(side: int, steps: int) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    poses = (side // 2 + torch.randint(-1, 2, (WALKS, steps, 2)).cumsum(dim=1)).clamp(0, side - 1)
    return torch.randint(CLASSES, (WALKS, steps, VIEW, VIEW)).to(DEVICE), poses.to(DEVICE)


def memory_pass(side: int, steps: int) -> tuple[Job, int]:
    """The job, and the bytes that it keeps for the backward pass."""
    memory = envmap.MapMemory(envmap.WindowSensor(VIEW), (side, side), CLASSES).to(DEVICE)
    walks = make_walks(side, steps)
    kept: dict[int, int] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    def work() -> None:
        loss = memory(*walks)[0].square().mean()
        loss.backward()
        loss.item()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        memory(*walks)
    return make_job(work, 1), sum(kept.values())


def gru_pass() -> Job:
    encoder = nn.Sequential(nn.Linear(VIEW**2 * CLASSES + 2, 256), nn.ReLU()).to(DEVICE)
    gru = nn.GRU(256, 256, batch_first=True).to(DEVICE)
    readings, poses = make_walks(SIDE, STEPS)

    def work() -> None:
        inputs = torch.cat([nn.functional.one_hot(readings, CLASSES).flatten(2), poses / SIDE], dim=2)
        loss = gru(encoder(inputs))[0].square().mean()
        loss.backward()
        loss.item()

    return make_job(work, 1)


def layer() -> Figures:
    jobs, kept = zip(
        *(memory_pass(*size) for size in [(SIDE, STEPS), (LARGE_SIDE, STEPS), (SIDE, 10 * STEPS)]), strict=True
    )
    usual, large, long, gru = in_turns(*jobs, gru_pass(), rounds=7)
    return {
        f"{DEVICE.type}_milliseconds": 1e3 * usual,
        "times_the_gru": usual / gru,
        "time_at_10x_cells": large / usual,
        "time_at_10x_steps": long / usual,
        "kept_megabytes": [kept[0] / 1e6],
        "kept_at_10x_cells": [kept[1] / kept[0]],
        "kept_at_10x_steps": [kept[2] / kept[0]],
    }


ROWS = [layer]
