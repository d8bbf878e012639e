"""ILSVRC, Quick Draw and MSCOCO, which are too large to decode beforehand."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.errors import first_line, require
from envmap.images.data.folders import pictures_in, subfolders, tidy
from envmap.images.data.pictures import Box, Classes, LazyPictures, Picture
from envmap.progress import progress, say

DRAWING_SIDE = 28
BOX_GROWTH = 1.2
COCO_LABELS = "instances_train2017.json"


def ilsvrc(root: Path) -> Classes:
    """A folder for each WordNet id. Meta-Dataset's lists of duplicates must lie beside those."""
    lines = (line for path in root.glob("*_duplicates.txt") for line in storage.read_text(path).splitlines())
    duplicates = {Path(line.partition("#")[0].strip()).name for line in lines} - {""}
    require(
        duplicates,
        f"{root} has no *_duplicates.txt, so ILSVRC would hold test pictures of other sources. "
        "Copy the three lists there from dataset_conversion in Meta-Dataset's repository.",
    )
    say(f"Leaving out the {len(duplicates)} ILSVRC pictures that are listed as duplicates.")
    folders = subfolders(root)
    classes = {}
    with progress("listing ILSVRC", len(folders)) as report:
        for number, folder in enumerate(folders, start=1):
            names = [str(path.relative_to(folder)) for path in pictures_in(folder) if path.name not in duplicates]
            classes[tidy(folder.name)] = LazyPictures(partial(_file, folder), np.array(names))
            report(number, "")
    return classes


def _file(folder: Path, name: str) -> Picture:
    return Picture(folder / name)


def quickdraw(root: Path) -> Classes:
    """`CLASS.npy`, with the prefix that a browser's download has, or without."""
    return {
        tidy(path.stem.removeprefix("full_numpy_bitmap_")): LazyPictures(
            partial(Picture, path, None), range(len(drawings_in(path)))
        )
        for path in sorted(root.glob("[!.]*.npy"))
    }


def drawings_in(path: Path) -> np.ndarray:
    """[n, 784], memory-mapped."""
    try:
        drawings = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # numpy's header parser raises many kinds
        raise storage.damaged(tidy(str(path)), first_line(error)) from error
    require(
        drawings.shape[1:] == (DRAWING_SIDE**2,) and drawings.dtype in (np.uint8, np.bool_),
        f"{tidy(str(path))} is not rows of {DRAWING_SIDE**2} bytes. Use Quick Draw's numpy_bitmap files.",
    )
    return drawings


@dataclass(frozen=True, slots=True)
class _Image:
    id: int
    width: int
    height: int


@dataclass(frozen=True, slots=True)
class _Annotation:
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]


@dataclass(frozen=True)
class _Category:
    id: int
    name: str


@dataclass(frozen=True)
class _Instances:
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def mscoco(root: Path) -> Classes:
    """A crop for each annotation."""
    path = next(filter(Path.is_file, [root / COCO_LABELS]), root / "annotations" / COCO_LABELS)
    coco = storage.parse(_Instances, storage.decode_json(storage.read_text(path), path, _without_outline), path)
    images = {image.id: image for image in coco.images}
    names = {category.id: tidy(category.name) for category in coco.categories}
    crops = defaultdict(list)
    for label in coco.annotations:
        if label.image_id not in images or label.category_id not in names or not math.isfinite(sum(label.bbox)):
            raise storage.damaged(path, f"an annotation of image {label.image_id} has no image, class or box")
        image = images[label.image_id]
        if box := grown_box(label.bbox, image.width, image.height):
            crops[names[label.category_id]].append((image.id, *box))
    if empty := len(coco.annotations) - sum(map(len, crops.values())):
        say(f"Leaving out {empty} MSCOCO boxes that hold no pixel, as Meta-Dataset does.")
    return {
        name: LazyPictures(partial(_crop, root / "train2017"), np.array(boxes)) for name, boxes in sorted(crops.items())
    }


def _without_outline(record: dict[str, Any]) -> dict[str, Any]:
    """The outlines would take gigabytes as Python lists."""
    record.pop("segmentation", None)
    return record


def grown_box(bbox: tuple[float, float, float, float], width: int, height: int) -> Box | None:
    """Meta-Dataset's pixels for COCO's (x, y, w, h), or None if there are none."""

    def span(start: float, length: float, limit: int) -> tuple[int, int]:
        first = start + (1 - BOX_GROWTH) * length / 2
        return max(round(first - 0.5), 0), min(round(first + BOX_GROWTH * length - 0.5) + 1, limit)

    left, right = span(bbox[0], bbox[2], width)
    top, bottom = span(bbox[1], bbox[3], height)
    return (left, top, right, bottom) if left < right and top < bottom else None


def _crop(folder: Path, key: np.ndarray) -> Picture:
    image, left, top, right, bottom = key.tolist()
    return Picture(folder / f"{image:012d}.jpg", (left, top, right, bottom))
