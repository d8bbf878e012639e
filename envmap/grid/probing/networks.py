"""The probes. Each adds to the logits of the pose alone, so features that say nothing leave its score as it is."""

from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from envmap.core.layers import mlp
from envmap.grid.world.sight import Window

MOST_CHANNELS = 8  # for each cell, from which a shared layer gives the palette's logits
ROUND_THE_AGENT = 2  # the window's side, in sides of the view


def pose_code(poses: Tensor, size: tuple[int, int]) -> Tensor:
    """[n, 3] -> [n, width + height + 4], one-hot."""
    return torch.cat([one_hot(poses[:, n], count) for n, count in enumerate((*size, 4))], dim=1).float()


def window_places(size: tuple[int, int], side: int) -> Tensor:
    """[2 * width - 1, 2 * height - 1, direction]: each offset's place in the agent's window, or one past the last."""
    places = np.full((2 * size[0] - 1, 2 * size[1] - 1, 4), side**2)
    for direction, (place, offset) in product(range(4), enumerate(np.ndindex(side, side))):
        x, y = Window.around(side).offsets[direction][offset] + np.subtract(size, 1)
        if 0 <= x < len(places) and 0 <= y < places.shape[1]:
            places[x, y, direction] = place
    return torch.from_numpy(places)


class Probe(nn.Module):
    """Draws twice, in the world's frame and in the agent's, and adds the two, since features may use either.

    Without `hidden` it is linear in its inputs. With it, an MLP reads them together with the pose.
    """

    places: Tensor
    cells: Tensor

    def __init__(self, inputs: int, hidden: int | None, size: tuple[int, int], view_size: int, palette: int) -> None:
        super().__init__()
        side = ROUND_THE_AGENT * view_size - 1
        self.size = size
        self.splits = [size[0] * size[1], side**2]
        self.body = nn.Sequential(mlp(inputs + sum(size) + 4, hidden, hidden), nn.SiLU()) if hidden else None
        channels = min(palette, MOST_CHANNELS)
        self.draw = nn.Linear(hidden or inputs, sum(self.splits) * channels)
        self.to_palette = nn.Linear(channels, palette, bias=False) if palette > channels else nn.Identity()
        for weights in self.draw.parameters():
            nn.init.zeros_(weights)
        self.register_buffer("places", window_places(size, side))
        self.register_buffer(
            "cells", torch.from_numpy(np.indices(size).reshape(2, 1, -1) + np.subtract(size, 1)[:, None, None])
        )

    def forward(self, inputs: Tensor, poses: Tensor) -> Tensor:
        """[n, inputs] and [n, 3] -> logits [n, cells, palette]."""
        if self.body:
            inputs = self.body(torch.cat([inputs, pose_code(poses, self.size)], dim=1))
        world, window = self.draw(inputs).unflatten(1, (sum(self.splits), -1)).split(self.splits, dim=1)
        x, y, direction = poses.T[:, :, None]
        places = self.places[self.cells[0] - x, self.cells[1] - y, direction]
        turned = pad(window, (0, 0, 0, 1)).gather(1, places[:, :, None].expand_as(world))
        return self.to_palette(world + turned)
