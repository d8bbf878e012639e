"""Where readings and windows lie on a map, in tensors. It follows each sensor's `to_readings`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from envmap.core.placement import Placement
from envmap.core.seeding import rng_for
from envmap.core.tasks import Views
from envmap.grid.model.inputs import Inputs
from envmap.grid.sensors.recorded import NORTH
from envmap.grid.world.cells import UNSEEN
from envmap.grid.world.sight import Window

TRIED_POSES = 4096  # of a camera, among which its largest footprint is looked for
SPARE_CELLS = 8


class Placer(nn.Module):
    """Turns readings [n, ...] and poses [n, 2 or 3] into `Views` that cover a fixed number of cells each."""

    offsets: Tensor
    around: Tensor
    kind_rows: Tensor

    def __init__(self, inputs: Inputs, size: tuple[int, int], window: int) -> None:
        super().__init__()
        sensor: Any = inputs.sensor
        self.sensor = sensor
        self.size = size
        self.cells = size[0] * size[1]
        offsets = sensor.window.offsets.reshape(4, -1, 2)
        around = Window.around(window).offsets.swapaxes(1, 2).reshape(4, -1, 2)  # by rows, as a picture
        buffers = {"offsets": offsets, "around": around, "kind_rows": inputs.kind_rows[inputs.legend.kinds]}
        for name, array in buffers.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.long), persistent=False)
        self.in_view = offsets.shape[1]
        if self.sensor.has_free_poses:
            poses = rng_for("footprints").random((TRIED_POSES, 3)) * (1, 1, math.tau)
            largest = (self.sensor.to_readings(np.zeros(1), poses).patches != UNSEEN).sum(axis=(1, 2)).max()
            self.in_view = min(int(largest) + SPARE_CELLS, self.in_view)

    def views(self, readings: Tensor, poses: Tensor, dtype: torch.dtype) -> tuple[Views, Tensor]:
        """The views, and their cells [n, in view]. The number `cells` stands for one that is hidden or off the map."""
        count = len(poses)
        sensor = self.sensor
        places = torch.arange(self.in_view, device=poses.device).expand(count, -1)
        shows = torch.ones_like(places, dtype=torch.bool)
        patches, values, bearings = places, None, poses
        if sensor.has_free_poses:
            poses = poses.detach().to(dtype)
            bearings = torch.cat([poses[:, :2] - self.cell_of(poses), poses[:, 2:].cos(), poses[:, 2:].sin()], dim=1)
            covered = sensor.covers(self.offsets[NORTH], bearings[:, None]) | (self.offsets[NORTH] == 0).all(dim=1)
            places = covered.to(dtype).topk(self.in_view, dim=1).indices
            shows = covered.gather(1, places)
            values = _as_colour(readings).to(dtype)
        elif sensor.gives_kinds:
            classes = readings.long().flatten(1)
            shows = shows if sensor.hidden is None else classes != sensor.hidden
            patches = self.kind_rows[classes.clamp(0, len(self.kind_rows) - 1)]
        else:
            width, height = sensor.size
            values = _as_colour(readings).unflatten(2, (width, -1)).unflatten(1, (height, -1)).permute(0, 3, 1, 2, 4, 5)

        offsets = self.offsets[self.facing(poses)[:, None], places]
        cells = torch.where(shows, self._number(self.cell_of(poses)[:, None] + offsets), self.cells)
        view = torch.arange(count, device=poses.device)[:, None].expand_as(places)
        source = view * self.offsets.shape[1] + places
        placement = Placement(view.flatten(), source.flatten(), cells.flatten(), count, self.cells)
        return Views(patches, bearings, placement, readings=values, size=self.size), cells

    def windows(self, poses: Tensor) -> Tensor:
        """[n, window * window]: the cells around each pose, row by row from ahead."""
        if not self.sensor.has_free_poses:
            return self._number(self.cell_of(poses)[:, None] + self.around[self.facing(poses)])
        right, back = self.around[NORTH].T
        cosine, sine = poses[:, 2:].cos(), poses[:, 2:].sin()
        offsets = torch.stack([-back * cosine - right * sine, right * cosine - back * sine], dim=2)
        return self._number((poses[:, None, :2] + offsets).floor().long())

    def pose_numbers(self, poses: Tensor) -> Tensor:
        """[n]: 4 x the cell's number, plus the direction."""
        return (4 * self._number(self.cell_of(poses)) + self.facing(poses)).clamp(max=4 * self.cells)

    def cell_of(self, poses: Tensor) -> Tensor:
        """[n, 2]. A camera on the map's far edge is in the last cell."""
        cells = poses[:, :2].floor().long()
        if not self.sensor.has_free_poses:
            return cells
        return cells - torch.stack([poses[:, 0] == self.size[0], poses[:, 1] == self.size[1]], dim=1).long()

    def facing(self, poses: Tensor) -> Tensor:
        """[n]: the direction in which each reading's window lies on the map."""
        turns = not self.sensor.has_free_poses and self.sensor.turns
        return poses[:, 2].long() % 4 if turns else torch.full_like(poses[:, 0], NORTH, dtype=torch.long)

    def _number(self, places: Tensor) -> Tensor:
        x, y = places.unbind(dim=-1)
        width, height = self.size
        return torch.where((x >= 0) & (x < width) & (y >= 0) & (y < height), x * height + y, self.cells)


def _as_colour(pictures: Tensor) -> Tensor:
    """Grey, RGB or RGBA pictures as [n, y, x, RGB]."""
    pictures = pictures[..., None] if pictures.dim() == 3 else pictures
    return pictures[..., :3].expand(-1, -1, -1, 3)
