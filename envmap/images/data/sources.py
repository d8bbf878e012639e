"""Meta-Dataset's six sources in their official layouts, and a folder per class."""

import shlex
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scipy.io import loadmat

from envmap import storage
from envmap.errors import EnvmapError, require
from envmap.images.config import SourceName
from envmap.images.data.folders import Listing, class_folders, split_folders, subfolders, tidy

Box = tuple[int, int, int, int]  # left, top, right, bottom
OMNIGLOT_PARTS = ("images_background", "images_evaluation")


class Picture(NamedTuple):
    """A file, and the part of it to keep."""

    path: Path
    box: Box | None = None


Classes = dict[str, list[Picture]]


@dataclass(frozen=True)
class Source:
    """How a source lies on disk."""

    read: Callable[[Path], Classes]
    homes: tuple[str, ...] = ()  # its own folder, from the one above; the first is where torchvision keeps it
    marker: str = "."  # something in that folder
    split_file: str | None = None
    numbered: bool = False  # whether split files name a class by a number, a dot and words that we lack


def root_of(name: SourceName, data: Path) -> Path:
    """The source's own folder, which is `data` or lies in it."""
    require(data.is_dir(), f"There is no folder {data}. Check --data.")
    source = SOURCES[name]
    for folder in (*(data / home for home in source.homes), data):
        if any(folder.glob(source.marker)) if source.homes else True:
            return folder
    raise EnvmapError(
        f"{data} holds no {name}: expected {source.homes[-1]}/{source.marker}. "
        f"Unpack it there, or run: envmap fewshot download --source {name} --data {shlex.quote(str(data))}"
        + (" --mirror URL (its official address is reported dead)" if name == "fungi" else "")
    )


def _folders(root: Path) -> Classes:
    return {name: list(map(Picture, paths)) for name, paths in class_folders(root).items()}


def _own_folders(root: Path) -> Classes:
    """In a folder that is split already, classes are named `SPLIT/CLASS`."""
    if not split_folders(root):
        return _folders(root)
    return {f"{tidy(part.name)}/{name}": own for part in subfolders(root) for name, own in _folders(part).items()}


def _aircraft(root: Path) -> Classes:
    """Meta-Dataset crops to the box, which also removes the copyright strip."""
    folder = root / "data"
    classes = defaultdict(list)
    listing = Listing(folder / "images")
    boxes = _table(folder / "images_box.txt")
    variants = _table(folder / "images_variant_trainval.txt") | _table(folder / "images_variant_test.txt")
    if unlisted := boxes.keys() - variants.keys():
        raise storage.damaged(f"A list of variants in {folder}", f"none has image {tidy(min(unlisted))}")
    for number, variant in sorted(variants.items()):
        try:
            left, top, right, bottom = map(int, boxes[number].split())
        except (KeyError, ValueError) as error:
            raise storage.damaged(folder / "images_box.txt", f"no box for image {tidy(number)}") from error
        classes[tidy(variant)].append(Picture(listing[f"{number}.jpg"], (left, top, right, bottom)))
    return dict(sorted(classes.items()))


def _table(path: Path) -> dict[str, str]:
    """Each line's first word, and the rest, which may hold spaces."""
    rows = [line.strip().split(maxsplit=1) for line in storage.read_text(path).splitlines() if line.strip()]
    if short := next((row for row in rows if len(row) < 2), None):
        raise storage.damaged(path, f"nothing follows {tidy(short[0])}")
    return {key: rest for key, rest in rows}  # noqa: C416


def _flowers(root: Path) -> Classes:
    path = root / "imagelabels.mat"
    listing = Listing(root / "jpg")
    classes = defaultdict(list)
    try:
        labels = [int(label) for label in loadmat(path, variable_names=["labels"])["labels"].ravel()]
    except Exception as error:  # scipy's reader raises many kinds
        raise storage.damaged(path, error) from error
    for number, label in enumerate(labels, start=1):
        classes[f"{label:03d}"].append(Picture(listing[f"image_{number:05d}.jpg"]))
    return dict(sorted(classes.items()))


@dataclass(frozen=True)
class _CocoImage:
    id: int
    file_name: str


@dataclass(frozen=True)
class _CocoLabel:
    image_id: int
    category_id: int


@dataclass(frozen=True)
class _Coco:
    images: list[_CocoImage]
    annotations: list[_CocoLabel]


def _fungi(root: Path) -> Classes:
    listing = Listing(root / "images")
    classes = defaultdict(list)
    for path in (root / "train.json", root / "val.json"):
        coco = storage.parse(_Coco, storage.read_json(path), path)
        names = {image.id: image.file_name.removeprefix("images/") for image in coco.images}
        for label in coco.annotations:
            if label.image_id not in names:
                raise storage.damaged(path, f"no image {label.image_id}")
            classes[f"{label.category_id:04d}"].append(Picture(listing[names[label.image_id]]))
    return dict(sorted(classes.items()))


def _omniglot(root: Path) -> Classes:
    """Classes are named `PART/ALPHABET/CHARACTER`."""
    return {
        f"{part}/{tidy(alphabet.name)}/{character}": pictures
        for part in OMNIGLOT_PARTS
        for alphabet in subfolders(root / part)
        for character, pictures in _folders(alphabet).items()
    }


def _image_folders(root: Path) -> Classes:
    return _folders(root / "images")


SOURCES: dict[SourceName, Source] = {
    "aircraft": Source(_aircraft, ("fgvc-aircraft-2013b",), "data/images_box.txt", "aircraft_splits.json"),
    "birds": Source(_image_folders, ("CUB_200_2011",), "images/[0-9][0-9][0-9].*", "cu_birds_splits.json"),
    "flowers": Source(_flowers, ("flowers-102",), "imagelabels.mat", "vgg_flower_splits.json", numbered=True),
    "fungi": Source(_fungi, ("fungi",), "train.json", "fungi_splits.json", numbered=True),
    "omniglot": Source(_omniglot, ("omniglot-py", "omniglot"), OMNIGLOT_PARTS[0]),
    "textures": Source(_image_folders, ("dtd/dtd", "dtd"), "images", "dtd_splits.json"),
    "folder": Source(_own_folders),
}
