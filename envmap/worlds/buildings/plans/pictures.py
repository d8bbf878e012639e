"""Plans as pictures: dark is wall, light is floor, and the greys between are unknown."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from envmap import storage
from envmap.config import MOST_PLAN_PIXELS
from envmap.core.pixels import as_bytes, open_picture
from envmap.errors import require
from envmap.grid.world.cells import CODES, EMPTY, GOAL, IS_DOOR, IS_GOAL, SAFE, UNSEEN, WALL

PICTURE_SUFFIXES = (".png", ".pgm", ".pbm", ".ppm", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff")
OCCUPIED_THRESHOLD = 0.65
FREE_THRESHOLD = 0.196  # just under the darkness of ROS's grey for unknown
VIVID = 100  # by which one channel must lead the others for a colour to count
UNKNOWN_GREY = 205

_DARKNESS = 1 - np.arange(256) / 255
_KIND_OF_GREY = np.select([_DARKNESS >= OCCUPIED_THRESHOLD, _DARKNESS <= FREE_THRESHOLD], [WALL, EMPTY], UNSEEN)
_GREY_OF_KIND = np.select([np.arange(len(CODES)) == UNSEEN, SAFE | IS_DOOR | IS_GOAL], [UNKNOWN_GREY, 254], 0)


def load_picture(path: Path) -> Image.Image:
    """A plan's picture, with 8 bits a channel."""
    with warnings.catch_warnings(action="ignore"), open_picture(path, MOST_PLAN_PIXELS) as picture:
        picture.load()
        return Image.fromarray(as_bytes(np.asarray(picture), str(path))) if picture.mode[0] in "IF" else picture


def read_picture(path: Path) -> tuple[np.ndarray, tuple[int, int] | None]:
    """Kinds [x, y], and the start if one is marked. Green is a goal, red the start, and what is transparent floor."""
    picture = ImageOps.exif_transpose(load_picture(path))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    greys = np.asarray(picture.convert("L"))
    require(greys.max() != 1, f"{path} has pixels of 0 and 1, which are both black. Make its floor 255 and walls 0.")
    kinds = _KIND_OF_GREY.astype(np.uint8)[greys].T
    if picture.mode in ("1", "L"):
        return kinds, None
    red, green, blue = np.asarray(picture.convert("RGB")).T.astype(np.int16)
    kinds[green - np.maximum(red, blue) >= VIVID] = GOAL
    marked = red - np.maximum(green, blue) >= VIVID
    kinds[marked] = EMPTY
    places = np.argwhere(marked)
    return kinds, tuple(places[len(places) // 2].tolist()) if len(places) else None


def write_picture(path: Path, kinds: np.ndarray) -> None:
    """Write a plan in ROS's three greys."""
    write_greys(path, _GREY_OF_KIND.astype(np.uint8)[kinds])


def write_greys(path: Path, greys: np.ndarray) -> None:
    """uint8 [x, y], in the format that the file's name says."""
    with storage.replacing(path) as file:
        Image.fromarray(np.ascontiguousarray(greys.T)).save(file, Image.registered_extensions()[path.suffix.lower()])
