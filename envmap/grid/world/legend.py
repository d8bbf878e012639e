"""A world's classes: their names, their colours, which are passable, and the kinds that stand for them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from envmap.config import MOST_CLASSES
from envmap.errors import EnvmapError, did_you_mean, require
from envmap.grid.world.cells import CODES, FIRST_CLASS, UNSEEN
from envmap.progress import printable

NO_CLASS = 255  # in an array of class numbers, a cell whose class nobody knows
UNKNOWN_COLOUR = (44, 40, 60)
# For classes that were given no colours: Tableau's ten, and then hues that lie this far apart.
FIRST_COLOURS = (
    "#bab0ac",
    "#4e79a7",
    "#59a14f",
    "#e15759",
    "#edc948",
    "#b07aa1",
    "#76b7b2",
    "#f28e2b",
    "#9c755f",
    "#ff9da7",
)
GOLDEN_ANGLE = 137.5
DIMMED = 0.65  # the brightness of cells that are not lit
AGENT_COLOUR = (230, 40, 40)
ROUTE_COLOUR = (255, 140, 0)
AGENT_RADIUS = 4  # pixels
MOST_TOSSED = 6


@dataclass(frozen=True)
class Legend:
    """Class n is the kind `FIRST_CLASS + n`."""

    names: tuple[str, ...]
    colours: tuple[str, ...]  # as #rrggbb
    passable: tuple[str, ...] | None = None  # None if nobody has said
    caption: ClassVar[str] = "seen cells are lit"  # of a map that `draw` makes

    def __post_init__(self) -> None:
        require(1 < len(self.names) <= MOST_CLASSES, f"Give 2 to {MOST_CLASSES} classes, not {len(self.names)}.")
        require(len(set(self.names)) == len(self.names), "Two classes have the same name. Give each its own.")
        require(len(list(map(_to_rgb, self.colours))) == len(self.names), "Give each class one colour.")
        for name in self.passable or ():
            require(name in self.names, f"passable has {name!r}, which is no class.{did_you_mean(name, self.names)}")

    @staticmethod
    def from_classes(classes: object, passable: Iterable[str] | None = None) -> "Legend":
        """The legend of the user's names in order, or of a mapping from those to colours."""
        is_ordered = isinstance(classes, Iterable) and not isinstance(classes, str | set | frozenset)
        names: tuple[Any, ...] = tuple(classes) if is_ordered else ()  # type: ignore[arg-type]
        require(
            names and all(isinstance(name, str) and name.strip() for name in names),
            'classes are names in order, such as ("grass", "water"), or a dict from names to colours.',
        )
        spread = (f"hsl({(100 + n * GOLDEN_ANGLE) % 360:.0f},55%,{(52, 68, 40)[n % 3]}%)" for n in range(len(names)))
        colours = classes.values() if isinstance(classes, Mapping) else [*FIRST_COLOURS, *spread][: len(names)]
        codes = tuple(f"#{bytes(_to_rgb(colour)).hex()}" for colour in colours)
        given = [passable] if isinstance(passable, str) else passable
        return Legend(tuple(map(str, names)), codes, None if given is None else tuple(sorted(map(str, given))))

    @property
    def kinds(self) -> np.ndarray:
        return np.arange(FIRST_CLASS, FIRST_CLASS + len(self.names), dtype=np.uint8)

    @property
    def obstacles(self) -> list[int]:
        """The kinds that are not among the passable ones. There are none if nobody has said which those are."""
        return self.kinds[~np.isin(self.names, self.passable or self.names)].tolist()

    @property
    def numbers(self) -> dict[str, int]:
        """The number of each class that a user may ask for."""
        return {name: number for number, name in enumerate(self.names)}

    def network_kinds(self, palette: np.ndarray) -> np.ndarray:
        """The kinds that a network with this palette has weights for."""
        return np.append(UNSEEN, palette)

    def one_hot(self, kinds: np.ndarray) -> np.ndarray:
        """float32 [kinds, n]: how a network is told each of its kinds."""
        return np.eye(len(kinds), dtype=np.float32)

    def to_classes(self, kinds: np.ndarray) -> np.ndarray:
        """uint8 numbers into `names`, with `NO_CLASS` where a cell is unknown."""
        return np.where(kinds == UNSEEN, NO_CLASS, kinds - FIRST_CLASS).astype(np.uint8)

    def for_users(self, kinds: np.ndarray) -> np.ndarray:
        """A whole map as public functions give it."""
        return self.to_classes(kinds)

    def is_known(self, truth: np.ndarray) -> np.ndarray:
        """bool, shaped as the true kinds: false for the cells whose class nobody knows."""
        return self.to_classes(truth) != NO_CLASS

    def find_passable(self, stood_on: np.ndarray) -> np.ndarray:
        """bool by kind: the classes that were said to be passable, or else the kinds that agents have `stood_on`."""
        said = self.kinds[np.isin(self.names, self.passable or ())]
        return np.isin(np.arange(len(CODES)), stood_on if self.passable is None else said)

    @property
    def key(self) -> dict[str, str]:
        """The names and colours that a picture lists."""
        return dict(zip(map(printable, self.names), self.colours, strict=True))

    @property
    def tossed(self) -> int:
        """How many equally likely classes a picture shows as the greatest doubt."""
        return min(len(self.names), MOST_TOSSED)

    def cell_pixels(self, size: Sequence[int], side: int, is_a_building: bool = False) -> int:
        """The side of a cell, in a panel of about `side` pixels."""
        return -(-side // max(size))

    def draws_a_plan(self, pixels: int) -> bool:
        """Whether cells of this side are drawn as a floor plan is."""
        return False

    def draw(self, kinds: np.ndarray, pixels: int, lit: np.ndarray | None = None) -> np.ndarray:
        """Kinds [x, y] -> uint8 [y * pixels, x * pixels, RGB], with the cells `lit` [x, y] highlighted."""
        colours = np.full((len(CODES), 3), UNKNOWN_COLOUR, np.uint8)
        colours[self.kinds] = list(map(_to_rgb, self.colours))
        brightness = 1 if lit is None else np.where(lit, 1, DIMMED)[..., None]
        return enlarge((colours[kinds] * brightness).astype(np.uint8), pixels)

    def draw_walk(self, kinds: np.ndarray, pixels: int, lit: np.ndarray | None, poses: np.ndarray) -> Image.Image:
        """As `draw`, with the trail through `poses` and the agent at its end. A free pose also shows its heading."""
        image = Image.fromarray(self.draw(kinds, pixels, lit))
        ImageDraw.Draw(image).line(to_pixels(poses, pixels), AGENT_COLOUR, width=1 + pixels // 16, joint="curve")
        return self.with_agent(image, pixels, poses[-1])

    def with_agent(self, image: Image.Image, pixels: int, pose: np.ndarray, route: Any = ()) -> Image.Image:
        """The picture of a map, with the agent on it and the places [n, 2] of its `route`."""
        draw = ImageDraw.Draw(image)
        if len(route):
            points = [tuple(point) for point in (route * pixels).tolist()]
            draw.line(points, ROUTE_COLOUR, width=max(2, pixels // 7), joint="curve")
            draw.circle(points[-1], max(2, pixels // 5), ROUTE_COLOUR)
        self.draw_agent(draw, pixels, pose)
        return image

    def draw_agent(self, draw: ImageDraw.ImageDraw, pixels: int, pose: np.ndarray) -> None:
        (centre,) = to_pixels(pose[None], pixels)
        if pose.dtype.kind == "f":
            nose = centre + 3 * AGENT_RADIUS * np.array([np.cos(pose[2]), np.sin(pose[2])])
            draw.line([centre, tuple(nose)], "white", width=3)
        draw.circle(centre, max(AGENT_RADIUS, pixels // 4), AGENT_COLOUR, "white")


def to_pixels(poses: np.ndarray, pixels: int) -> list[tuple[float, float]]:
    """Where poses [n, 3] lie in a picture. Those on whole cells are in their middles."""
    return [(x, y) for x, y in ((poses[:, :2] + 0.5 * (poses.dtype.kind != "f")) * pixels).tolist()]


def enlarge(colours: np.ndarray, pixels: int) -> np.ndarray:
    """[x, y, RGB] -> [y * pixels, x * pixels, RGB]."""
    return colours.swapaxes(0, 1).repeat(pixels, axis=0).repeat(pixels, axis=1)


def _to_rgb(colour: object) -> tuple[int, ...]:
    try:
        text = str(colour)
        if isinstance(colour, tuple | list | np.ndarray):
            numbers = np.asarray(colour)[:3]
            are_shares = numbers.dtype.kind == "f" and numbers.max() <= 1  # as matplotlib's are
            text = f"rgb{tuple(np.round(numbers * (255 if are_shares else 1)).astype(int).tolist())}"
        return tuple(bytes(ImageColor.getrgb(text.strip())[:3]))
    except (TypeError, ValueError) as error:
        raise EnvmapError(f"{colour!r} is not a colour. Give one such as '#7cb342', 'green' or (0, 99, 0).") from error
