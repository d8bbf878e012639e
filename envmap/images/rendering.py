"""Pictures of results: one episode as a learner answered it, and a contact sheet of labelled pictures."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from torch import Tensor

from envmap import storage
from envmap.core.gaussians import from_natural
from envmap.core.placement import Parts
from envmap.core.tasks import Task
from envmap.images.config import CROP
from envmap.images.data.cache import AnyRows
from envmap.images.data.decoding import Decoding
from envmap.images.data.folders import tidy
from envmap.images.data.pictures import Picture
from envmap.images.model.network import ImageNetwork
from envmap.images.tasks.samplers import ImageEpisode
from envmap.learners.poem import Poem
from envmap.reports.layout import FAINT, HEAT, PAPER, add_label, page, row, stack, text

WAYS_SHOWN = 6
SHOTS_SHOWN = 4
QUERIES_SHOWN = 4
SIDE = 126
RIGHT = (90, 210, 120)
WRONG = (255, 70, 200)
CONTACT_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
MOST_SHOWN = 120
COLUMNS = 8
THUMBNAIL_SIDE = 160  # pixels
PITCH = (176, 228)  # of the pictures, across and down
LONGEST_LINE = 24
NO_CLASS = "none of these"
_STYLE: Any = {"font.size": 8, "text.parse_math": False, "svg.fonttype": "none"}


@torch.no_grad()
def episode_picture(
    network: ImageNetwork, episode: ImageEpisode, task: Task, pixels: AnyRows, heading: str
) -> Image.Image:
    """A row for each of the first ways: its support, its precisions, and some of its queries."""
    learner = network.learner
    ways = len(episode.names)
    posterior = learner.infer(task.support)
    probabilities = learner.predict(posterior, task.queries).softmax(dim=1).cpu().numpy()
    precisions = _precisions(network, posterior) if isinstance(learner, Poem) else None
    crops = torch.cat([task.support.views.patches, task.queries.patches]) if episode.corners is not None else None

    def view(number: int) -> Image.Image:
        return _square(pixels[episode.images[[number]]][0] if crops is None else _bytes(crops[number]))

    def verdict(number: int) -> Image.Image:
        answer = probabilities[number - episode.support]
        right = answer.argmax() == episode.labels[number]
        framed = ImageOps.expand(ImageOps.crop(view(number), 3), 3, RIGHT if right else WRONG)
        place = "" if episode.corners is None else "at x {1}, y {0}".format(*episode.corners[number])
        return add_label(framed, f"{'right' if right else 'wrong'}: {answer.argmax() + 1}, {answer.max():.0%}", place)

    rows = []
    for way in range(min(ways, WAYS_SHOWN)):
        members = np.flatnonzero(episode.labels == way)
        support = members[members < episode.support]
        queries = members[members >= episode.support]
        if crops is None:
            shown = [view(number) for number in support[:SHOTS_SHOWN]]
            shown += [Image.new("RGB", (SIDE, SIDE), PAPER)] * (SHOTS_SHOWN - len(shown))
            panels = [add_label(row(shown, 2), f"{way + 1}: {episode.names[way][-40:]}", f"shots: {len(support)}")]
        else:
            whole = pixels[episode.images[members[:1]]][0]
            canvas = _canvas(whole.shape[0], episode, crops, support)
            panels = [add_label(_square(whole), f"image {way + 1}", "never shown"), add_label(canvas, "support")]
        if precisions is not None:
            panels.append(
                add_label(_square(precisions[way]), "precision", "by place" if network.canvas else "by feature")
            )
        rows.append(row([*panels, *map(verdict, queries[:QUERIES_SHOWN])]))
    right = (probabilities.argmax(axis=1) == episode.labels[episode.support :]).mean()
    legend = f"{len(rows)} of {ways} ways; {right:.0%} of all queries right. Framed: queries, with the way chosen."
    return page(heading, stack([*rows, text(legend, 13, FAINT)], gap=4))


def _canvas(side: int, episode: ImageEpisode, crops: Tensor, views: np.ndarray) -> Image.Image:
    assert episode.corners is not None
    canvas = np.full((side, side, 3), 45, np.uint8)
    for view in views:
        top, left = episode.corners[view]
        canvas[top : top + CROP, left : left + CROP] = _bytes(crops[view])
    return _square(canvas)


def _precisions(network: ImageNetwork, state: Parts) -> np.ndarray:
    """[ways, side, side, 3]: the log-precision above the prior's, brighter where higher, on one scale."""
    if canvas := network.canvas:
        levels = from_natural(state.local, 1).precision.log().mean(dim=2).unflatten(1, (canvas.side, canvas.side))
        inside = slice(canvas.margin, canvas.side - canvas.margin)
        levels = levels[:, inside, inside]
    else:
        levels = from_natural(state.global_, 1).precision.log()
        side = int(np.ceil(levels.shape[1] ** 0.5))
        levels = torch.nn.functional.pad(levels, (0, side**2 - levels.shape[1])).unflatten(1, (side, side))
    return HEAT[(levels / levels.max().clamp(min=1e-6) * (len(HEAT) - 1)).round().long().cpu().numpy()]


def _bytes(crop: Tensor) -> np.ndarray:
    return (255 * crop).round().byte().permute(1, 2, 0).cpu().numpy()


def _square(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.NEAREST)


class Labelled(NamedTuple):
    """A picture, with what a classifier says of it."""

    path: Path
    label: str
    probability: float
    unknown: float

    @property
    def answer(self) -> str | None:
        """The label, or None if the picture is more likely of no class than of that one."""
        return None if self.unknown > self.probability * (1 - self.unknown) else self.label

    @property
    def confidence(self) -> float:
        """The chance that `answer` is right."""
        return max(self.unknown, self.probability * (1 - self.unknown))


def write_contact_sheet(path: Path, pictures: Sequence[Labelled]) -> None:
    """Least sure first."""
    shown = sorted(pictures, key=lambda each: each.confidence)[:MOST_SHOWN]
    width, height = PITCH[0] * min(max(len(shown), 3), COLUMNS), PITCH[1] * -(-len(shown) // COLUMNS)
    with rc_context(_STYLE):
        figure = Figure((width / 100, height / 100 + 0.4), dpi=100)
        axes = figure.add_axes(
            (0, 0, 1, 1), xlim=(-8, width - 8), ylim=(height, -40), frame_on=False, autoscale_on=False
        )
        axes.text(0, -14, f"{len(shown)} of {len(pictures)} pictures, least sure first", size=11)
        for number, each in enumerate(shown):
            x, y = number % COLUMNS * PITCH[0], number // COLUMNS * PITCH[1]
            axes.imshow(
                Decoding(THUMBNAIL_SIDE)(Picture(each.path)),
                extent=(x, x + THUMBNAIL_SIDE, y + THUMBNAIL_SIDE, y),
                aspect="auto",
            )
            verdict = f"{_cut(each.answer or NO_CLASS, LONGEST_LINE - 5)} {each.confidence:.0%}"
            verdict += "" if each.answer else f"\nnearest: {_cut(each.label, LONGEST_LINE - 9)}"
            axes.text(x, y + THUMBNAIL_SIDE + 5, verdict, va="top", color="black" if each.answer else "firebrick")
            axes.text(x, y + THUMBNAIL_SIDE + 36, _cut(tidy(each.path.name), LONGEST_LINE), va="top", color="grey")
        content = BytesIO()
        figure.savefig(content, format=path.suffix[1:].lower())
    storage.write_bytes(path, content.getvalue())


def _cut(name: str, length: int) -> str:
    return name if len(name) <= length else name[: length - 1] + "…"
