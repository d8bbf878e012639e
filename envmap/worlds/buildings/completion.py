"""Completing a plan, at whatever resolution it has."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.ndimage import binary_dilation, binary_opening, label

from envmap.config import LARGEST_GRID
from envmap.core.placement import Placement
from envmap.core.seeding import rng_for
from envmap.core.tasks import Views
from envmap.errors import require
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.cells import EMPTY, IS_WALL, OUTSIDE, SAFE, UNSEEN
from envmap.grid.world.paths import known_box
from envmap.learners.pooling import PoolingLearner
from envmap.worlds.buildings.plans.scaling import cells_of_pixels, rescale
from envmap.worlds.buildings.sampled_floors import sample_floor
from envmap.worlds.minigrid.agents.scan_frontiers import AROUND

MARGIN = 96  # cells around the known ones, beyond which all stays unknown
PASSABLE = 0.3  # the chance of floor from which a way may lead through a cell
SPECK = 0.25  # of a cell's area: a wall that small, amid floor, is noise


@dataclass(frozen=True)
class Completion:
    """The part of a plan around its known cells, on the mapper's own cells."""

    box: tuple[slice, slice]  # of the plan
    per_cell: float  # the plan's pixels along one side of a cell
    chances: np.ndarray  # [palette, x, y]
    palette: np.ndarray
    sampled: np.ndarray | None = None  # bool [palette, x, y]: a whole floor, drawn in place of the likeliest cells

    @staticmethod
    def predict(
        network: MapNetwork, kinds: np.ndarray, per_cell: float | None, seed: int | None = None
    ) -> "Completion":
        """Complete a building's `kinds` [x, y] if `per_cell` is given, or else a maze's. A `seed` asks for a sample."""
        require(per_cell or seed is None, "Only a building's map is sampled. For a maze, use Mapper.sample.")
        require(SAFE[kinds].any(), "This map has no known floor, so there is nothing to go on.")
        box = known_box(kinds, round(MARGIN * per_cell) if per_cell else max(kinds.shape))
        check_span(kinds, per_cell or 1)
        known = to_cells(kinds[box], per_cell) if per_cell else kinds
        require(min(known.shape) >= 3, "This map is under 3 cells wide. Check its resolution.")
        chances = chances_given(network, known)
        chances = _without_sealed_rooms(chances, known, network.palette) if per_cell else chances
        sampled = None
        if seed is not None:
            floor = sample_floor(known, partial(floor_chances, network), rng_for(seed, "floor"))
            sampled = floor == network.palette[:, None, None]
        return Completion(box, per_cell or 1, chances, network.palette, sampled)

    @property
    def shown(self) -> np.ndarray:
        """[palette, x, y]: each kind's share in how a cell is drawn."""
        return self.chances if self.sampled is None else self.sampled

    def over(self, kinds: np.ndarray, sure: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The plan's `kinds` with a sample's cells, or the guesses that are so `sure`. And each guess's confidence."""
        chosen = self.shown.argmax(axis=0)
        confidence = np.take_along_axis(self.chances, chosen[None], axis=0)[0]
        is_kept = (confidence >= sure) | (self.sampled is not None)
        filled = self.spread(np.where(is_kept, self.palette[chosen], np.uint8(UNSEEN)), kinds, kinds.copy())
        return filled, self.spread(confidence, kinds, np.ones(kinds.shape, np.float32))

    def spread(self, values: np.ndarray, kinds: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """`pixels`, with each cell's value written where the plan's `kinds` are unknown."""
        sides = zip(kinds[self.box].shape, values.shape, strict=True)
        x, y = (cells_of_pixels(length, self.per_cell).clip(max=cells - 1) for length, cells in sides)
        np.copyto(pixels[self.box], values[x][:, y], where=kinds[self.box] == UNSEEN)
        return pixels


def check_span(kinds: np.ndarray, per_cell: float) -> None:
    span = max(kinds[known_box(kinds)].shape) / per_cell
    require(span <= LARGEST_GRID, f"This map spans {span:.0f} cells, and the limit is {LARGEST_GRID}. Crop it.")


def to_cells(kinds: np.ndarray, per_cell: float) -> np.ndarray:
    """A building's pixels [x, y] as the mapper reads them."""
    return rescale(_without_specks(kinds, SPECK * per_cell**2), per_cell)


def _without_specks(kinds: np.ndarray, largest: float) -> np.ndarray:
    """A wall wins its cell, so a stray pixel would become a pillar. One beside the unknown is a far ray's end."""
    walls, _ = label(IS_WALL[kinds], AROUND)
    is_a_speck = np.bincount(walls.ravel()) <= largest
    is_a_speck[0] = is_a_speck[walls[binary_dilation(kinds == UNSEEN, AROUND)]] = False
    return np.where(is_a_speck[walls], np.uint8(EMPTY), kinds)


def _without_sealed_rooms(chances: np.ndarray, known: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """`chances` [palette, x, y], in which floor with no likely way to the `known` floor is mostly outside instead."""
    is_floor, is_outside = (palette[:, None, None] == kind for kind in (EMPTY, OUTSIDE))
    floor = (chances * is_floor).sum(axis=0)
    is_passable = np.where(known == UNSEEN, floor > PASSABLE, known == EMPTY)
    # Stray rays and the fringes behind walls are too thin to be a way in.
    parts, _ = label(binary_opening(is_passable, np.ones((2, 2))))
    entered = np.isin(parts, np.unique(parts[binary_opening(known == EMPTY, AROUND)]))
    is_sealed = is_passable & ~binary_dilation(entered, AROUND)
    moved = (floor - PASSABLE).clip(min=0) * is_sealed * is_outside.any()
    return chances + moved * is_outside - moved * is_floor


def check_completes(network: MapNetwork) -> None:
    """Fail unless its experts follow from the kinds of the cells alone."""
    reads_kinds = not (network.inputs.sensor.needs_layers or network.manifest.world.described)
    require(
        reads_kinds and network.architecture.any_size and isinstance(network.learner, PoolingLearner),
        f"{network.source} cannot complete a plan: it needs readings and poses. Use buildings or minigrid.",
    )


@torch.inference_mode()
def chances_given(network: MapNetwork, known: np.ndarray) -> np.ndarray:
    """[palette, x, y], after one reading that shows every cell of the kinds `known` [x, y] that is not unseen."""
    learner = network.learner
    assert isinstance(learner, PoolingLearner)
    width, height = known.shape
    inputs = network.inputs
    cells = inputs.tensor(np.flatnonzero(known != UNSEEN))
    placement = Placement(torch.zeros_like(cells), cells, cells, 1, known.size)
    no_pose = inputs.tensor(np.zeros((1, inputs.pose_features), np.float32))
    views = Views(inputs.tensor(inputs.kind_rows[known][None]), no_pose, placement, size=(width, height))
    item = cells.new_zeros(1)
    state = learner.pool(views, item, 1, revisits=item == 0)  # the global expert would need a pose
    return Runner(network).run_decoder(state, (width, height)).reshape(-1, width, height)


def floor_chances(network: MapNetwork, known: np.ndarray) -> np.ndarray:
    """[x, y], as `chances_given`."""
    return chances_given(network, known)[network.palette == EMPTY].sum(axis=0)
