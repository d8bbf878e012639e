"""One wing of a generated floor: a corridor, with rooms, doors and furniture.

Lengths are in metres. u runs along the corridor and v across it, and a box is (u0, v0, u1, v1).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from envmap.grid.world.cells import EMPTY, OUTSIDE, WALL

Box = tuple[float, float, float, float]
Look = tuple[int, int | None]  # how a box is drawn: its inside and its outline
ROOM = (EMPTY, WALL)
OPENING = (EMPTY, None)
VOID = (OUTSIDE, None)
SOLID = (OUTSIDE, WALL)


@dataclass(frozen=True)
class Style:
    """What the wings of one building share."""

    partition: float  # the gap between two rooms' outlines
    bearing: float  # and between a room's and the corridor's
    door: float
    module: float  # the width of its smallest office
    disorder: float  # the share of rooms that break the pattern
    piers: float  # how far those between its windows stand out, if at all
    furniture: float  # things for each square metre
    open_doors: float = 0.96  # the share of the offices' doors
    turned: float = 0.3  # the chance that it lies at any angle to the grid

    @staticmethod
    def drawn(rng: np.random.Generator) -> "Style":
        partition = rng.choice([0.05, 0.1, 0.15, 0.2])
        return Style(
            partition,
            bearing=partition + rng.choice([0, 0, 0.1, 0.2, 0.35]),
            door=rng.uniform(0.85, 1.2),
            module=rng.uniform(2.2, 4.2),
            disorder=rng.uniform(0.1, 0.9),
            piers=rng.uniform(0.15, 0.45) * (rng.random() < 0.3),
            furniture=rng.uniform(0.03, 0.25) * (rng.random() < 0.25),
        )


@dataclass
class Wing:
    """Boxes to draw in order, in its own frame."""

    style: Style
    rng: np.random.Generator
    length: float
    corridor: float  # its width
    sides: list[float] = field(default_factory=list)  # the least and the greatest v
    rooms: list[tuple[Box, Look]] = field(default_factory=list)
    openings: list[Box] = field(default_factory=list)

    def build(self) -> None:
        """A corridor, with on each side rooms, a core and a second corridor, a block of halls, or nothing."""
        half = self.corridor / 2
        self.rooms.append(((0, -half, self.length, half), ROOM))
        depth = self.rng.uniform(3.2, 6.5)
        bands = (self._offices, self._halls, self._core, self._nothing)
        chosen = [self.rng.choice(2, p=[0.85, 0.15]), self.rng.choice(4, p=[0.44, 0.16, 0.25, 0.15])]
        for side, band in zip((-1, 1), self.rng.permutation(chosen), strict=True):
            self.sides.append(side * bands[band](side, half + self.style.bearing, depth))
            depth = depth if self.rng.random() < 0.5 else self.rng.uniform(3, 8)
        for u in self.rng.uniform(0, self.length, self.rng.poisson(self.length / 30)):  # fire doors
            self.rooms.append(((u, -half, u + self.style.partition, half), SOLID))
            self.openings.append((u - 0.3, -self.style.door / 2, u + 0.5, self.style.door / 2))
        for end in (0, self.length):
            if self.rng.random() < 0.35:
                self._end_block(end)

    def _nothing(self, side: int, near: float, depth: float) -> float:
        return near

    def _offices(self, side: int, near: float, depth: float) -> float:
        """A row of rooms beyond `near`, on one side. Like the other bands, it returns how far out it reaches."""
        rng = self.rng
        door_at = rng.random()
        for first, last in self._spans(self.style.module, [0.68, 0.22, 0.07, 0.03]):
            is_odd = rng.random() < self.style.disorder
            oddity = rng.choice(6, p=[0.55, 0.15, 0.1, 0.08, 0.04, 0.08]) if is_odd else 0
            far = near + depth + (rng.uniform(-1.5, 3) if oddity == 3 else 0)
            box = _box(first, side * near, last, side * far)
            if oddity == 1:
                self._divide(box, 1.4)
            elif oddity != 4:
                self._room(box)
            if oddity != 4:
                self._windows(first, last, side * far)
            if oddity == 2:  # an alcove
                self.openings.append(_box(first + 0.15, side * (near - 0.8), last - 0.15, side * (near + 0.3)))
            elif oddity != 4 and rng.random() < self.style.open_doors:
                self._door(first, last, side * near, rng.random() if is_odd else door_at)
            if oddity == 5 and first > 0:
                self._door(box[1], box[3], first, rng.random(), along_u=False)
            door_at = 1 - door_at if rng.random() < 0.7 else door_at
        return near + depth

    def _core(self, side: int, near: float, depth: float) -> float:
        """Stores, stairs and shafts between two corridors, and offices beyond the second."""
        rng = self.rng
        far = near + rng.uniform(2.5, 7)
        outer = far + self.style.bearing + self.corridor
        self.rooms.append((_box(0, side * (far + self.style.bearing), self.length, side * outer), ROOM))
        for first, last in self._spans(rng.uniform(1.8, 3), [0.3, 0.35, 0.2, 0.15]):
            if rng.random() < 0.2 or not first:  # a passage
                self._room(_box(first, side * near, last, side * far))
                self.openings.append(_box(first + 0.15, side * (near - 0.8), last - 0.15, side * (far + 0.8)))
                continue
            self._divide(_box(first, side * near, last, side * far), 1.3)
            for wall in (near, far):
                if rng.random() < 0.65:
                    self._door(first, last, side * wall, rng.random())
        return self._offices(side, outer + self.style.bearing, depth)

    def _halls(self, side: int, near: float, depth: float) -> float:
        """Classrooms, laboratories and halls."""
        far = near + self.rng.uniform(6, 14)
        for first, last in self._spans(self.rng.uniform(4, 8), [0.5, 0.3, 0.15, 0.05]):
            box = _box(first, side * near, last, side * (far + self.rng.uniform(-3, 3) * (self.rng.random() < 0.2)))
            self._divide(box, self.rng.uniform(2, 7))
            self._windows(first, last, box[3] if side > 0 else box[1])
            for _ in range(1 + self.rng.poisson((last - first) / 12)):
                self._door(first, last, side * near, self.rng.random())
        return far

    def _windows(self, first: float, last: float, wall: float) -> None:
        inner = wall - np.sign(wall) * self.style.piers
        for u in np.arange(first, last - 0.5, self.style.module / 1.5) if self.style.piers else ():
            self.rooms.append((_box(u, wall, u + 0.5, inner), SOLID))

    def _end_block(self, end: float) -> None:
        inward = self.rng.uniform(3, 8) * (1 if end == 0 else -1)
        box = _box(end, self.sides[0], end + inward, self.sides[1])
        self.openings = [each for each in self.openings if each[2] < box[0] or each[0] > box[2]]
        self._divide(box, self.rng.uniform(2, 6))
        self._door(-self.corridor / 2, self.corridor / 2, end + inward, 0.5, along_u=False)

    def _spans(self, module: float, shares: list[float]) -> Iterator[tuple[float, float]]:
        """Along the wing, each of some modules' width."""
        first = 0.0
        while first < self.length:
            width = module * (1 + self.rng.choice(len(shares), p=shares))
            width *= self.rng.uniform(0.7, 1.4) if self.rng.random() < self.style.disorder / 2 else 1
            last = first + width if first + width < self.length - 2 else self.length
            yield first, last - self.style.partition * (last < self.length)
            first = last

    def _divide(self, box: Box, smallest: float) -> None:
        """A room, or two with a door between them, and so on."""
        rng = self.rng
        axis = int((box[3] - box[1]) * rng.uniform(0.7, 1.4) > box[2] - box[0])
        if box[axis + 2] - box[axis] < 2 * smallest or rng.random() < 0.3:
            is_a_shaft = (box[2] - box[0]) * (box[3] - box[1]) < 8 and rng.random() < 0.15
            if is_a_shaft:
                self.rooms.append((box, SOLID))
            else:
                self._room(box)
            return
        cut = rng.uniform(box[axis] + smallest, box[axis + 2] - smallest)
        self._divide(_with(box, axis + 2, cut - self.style.partition), smallest)
        self._divide(_with(box, axis, cut), smallest)
        if rng.random() < 0.8:
            self._door(box[1 - axis], box[3 - axis], cut, rng.random(), along_u=axis == 1)

    def _room(self, box: Box) -> None:
        rng = self.rng
        self.rooms.append((box, ROOM))
        low, high = np.reshape(box, (2, 2))
        area = (high - low).prod()
        if area > 80 and rng.random() < 0.3:
            for u in np.arange(low[0], high[0] - 2, rng.uniform(3, 6))[1:]:
                self.rooms.append(((u, (box[1] + box[3]) / 2, u + 0.35, (box[1] + box[3]) / 2 + 0.35), SOLID))
        for _ in range(rng.poisson(self.style.furniture * max(area, 0))):
            size = rng.permutation([rng.uniform(0.4, 0.9), rng.uniform(0.4, 2)]) * rng.choice([0.15, 1])
            corner = low + (high - low - size).clip(min=0) * rng.uniform(-0.3, 1.3, 2).clip(0, 1)  # often at a wall
            self.rooms.append((_box(*corner, *np.minimum(corner + size, high)), SOLID))

    def _door(self, first: float, last: float, wall: float, share: float, along_u: bool = True) -> None:
        """A door in the wall from `first` to `last`, at this share of the way."""
        width = min(self.style.door * (1.7 if self.rng.random() < 0.08 else 1), last - first - 0.3)
        start = first + 0.15 + share * (last - first - 0.3 - width)
        reach = self.style.bearing + 0.15
        box = (start, wall - reach, start + width, wall + reach)
        self.openings.append(box if along_u else (box[1], box[0], box[3], box[2]))

    def shapes(self) -> list[tuple[Box, Look]]:
        """The wing's shapes. The first clears its ground, since it may lie over another wing."""
        ground = (0, self.sides[0], self.length, self.sides[1])
        return [(ground, VOID), *self.rooms, *((box, OPENING) for box in self.openings)]


def _box(u0: float, v0: float, u1: float, v1: float) -> Box:
    return min(u0, u1), min(v0, v1), max(u0, u1), max(v0, v1)


def _with(box: Box, place: int, value: float) -> Box:
    return _box(*(value if number == place else edge for number, edge in enumerate(box)))
