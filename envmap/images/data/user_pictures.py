"""Pictures as a Python user holds them: paths, folders, PIL images, arrays and tensors, alone or in lists."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from envmap.core.pixels import as_bytes
from envmap.errors import EnvmapError, require
from envmap.images.data.decoding import Decoding
from envmap.images.data.folders import pictures_in
from envmap.images.data.pictures import Picture

CHANNELS = (1, 3, 4)
SMALLEST_SIDE = 5  # so that a side is never taken for channels

Given = Path | Image.Image | np.ndarray


def each_picture(pictures: object) -> Iterator[Given]:
    """One at a time, in order."""
    if isinstance(pictures, str | os.PathLike):
        path = Path(pictures)
        yield from pictures_in(path) if path.is_dir() else [path]
    elif isinstance(pictures, torch.Tensor):
        yield from each_picture((pictures.float() if pictures.is_floating_point() else pictures).numpy(force=True))
    elif isinstance(pictures, np.ndarray) and pictures.dtype.kind in "biuf":
        yield from pictures if pictures.ndim == 4 else [pictures]
    elif isinstance(pictures, Image.Image):
        yield pictures
    elif isinstance(pictures, Iterable) and not isinstance(pictures, bytes | Mapping):
        for each in pictures:
            yield from each_picture(each)
    else:
        raise EnvmapError(f"A picture is a path, a PIL image or an array, not {type(pictures).__name__}.")


def decode_picture(decoding: Decoding, number: int, picture: Given) -> np.ndarray:
    """uint8 [side, side, 3]. A picture without a file is known to the user by its `number`."""
    if isinstance(picture, Path):
        return decoding(Picture(picture))
    name = f"Picture {number}"
    try:
        image = _image(picture, name) if isinstance(picture, np.ndarray) else ImageOps.exif_transpose(picture)
        require(min(image.size) > 0, f"{name} has no pixels. Leave it out.")
        return decoding.from_image(image, name)
    except EnvmapError:
        raise
    except Exception as error:  # Pillow reads a file only when its pixels are needed
        raise EnvmapError(f"{name} is not a whole, readable picture. Replace it or leave it out.") from error


def _image(array: np.ndarray, name: str) -> Image.Image:
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] not in CHANNELS:
        pixels = pixels.transpose(1, 2, 0)
    require(
        pixels.ndim == 3 and pixels.shape[2] in CHANNELS and min(pixels.shape[:2]) >= SMALLEST_SIDE,
        f"{name} has shape {array.shape}. Give [height, width], with 1, 3 or 4 channels before or after, or a list.",
    )
    pixels = (
        pixels
        if pixels.dtype == np.uint8
        else as_bytes(pixels.astype(np.float32) if pixels.dtype == bool else pixels, name)
    )
    return Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
