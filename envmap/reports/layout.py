"""Putting panels and words together into a picture."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import imageio.v3 as iio
import numpy as np
from matplotlib import colormaps
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from envmap import storage

PAPER = (18, 18, 22)
INK = (240, 240, 240)
FAINT = (165, 165, 175)
GAP = 14  # pixels between panels
CORNER = 220  # pixels at the top right of a page
LINE = 24  # pixels per line of text
HEAT = (colormaps["inferno"](np.linspace(0, 0.9, 32))[:, :3] * 255).astype(np.uint8)


class Panel(NamedTuple):
    """A picture with its words."""

    picture: Image.Image
    title: str
    figure: str = ""  # what it shows now, such as a count
    legend: str = ""  # how to read it

    def drawn(self) -> Image.Image:
        return add_label(self.picture, self.title, "; ".join(filter(None, (self.figure, self.legend))))


@cache
def _font(size: int, is_ascii: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own has little beyond ASCII."""
    return ImageFont.load_default(size) if is_ascii else ImageFont.truetype(findfont("DejaVu Sans"), size - 1)


def text(words: str, size: int = 16, colour: tuple[int, int, int] = INK) -> Image.Image:
    """One line, as wide as its words."""
    image = Image.new("RGB", (int(_font(size, words.isascii()).getlength(words)) + 1, LINE), PAPER)
    ImageDraw.Draw(image).text((0, 2), words, colour, _font(size, words.isascii()))
    return image


def add_label(panel: Image.Image, title: str, caption: str = "") -> Image.Image:
    """Its width follows the panel and the title only, so that changing captions move nothing."""
    top = stack([text(title), panel], gap=0)
    return stack([top, text(caption, 13, FAINT).crop((0, 0, min(top.width, text(caption, 13).width), LINE))], gap=2)


def row(images: Sequence[Image.Image], gap: int = GAP) -> Image.Image:
    """Left to right, aligned at the top."""
    return _join(images, 0, gap)


def stack(images: Sequence[Image.Image], gap: int = GAP) -> Image.Image:
    """Top to bottom, aligned at the left."""
    return _join(images, 1, gap)


def page(heading: str, body: Image.Image, corner: str = "") -> Image.Image:
    """`body` under a heading, inside a margin, with `corner` at the top right."""
    title = text(heading, 15, FAINT)
    note = text(corner)
    width = max(body.width, title.width + (CORNER if corner else 0))
    image = Image.new("RGB", (width + 2 * GAP, body.height + LINE + 2 * GAP), PAPER)
    image.paste(title, (GAP, GAP // 2 + 2))
    image.paste(note, (GAP + width - note.width, GAP // 2 + 2))
    image.paste(body, (GAP, LINE + GAP + 4))
    return image


def with_footer(picture: Image.Image, words: str) -> Image.Image:
    """With a line of small text beneath."""
    return stack([picture, row([text(""), text(words, 13)], GAP - 1)], gap=0)


def _join(images: Sequence[Image.Image], axis: int, gap: int) -> Image.Image:
    along = sum(image.size[axis] + gap for image in images) - gap
    across = max(image.size[1 - axis] for image in images)
    joined = Image.new("RGB", (across, along) if axis else (along, across), PAPER)
    offset = 0
    for image in images:
        joined.paste(image, (0, offset) if axis else (offset, 0))
        offset += image.size[axis] + gap
    return joined


def png_bytes(image: Image.Image) -> bytes:
    signature = PngInfo()
    signature.add_text("Software", "envmap")
    return iio.imwrite("<bytes>", np.asarray(image), extension=".png", pnginfo=signature)


def is_drawn(path: Path) -> bool:
    """Whether envmap drew this PNG."""
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Software") == "envmap"
    return False


def write_png(path: Path, image: Image.Image) -> None:
    storage.write_bytes(path, png_bytes(image))
