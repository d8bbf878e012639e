"""Generated floors as robots meet them: homes, warehouses, and offices with shut doors. Lengths are metres."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_dilation, distance_transform_edt, gaussian_filter, map_coordinates

from envmap.grid.world.cells import EMPTY, OUTSIDE, WALL
from envmap.grid.world.paths import known_box, largest_floor
from envmap.worlds.buildings.plans.offices import draw_offices, office_floor, place_boxes, rasterise
from envmap.worlds.buildings.plans.scaling import add_outer_walls
from envmap.worlds.buildings.plans.wings import ROOM, SOLID, Style, Wing

PLAIN_OFFICES = 0.4  # the share of floors that are drawn as an architect would
ROUGH = 0.6  # the share of the others whose walls are as a robot's map has them


class Home(Wing):
    """Two or three blocks that overlap, each cut into rooms. It has no corridor."""

    def build(self) -> None:
        rng = self.rng
        depth = self.length * rng.uniform(0.5, 1)
        self.sides = [0, depth]
        smallest = rng.uniform(1.3, 2.6)
        for _ in range(rng.integers(3)):  # extensions
            width, reach = rng.uniform(2.5, 7), rng.uniform(2, 6)
            first = rng.uniform(0, max(self.length - width, 0))
            wall, near = (0, -reach) if rng.random() < 0.5 else (depth, depth)
            self._divide((first, near, first + width, near + reach), smallest)
            self._door(first, min(first + width, self.length), wall, rng.random())
        cut = self.length * rng.uniform(0.3, 0.7)
        self._divide((0, 0, cut - self.style.partition, depth), smallest)
        self._divide((cut, 0, self.length, depth), smallest)
        for _ in range(rng.integers(1, 4)):
            self._door(0, depth, cut, rng.random(), along_u=False)


class Warehouse(Wing):
    """One hall, with rows of racks or desks."""

    def build(self) -> None:
        rng = self.rng
        depth = self.length * rng.uniform(0.4, 0.9)
        self.sides = [0, depth]
        self._room((0, 0, self.length, depth))
        thick, aisle, long = rng.uniform((0.6, 1.2, 3), (4.5, 3.5, 14))
        look = SOLID if rng.random() < 0.8 else ROOM
        for u in np.arange(rng.uniform(0, 5), self.length - thick, thick + aisle):
            for v in np.arange(aisle, depth - long, long + aisle):
                if rng.random() > self.style.disorder / 4:
                    self.rooms.append(((u, v, u + thick, v + long), look))


def mixed_floor(rng: np.random.Generator, cell: float) -> np.ndarray:
    """Kinds [x, y] on cells of so many metres."""
    if rng.random() < PLAIN_OFFICES:
        return office_floor(rng, cell)
    kind = rng.choice(3, p=[0.4, 0.4, 0.2])
    if kind == 0:
        kinds = draw_offices(rng, cell, _lived_in)
    elif kind == 1:
        kinds = _draw_alone(Home(_lived_in(rng), rng, rng.uniform(6, 24), 0), cell)
    else:
        kinds = _draw_alone(Warehouse(_lived_in(rng), rng, rng.uniform(12, 40), 0), cell)
    kinds = _roughen(kinds, rng, cell) if rng.random() < ROUGH else kinds
    return np.rot90(_reachable_part(kinds), int(rng.integers(4))) if (kinds == EMPTY).any() else office_floor(rng, cell)


def _lived_in(rng: np.random.Generator) -> Style:
    furniture = rng.uniform(0.03, 0.35) * (rng.random() < 0.6)
    door = rng.uniform(0.85, 1.5)
    return replace(Style.drawn(rng), door=door, furniture=furniture, open_doors=0.9 * rng.random() ** 2, turned=0.6)


def _draw_alone(wing: Wing, cell: float) -> np.ndarray:
    wing.build()
    boxes, looks = zip(*wing.shapes(), strict=True)
    turn = wing.rng.uniform(0, 2 * np.pi) * (wing.rng.random() < wing.style.turned)
    return rasterise(place_boxes(list(boxes), np.zeros(2), turn), list(looks), wing.rng, cell)


def _roughen(kinds: np.ndarray, rng: np.random.Generator, cell: float) -> np.ndarray:
    """The floor with walls that are bent by drift, doubled or hidden by clutter, and with the legs of chairs."""

    def smooth_noise(metres: float) -> np.ndarray:
        noise = gaussian_filter(rng.standard_normal(kinds.shape), metres / cell)
        return noise / noise.std()

    bends = rng.uniform(0, 0.15) / cell * np.array([smooth_noise(2), smooth_noise(2)])
    kinds = map_coordinates(kinds, np.indices(kinds.shape) + bends, order=0, mode="nearest")
    doubled = binary_dilation(kinds == WALL) & (smooth_noise(0.3) > rng.uniform(0.7, 2))
    beside_a_wall = distance_transform_edt(kinds == EMPTY) * cell < rng.uniform(0, 1.3) * smooth_noise(0.4)
    doubled |= beside_a_wall & (kinds == EMPTY) & (rng.random() < 0.6)
    legs = (smooth_noise(1) > 1) & (rng.random(kinds.shape) < rng.uniform(0, 0.1))
    return np.where(doubled | (legs & (kinds == EMPTY)), np.uint8(WALL), kinds)


def _reachable_part(kinds: np.ndarray) -> np.ndarray:
    """What lies behind a shut door is outside, as far as a robot's map goes."""
    floor = np.where(largest_floor(kinds), np.uint8(EMPTY), np.uint8(OUTSIDE))
    return add_outer_walls(np.pad(floor[known_box(floor)], 1))[0]
