"""Finding the pictures in a folder as people really keep it."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path

from PIL import Image

from envmap.config import Split
from envmap.errors import EnvmapError, require
from envmap.progress import say

SUFFIXES = {".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")  # whatever the extension says
UNREADABLE_SUFFIXES = {".arw", ".avif", ".cr2", ".dng", ".heic", ".heif", ".nef", ".psd", ".svg"}
SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "test": "test",
    "testing": "test",
}
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def tidy(name: str) -> str:
    """One spelling of each accent, and a visible escape for what cannot be printed."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in unicodedata.normalize("NFC", name))


def subfolders(folder: Path) -> list[Path]:
    """In order of name, without hidden ones and other programs' litter."""
    return [Path(entry.path) for entry in _entries(folder) if entry.is_dir()]


def pictures_in(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """At any depth, in an order that does not depend on their formats."""
    real = folder.resolve()
    if real in above:  # a link back up
        return []
    found: list[Path] = []
    for entry in _entries(folder):
        path = Path(entry.path)
        if entry.is_dir():
            found += pictures_in(path, (*above, real))
        elif path.suffix.lower() in UNREADABLE_SUFFIXES:
            say(f"Leaving out {tidy(str(path))}: save it as JPEG, PNG or WebP to use it.")
        elif _is_picture(path):
            found.append(path)
    return found


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The pictures in each subfolder, by its tidied name."""
    classes: dict[str, list[Path]] = {}
    for each in subfolders(folder):
        classes.setdefault(tidy(each.name), []).extend(pictures_in(each))
    require(classes, f"{folder} has no folders in it. Give it one folder of pictures for each class.")
    for entry in _entries(folder):
        if not entry.is_dir() and _is_picture(Path(entry.path)):
            say(f"Leaving out {tidy(entry.path)}, which is in no class's folder.")
    return classes


def split_folders(folder: Path) -> dict[str, Split]:
    """Each subfolder's split, if the folder holds `train/CLASS`, `test/CLASS` and the like; else nothing."""
    inner = subfolders(folder)
    named = {
        tidy(each.name): SPLIT_NAMES[key]
        for each in inner
        if (key := each.name.lower()) in SPLIT_NAMES and subfolders(each)
    }
    if "train" not in named.values():
        return {}
    others = [each.name for each in inner if tidy(each.name) not in named]
    require(
        not others or len(named) == 1,
        f"In {folder}, {' and '.join(named)} look like splits, but {tidy(', '.join(others))} does not. Move it out.",
    )
    return {} if others else named


def _is_picture(path: Path) -> bool:
    """By its extension, or failing that by its content."""
    if path.suffix.lower() in SUFFIXES:
        return True
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        if path.is_file():  # opening a pipe would wait for ever
            Image.open(path, formats=FORMATS).close()
            return True
    return False


class Listing:
    """The pictures under a folder, by their names less the extension, for annotation files to refer to."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths = {_key(path.relative_to(folder).as_posix()): path for path in pictures_in(folder)}

    def __getitem__(self, name: str) -> Path:
        if _key(name) not in self.paths:
            raise EnvmapError(f"{self.folder / tidy(name)} is listed but missing. Download or unpack the set again.")
        return self.paths[_key(name)]


def _key(name: str) -> str:
    return tidy(name.rpartition(".")[0])


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            kept = [entry for entry in entries if not (entry.name.startswith(".") or entry.name in _LITTER)]
    except OSError as error:
        raise EnvmapError(f"Cannot read the folder {folder}: {error.strerror}. Check the path.") from error
    for link in (entry for entry in kept if entry.is_symlink()):
        require(os.path.exists(link.path), f"{tidy(link.path)} is a link that leads nowhere. Mend it or remove it.")  # noqa: PTH110
    return sorted(kept, key=lambda entry: (_key(entry.name).casefold() or tidy(entry.name).casefold(), entry.name))
