"""Meta-Dataset's ten sources in their official layouts, and a folder per class."""

import shlex
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from scipy.io import loadmat

from envmap import storage
from envmap.errors import EnvmapError, require
from envmap.images.config import SourceName
from envmap.images.data.folders import Listing, class_folders, split_folders, subfolders, tidy
from envmap.images.data.large_sources import ilsvrc, mscoco, quickdraw
from envmap.images.data.pictures import Classes, Picture

ILSVRC_SPEC = "ilsvrc_2012_dataset_spec.json"
OMNIGLOT_PARTS = ("images_background", "images_evaluation")


@dataclass(frozen=True)
class Source:
    """How a source lies on disk."""

    read: Callable[[Path], Classes]
    homes: tuple[str, ...] = ()  # its own folder, from the one above; the first is where torchvision keeps it
    marker: str = "."  # something in that folder
    split_file: str | None = None
    numbered: bool = False  # whether split files name a class by a number, a dot and words that we lack
    streamed: bool = False  # whether pictures are decoded as episodes draw them, and not all beforehand
    trains: bool = True  # whether Meta-Dataset gives it training classes

    @property
    def fetched_by_hand(self) -> bool:
        """Whether `download` brings its split file alone."""
        return self.streamed or not self.trains


def find_root(name: SourceName, data: Path) -> Path:
    """The source's own folder, which is `data` or lies in it."""
    require(data.is_dir(), f"There is no folder {data}. Check --data.")
    source = SOURCES[name]
    for folder in (*(data / home for home in source.homes), data):
        if not source.homes or _is_marked(folder, source):
            return folder
    raise EnvmapError(
        f"{data} holds no {name}: expected {source.homes[-1]}/{source.marker}. "
        f"Unpack it there, {'then' if source.fetched_by_hand else 'or'} run: "
        f"envmap fewshot download --source {name} --data {shlex.quote(str(data))}"
        + " --splits-only" * source.fetched_by_hand
        + (" --mirror URL (its official address is reported dead)" if name == "fungi" else "")
    )


def is_present(name: SourceName, data: Path) -> bool:
    """Whether `data` holds a folder of that source."""
    return any(_is_marked(data / home, SOURCES[name]) for home in SOURCES[name].homes)


def _is_marked(folder: Path, source: Source) -> bool:
    return any(folder.glob(source.marker))


def _folders(root: Path) -> Classes:
    return {name: list(map(Picture, paths)) for name, paths in class_folders(root).items()}


def _own_folders(root: Path) -> Classes:
    """In a folder that is split already, classes are named `SPLIT/CLASS`."""
    if not split_folders(root):
        return _folders(root)
    return {
        f"{tidy(part.name)}/{name}": pictures for part in subfolders(root) for name, pictures in _folders(part).items()
    }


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


def _traffic_signs(root: Path) -> Classes:
    """Each sign comes as 30 video frames in a row. Episodes draw from a whole class, and never in the files' order."""
    return {name[-2:]: pictures for name, pictures in _folders(root / "Final_Training/Images").items()}


SOURCES: dict[SourceName, Source] = {
    "aircraft": Source(_aircraft, ("fgvc-aircraft-2013b",), "data/images_box.txt", "aircraft_splits.json"),
    "birds": Source(_image_folders, ("CUB_200_2011",), "images/[0-9][0-9][0-9].*", "cu_birds_splits.json"),
    "flowers": Source(_flowers, ("flowers-102",), "imagelabels.mat", "vgg_flower_splits.json", numbered=True),
    "fungi": Source(_fungi, ("fungi",), "train.json", "fungi_splits.json", numbered=True),
    "omniglot": Source(_omniglot, ("omniglot-py", "omniglot"), OMNIGLOT_PARTS[0]),
    "textures": Source(_image_folders, ("dtd/dtd", "dtd"), "images", "dtd_splits.json"),
    "ilsvrc": Source(ilsvrc, ("ILSVRC2012_img_train",), "n[0-9]*/", ILSVRC_SPEC, streamed=True),
    "quickdraw": Source(quickdraw, ("quickdraw",), "*.npy", "quickdraw_splits.json", streamed=True),
    "traffic-signs": Source(
        _traffic_signs, ("GTSRB", "gtsrb/GTSRB"), "Final_Training", "traffic_sign_splits.json", True, trains=False
    ),
    "mscoco": Source(mscoco, ("mscoco",), "train2017", "mscoco_splits.json", streamed=True, trains=False),
    "folder": Source(_own_folders),
}
