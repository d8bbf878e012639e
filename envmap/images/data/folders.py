"""Finding the pictures in a folder as people really keep it."""

import os
import unicodedata
from pathlib import Path

from envmap.errors import EnvmapError, require
from envmap.progress import say

SUFFIXES = {".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
UNREADABLE_SUFFIXES = {".arw", ".avif", ".cr2", ".dng", ".heic", ".heif", ".nef", ".psd", ".svg"}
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
        elif path.suffix.lower() in SUFFIXES:
            found.append(path)
        elif path.suffix.lower() in UNREADABLE_SUFFIXES:
            say(f"Leaving out {tidy(str(path))}: save it as JPEG, PNG or WebP to use it.")
    return found


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The pictures in each subfolder, by its tidied name."""
    classes: dict[str, list[Path]] = {}
    for each in subfolders(folder):
        classes.setdefault(tidy(each.name), []).extend(pictures_in(each))
    require(classes, f"{folder} has no folders in it. Give it one folder of pictures for each class.")
    return classes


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
    return sorted(kept, key=lambda entry: (_key(entry.name).casefold() or tidy(entry.name).casefold(), entry.name))
