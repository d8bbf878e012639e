"""A contact sheet of labelled pictures."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from envmap import storage
from envmap.images.data.decoding import Decoding
from envmap.images.data.folders import tidy
from envmap.images.data.pictures import Picture

SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
MOST_SHOWN = 120
COLUMNS = 8
SIDE = 160  # pixels
PITCH = (176, 228)  # of the pictures, across and down
LONGEST_LINE = 24
_STYLE: Any = {"font.size": 8, "text.parse_math": False, "svg.fonttype": "none"}


class Labelled(NamedTuple):
    """A picture, with what a classifier says of it."""

    path: Path
    label: str
    probability: float
    unknown: float


def write_contact_sheet(path: Path, pictures: Sequence[Labelled]) -> None:
    """Least sure first, by the chance that the label is right."""
    shown = sorted(pictures, key=lambda each: each.probability * (1 - each.unknown))[:MOST_SHOWN]
    width, height = PITCH[0] * min(max(len(shown), 3), COLUMNS), PITCH[1] * -(-len(shown) // COLUMNS)
    with rc_context(_STYLE):
        figure = Figure((width / 100, height / 100 + 0.4), dpi=100)
        axes = figure.add_axes(
            (0, 0, 1, 1), xlim=(-8, width - 8), ylim=(height, -40), frame_on=False, autoscale_on=False
        )
        axes.text(0, -14, f"{len(shown)} of {len(pictures)} pictures, least sure first", size=11)
        for number, each in enumerate(shown):
            x, y = number % COLUMNS * PITCH[0], number // COLUMNS * PITCH[1]
            axes.imshow(Decoding(SIDE)(Picture(each.path)), extent=(x, x + SIDE, y + SIDE, y), aspect="auto")
            verdict = f"{_cut(each.label, LONGEST_LINE - 5)} {each.probability:.0%}\nnone of these {each.unknown:.0%}"
            axes.text(x, y + SIDE + 5, verdict, va="top", color="firebrick" if each.unknown > 0.5 else "black")
            axes.text(x, y + SIDE + 36, _cut(tidy(each.path.name), LONGEST_LINE), va="top", color="grey")
        content = BytesIO()
        figure.savefig(content, format=path.suffix[1:].lower())
    storage.write_bytes(path, content.getvalue())


def _cut(name: str, length: int) -> str:
    return name if len(name) <= length else name[: length - 1] + "…"
