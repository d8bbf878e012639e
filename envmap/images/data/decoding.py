"""From a picture file of any common kind to a square of RGB bytes."""

import warnings
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from envmap.core.pixels import as_bytes, open_picture
from envmap.errors import require
from envmap.images.data.folders import FORMATS, tidy
from envmap.images.data.large_sources import DRAWING_SIDE, drawings_in
from envmap.images.data.pictures import Picture

MOST_PIXELS = 80_000_000

# We refuse such pictures ourselves, with a plainer message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")


@dataclass(frozen=True)
class Decoding:
    """Call it on a picture. Its fields are part of the cache's key."""

    side: int
    corners_aligned: bool = False  # Meta-Dataset's own resize, which does not smooth first
    inverted: bool = False

    def __call__(self, picture: Picture) -> np.ndarray:
        """uint8 [side, side, 3]."""
        name = tidy(str(picture.path))
        if picture.row is not None:
            drawing = drawings_in(picture.path)[picture.row].reshape(DRAWING_SIDE, DRAWING_SIDE)
            return self.from_image(Image.fromarray(np.array(drawing)), name)
        with open_picture(picture.path, MOST_PIXELS, FORMATS) as file:
            return self.from_image(_crop(file, picture) if picture.box else ImageOps.exif_transpose(file), name)

    def from_image(self, image: Image.Image, name: str) -> np.ndarray:
        """As for a file. `name` is for the user."""
        pixels = np.asarray(self._resize(_rgb(image, name)))
        return 255 - pixels if self.inverted else pixels

    def _resize(self, image: Image.Image) -> Image.Image:
        size = (self.side, self.side)
        if not self.corners_aligned:
            return image.resize(size, Image.Resampling.BILINEAR)
        x, y = ((length - 1) / (self.side - 1) for length in image.size)
        return image.transform(
            size, Image.Transform.AFFINE, (x, 0, (1 - x) / 2, 0, y, (1 - y) / 2), Image.Resampling.BILINEAR
        )


def _crop(image: Image.Image, picture: Picture) -> Image.Image:
    assert picture.box
    left, top, right, bottom = picture.box
    require(
        0 <= left < right <= 2 * image.width and 0 <= top < bottom <= 2 * image.height,
        f"The box {picture.box} does not fit {tidy(str(picture.path))}. Use the images at their official size.",
    )
    return image.crop(picture.box)


def _rgb(image: Image.Image, name: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # deeper than bytes, which Pillow would clip and not scale
        image = Image.fromarray(as_bytes(np.asarray(image), name))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
