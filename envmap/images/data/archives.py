"""Unpacking zip and tar files without trusting them."""

import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from filelock import FileLock

from envmap import storage
from envmap.errors import require
from envmap.images.data.cache import cache_folder, digest
from envmap.images.data.folders import pictures_in, subfolders, tidy
from envmap.progress import progress

Member = tuple[str, int, Callable[[], IO[bytes] | None]]  # a file's name, its size, and how to read it
_BROKEN = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError)


def unpack(archive: Path, folder: Path, last: str = "") -> None:
    """Add the archive's plain files to `folder`. Nothing appears before all is read, and nothing is replaced.

    The top-level entry `last` appears last, so that it can stand for the whole.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", folder) as name, _members(archive) as members:
            _extract(archive, members, Path(name))
            for entry in sorted(Path(name).iterdir(), key=lambda entry: entry.name == last):
                if not (folder / entry.name).exists():
                    entry.rename(folder / entry.name)
    except _BROKEN as error:
        raise storage.damaged(archive, str(error).partition("\n")[0]) from error
    except OSError as error:
        raise storage.cannot_write(folder, error) if error.errno else storage.damaged(archive, error) from error


def unpacked(archive: Path) -> Path:
    """The archive's content in the cache; or, if that is one folder of folders, that folder."""
    stat = archive.stat()
    folder = cache_folder() / f"unpacked-{digest(str(archive.resolve()), stat.st_size, stat.st_mtime_ns)}"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / ".whole").exists():
            unpack(archive, folder)
            (folder / ".whole").touch()
    inner = subfolders(folder)
    return inner[0] if len(inner) == 1 and subfolders(inner[0]) and pictures_in(inner[0]) else folder


@contextmanager
def _members(archive: Path) -> Iterator[list[Member]]:
    """Links and devices are left out."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            yield [(m.filename, m.file_size, partial(zipped.open, m)) for m in zipped.infolist() if not m.is_dir()]
    else:
        with tarfile.open(archive) as tar:
            members: list[Member] = [(m.name, m.size, partial(tar.extractfile, m)) for m in tar if m.isfile()]
            _check_end(tar)
            yield members


def _check_end(tar: tarfile.TarFile) -> None:
    """`tarfile` takes a cut between two members for the end, and stops short of a compressed file's checksum."""
    file: Any = tar.fileobj
    file.seek(tar.offset)
    if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it has no end mark")
    file.seek(0, os.SEEK_END)


def _extract(archive: Path, members: list[Member], folder: Path) -> None:
    for name, _, _ in members:
        paths = PurePosixPath(name), PureWindowsPath(name)
        require(
            not any(path.anchor or ".." in path.parts for path in paths),
            f"{archive} would write {tidy(name)} outside its folder, so it was not unpacked. Get another copy.",
        )
    size = sum(size for _, size, _ in members)
    require(
        size < shutil.disk_usage(folder).free,
        f"{archive} unpacks to {size / 1e9:.1f} GB, more than is free in {folder.parent}. Make room.",
    )
    with progress(f"unpacking {archive.name}", len(members)) as report:
        for number, (name, _, read) in enumerate(members, start=1):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            source = read()
            assert source is not None
            with source, (folder / name).open("wb") as target:
                shutil.copyfileobj(source, target)
            report(number, "")
