"""Episodes as the core's `Task`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from envmap.core.devices import on_host, upload
from envmap.core.placement import Placement
from envmap.core.tasks import Support, Task, Views
from envmap.images.config import CROP
from envmap.images.data.cache import AnyRows, StreamedRows
from envmap.images.tasks.samplers import ImageEpisode
from envmap.images.transforms.augmentations import augment

GPU_SHARE = 0.25  # of its free memory, that the images may take


@dataclass(frozen=True)
class Canvas:
    """Where a crop's local experts lie: a square of `patch` cells, centred on it, of `cell_side` pixels each."""

    image_side: int
    cell_side: int = 1
    patch: int = CROP

    @property
    def margin(self) -> int:
        """The cells by which a patch reaches past its crop."""
        return (self.patch - CROP // self.cell_side) // 2

    @property
    def side(self) -> int:
        """In cells, with the margins."""
        return -(-self.image_side // self.cell_side) + self.patch - CROP // self.cell_side

    def place(self, corners: Tensor) -> Placement:
        """For crops whose top and left are `corners` [views, 2]."""
        views = len(corners)
        device = corners.device
        first = (corners + self.cell_side // 2) // self.cell_side
        steps = torch.arange(self.patch, device=device)
        cell = ((first[:, :1] * self.side + first[:, 1:]) + (steps[:, None] * self.side + steps).flatten()).flatten()
        view = torch.arange(views, device=device)[:, None].expand(-1, self.patch**2).flatten()
        return Placement(view, torch.arange(len(cell), device=device), cell, views, self.side**2)


@dataclass(frozen=True)
class TaskMaker:
    """`rows` holds each image's pixels, or a frozen backbone's features of it."""

    rows: AnyRows
    device: torch.device
    canvas: Canvas | None = None  # for an encoder with a local part
    raw_poses: bool = False  # the paper's: top, left, height and width, in pixels

    def __call__(self, episode: ImageEpisode, rng: np.random.Generator) -> Task:
        labels = self._tensor(episode.labels)
        cut = [episode.support, len(episode.labels) - episode.support]
        if episode.corners is None:
            support, queries = map(whole_views, self._images(episode.images).split(cut))
        else:
            corners = self._tensor(episode.corners)
            crops = self._crops(episode.images, corners, rng)
            support, queries = map(self._crop_views, crops.split(cut), corners.split(cut))
        return build_task(support, queries, labels, len(episode.names))

    @cached_property
    def resident(self) -> Tensor | None:
        """All rows, on a GPU that has the room. Otherwise each episode's are sent there."""
        if self.device.type != "cuda" or isinstance(self.rows, StreamedRows):
            return None
        fits = self.rows.array.nbytes <= GPU_SHARE * torch.cuda.mem_get_info(self.device)[0]
        return self.rows.on_device(self.device) if fits else None

    def _images(self, numbers: np.ndarray) -> Tensor:
        return self._tensor(self.rows[numbers]) if self.resident is None else self.resident[self._tensor(numbers)]

    def _crops(self, numbers: np.ndarray, corners: Tensor, rng: np.random.Generator) -> Tensor:
        distinct, which = np.unique(numbers, return_inverse=True)
        windows = self._images(distinct).unfold(1, CROP, 1).unfold(2, CROP, 1)
        crops = windows[self._tensor(which), corners[:, 0], corners[:, 1]].contiguous() / 255
        return augment(crops, self.rows.shape[1] / CROP, rng)

    def _crop_views(self, crops: Tensor, corners: Tensor) -> Views:
        if self.raw_poses:
            poses = torch.cat([corners, torch.full_like(corners, CROP)], dim=1).float()
        else:  # from the image's centre, and how far from it, since that is where most photographs have their subject
            centred = (2 * corners + CROP) / self.rows.shape[1] - 1
            poses = torch.cat([centred, centred.abs()], dim=1)
        return crop_views(crops, poses, corners, self.canvas)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return upload(array, self.device)


def crop_views(crops: Tensor, poses: Tensor, corners: Tensor, canvas: Canvas | None) -> Views:
    """Placed on the `canvas`, if the encoder has one."""
    return Views(crops, poses, canvas.place(corners) if canvas else _nowhere(crops))


def whole_views(rows: Tensor) -> Views:
    """Of features [n, d], or of pixels [n, side, side, 3], which stay bytes. Whole images have no pose."""
    patches = rows.permute(0, 3, 1, 2) if rows.dim() == 4 else rows
    return Views(patches, torch.zeros(len(rows), 0, device=rows.device), _nowhere(rows))


def build_task(support: Views, queries: Views, labels: Tensor, ways: int) -> Task:
    """`labels` are the support's, then the queries'."""
    item = on_host(labels)[: len(support)]
    return Task(
        Support(support, upload(item, labels.device), upload(0 * item, labels.device), ways),
        queries,
        labels[len(support) :],
    )


def _nowhere(views: Tensor) -> Placement:
    none = upload(torch.zeros(0, dtype=torch.long), views.device)
    return Placement(none, none, none, len(views), 0)
