"""A world model that predicts the reading at a pose that it is asked about. It needs no true layouts.

python -m examples.world_model [map|gru] [STEPS]

Its memory is `envmap.MapMemory`, or for comparison an `nn.GRU` with as many weights, which reads the same walks.
"""

import sys

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

import envmap
from examples.forest import OUTSIDE, Forest, ForestEnv

SIDE = 24  # of the largest forest
CLASSES = 3
WINDOW = (7, 5)
CELLS = WINDOW[0] * WINDOW[1]
WALK = 96
LONG_AGO = 50  # steps


def walk_forests(seeds: range) -> tuple[Tensor, Tensor]:
    """Readings [walks, time, 7, 5] and poses [walks, time, 2]. The agent keeps its course for a while."""
    env = ForestEnv()
    rows = []
    for seed in seeds:
        env.reset(seed=seed)
        actions = np.random.default_rng(seed).integers(4, size=WALK // 4).repeat(4)
        rows += [(env.step(action)[0], env.position) for action in actions]
    readings, poses = (torch.tensor(np.array(column)).unflatten(0, (-1, WALK)) for column in zip(*rows, strict=True))
    return readings, poses


def mlp(inputs: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.SiLU(), nn.Linear(hidden, CELLS * CLASSES))


class MapModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.memory = envmap.MapMemory(Forest.sensor, (SIDE, SIDE), CLASSES, channels=4, window=7)
        self.head = mlp(self.memory.features * 7 * 7, 387)

    def forward(self, readings: Tensor, poses: Tensor, asked: Tensor) -> Tensor:
        """Logits [walks, asked, cells * classes], after all the readings."""
        _, state = self.memory(readings, poses)
        return self.head(self.memory.read(state, asked).flatten(2))


class GruModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(CELLS * (CLASSES + 1) + 2 * SIDE, 128), nn.SiLU())
        self.memory = nn.GRU(128, 128, batch_first=True)
        self.head = mlp(128 + 2 * SIDE, 256)

    def forward(self, readings: Tensor, poses: Tensor, asked: Tensor) -> Tensor:
        inputs = torch.cat([one_hot(readings - OUTSIDE, CLASSES + 1).flatten(2), one_hot(poses, SIDE).flatten(2)], 2)
        _, state = self.memory(self.encoder(inputs.float()))
        return self.head(
            torch.cat([state[0, :, None].expand(-1, asked.shape[1], -1), one_hot(asked, SIDE).flatten(2)], 2)
        )


MODELS = {"map": MapModel, "gru": GruModel}


@torch.no_grad()
def error_long_after(model: nn.Module, readings: Tensor, poses: Tensor) -> float:
    """The share of cells that it gets wrong, among those that it last saw `LONG_AGO` or more steps ago."""
    old = slice(WALK - LONG_AGO)
    predicted = model(readings, poses, poses[:, old]).unflatten(2, (*WINDOW, CLASSES)).argmax(dim=4)
    offsets = torch.cartesian_prod(*(torch.arange(side) - side // 2 for side in WINDOW)).to(poses.device)
    gaps = (poses[:, old, None] + offsets)[:, :, :, None] - poses[:, None, None, old.stop :]
    was_seen_since = (gaps.abs() <= offsets[-1]).all(dim=4).any(dim=3).view_as(predicted)
    return (predicted != readings[:, old])[~was_seen_since & (readings[:, old] != OUTSIDE)].float().mean().item()


def train(
    memory: str, steps: int, seed: int = 0, rate: float = 3e-3, device: str = "cpu"
) -> tuple[nn.Module, list[float]]:
    """The model, and its error in other forests after each tenth of the steps."""
    torch.manual_seed(seed)
    model = MODELS[memory]().to(device)
    optimizer = torch.optim.Adam(model.parameters(), rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    readings, poses = (each.to(device) for each in walk_forests(range(1000, 1000 + 2 * steps)))
    held_out = [each.to(device) for each in walk_forests(range(100))]
    errors = []
    for step in range(1, steps + 1):
        walks = torch.randint(len(poses), (16,))
        length = int(torch.randint(1, WALK + 1, ()))
        asked = torch.randint(length, (16,))
        logits = model(readings[walks, :length], poses[walks, :length], poses[walks][:, asked])
        loss = cross_entropy(logits.view(-1, CLASSES), readings[walks][:, asked].flatten(), ignore_index=OUTSIDE)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % (steps // 10) == 0:
            errors.append(error_long_after(model, *held_out))
    return model, errors


if __name__ == "__main__":
    name, count = [*sys.argv[1:], *["map", "300"][len(sys.argv) - 1 :]]
    print("cells wrong:", *(f"{error:.1%}" for error in train(name, int(count))[1]))
