"""Opening pictures, and pixels of any depth as bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from envmap.errors import EnvmapError, require
from envmap.progress import say

USUAL_WHITES = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1)
OVERSHOOT = 0.25  # by which resampling or jitter may take floats past black or white
DARKEST_BYTES = 16  # floats that pass 1 but stay under this are more likely standardised than nearly black


@contextmanager
def open_picture(path: Path, most_pixels: int, formats: tuple[str, ...] | None = None) -> Iterator[Image.Image]:
    """A picture file, whose size is checked before it is decoded. Inside, a decoder's failure is an `EnvmapError`."""
    too_large = f"{path} has over {most_pixels // 10**6} million pixels, which is the limit. Shrink it or crop it."
    try:
        with Image.open(path, formats=formats) as picture:
            require(picture.width * picture.height <= most_pixels, too_large)
            yield picture
    except EnvmapError:
        raise
    except FileNotFoundError as error:
        raise EnvmapError(f"There is no picture {path}. Check the path.") from error
    except Image.DecompressionBombError as error:
        raise EnvmapError(too_large) from error
    except Exception as error:  # Pillow's decoders raise many kinds
        raise EnvmapError(f"{path} is not a whole, readable picture. Replace it or remove it.") from error


def as_bytes(pixels: np.ndarray, name: str) -> np.ndarray:
    """Deep pixels seldom span their type's range, so white is the first usual value that none exceeds."""
    is_float = pixels.dtype.kind == "f"
    slack = OVERSHOOT * is_float
    highest = pixels.max().item()
    white = next((white for white in USUAL_WHITES if highest <= white * (1 + slack)), highest)
    require(
        np.isfinite(pixels).all() and pixels.min() >= -slack * white,
        f"{name} has negative or missing pixel values, so its range is unknown. Save it with 8 bits.",
    )
    require(
        not (is_float and 1 + slack < highest < DARKEST_BYTES),
        f"{name} has floats up to {highest:g}, so its range is unknown. Scale it to 0 to 1, or save it with 8 bits.",
    )
    if highest and white != (1 if is_float else USUAL_WHITES[-1]):
        say(f"{name} has {pixels.dtype.name} pixels up to {highest:g}, so its range is taken to be 0 to {white:g}.")
    levels = white if is_float or white == 1 else white + 1
    return (pixels * (256 / levels)).clip(0, 255).astype(np.uint8)


def find_distinct(views: Tensor) -> tuple[Tensor, Tensor]:
    """The different views, and which of them each view is."""
    if views.dim() == 3:
        return views.unique(dim=0, return_inverse=True)
    rows: dict[bytes, int] = {}  # `unique` would take longer over pictures than the network does
    firsts = torch.tensor([rows.setdefault(view.numpy().tobytes(), number) for number, view in enumerate(views)])
    distinct, which = firsts.unique(return_inverse=True)
    return views[distinct], which
