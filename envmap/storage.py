"""Files are tensors and JSON, carry a format version, and are written whole or not at all."""

import errno
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import TypeAdapter, ValidationError

from envmap.errors import EnvmapError, first_line, require

T = TypeVar("T")
PathLike = str | os.PathLike[str]

CHECKSUM = "sha256"  # its key in the header of a tensor file
_FIRST_HEADER_KEYS = {"batched", "mapper", "step", "seconds", "curve", "exam"}
_OPEN_FILES = Path("/proc/self/fd")


class Contents(NamedTuple):
    """Of a file: any arrays, and its JSON without the format and the version."""

    arrays: dict[str, np.ndarray]
    header: dict[str, Any]


def _add_sizes_and_splits(shard: Contents) -> Contents:
    """In version 1 all grids of a shard had one size, and each one's split followed from its hash."""
    grids = np.atleast_1d(shard.arrays.get("grids", np.empty(0)))
    sizes = np.tile(np.array(grids.shape[1:3], np.int16), (len(grids), 1))
    return shard._replace(arrays=shard.arrays | {"sizes": sizes, "splits": np.zeros(len(grids), np.uint8)})


def _drop_padding(shard: Contents) -> Contents:
    """Up to version 2 each grid was padded to the largest. Now their cells follow one another."""
    grids, sizes = shard.arrays.get("grids", np.empty(0)), shard.arrays.get("sizes", np.empty(0))
    if grids.ndim != 4 or sizes.shape != (len(grids), 2) or sizes.dtype != np.int16 or not grids.size:
        return shard  # its reader says that it is damaged
    cells = [
        grid[:width, :height].reshape(-1, grid.shape[2]) for grid, (width, height) in zip(grids, sizes, strict=True)
    ]
    return shard._replace(arrays=shard.arrays | {"grids": np.concatenate(cells)})


# By format: the functions that take a file of version 1 to version 2, that to version 3, and so on.
# To change a format, append one here and add a fixture of the new version to the tests.

MIGRATIONS: dict[str, list[Callable[[Contents], Contents]]] = {
    "agent": [],
    "belief": [],
    "checkpoint": [],
    "classifier": [],
    "episodes": [],
    "fewshot": [],
    "mapper": [],
    "scores": [],
    "settler": [],
    "shard": [_add_sizes_and_splits, _drop_padding],
    "summary": [],
    "weights": [],
}


def check_writable(path: Path) -> None:
    """Fail now, and leave nothing behind, if the file `path` could not be written later."""
    try:
        require(not path.is_dir(), f"{path} is a folder. Give a file name.")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot_write(path, error) from error


def check_outputs(outputs: Sequence[Path], inputs: Iterable[PathLike] = (), strangers: Iterable[Path] = ()) -> None:
    """The rule for what a job writes: never one of its `inputs`, however it is spelt, and never one of `strangers`.

    Those are the side files, which the user did not name, unless the job knows that it wrote them itself.
    """
    places = [path.resolve() for path in outputs]
    require(len(set(places)) == len(places), "Two of this job's outputs are the same file. Give each its own name.")
    taken = [place for place in places if place.exists()]
    for source in map(Path, inputs if taken else ()):
        is_an_output = source.exists() and any(map(source.samefile, taken))
        require(not is_an_output, f"This would overwrite {source}, which it reads. Choose another name to write to.")
    for path in strangers:
        is_taken = path.resolve().exists()
        require(not is_taken, f"{path} is not this job's own, and would be replaced. Move it, or write elsewhere.")
    for path in outputs:
        check_writable(path)


class CannotWrite(EnvmapError):
    """A failed write, to which a run adds what it has kept."""

    @property
    def cause(self) -> str:
        """The message without its advice."""
        return str(self).rpartition(". ")[0]


def cannot_write(path: Path, error: OSError) -> CannotWrite:
    """The error to raise, with advice that suits the cause."""
    remedy = "Make room, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
    return CannotWrite(f"Cannot write {path}: {error.strerror or error}. {remedy} another place.")


def write_bytes(path: Path, content: bytes) -> None:
    """Atomically, making any missing folders."""
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Replace `path` atomically: a reader, or a crash, finds the old file or the new one."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _named_when_whole(partial) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def _named_when_whole(path: Path) -> Iterator[BinaryIO]:
    """Linux can keep a file nameless while it is written, so that a killed process leaves no piece behind."""
    try:
        nameless = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666) if _OPEN_FILES.is_dir() else None
    except (OSError, AttributeError):  # not on this system or file system
        nameless = None
    with path.open("wb") if nameless is None else os.fdopen(nameless, "wb") as file:
        yield file
        if nameless is not None:
            # The folder's descriptor is ignored for an absolute path, but makes Python follow the link.
            os.link(_OPEN_FILES / str(nameless), path, src_dir_fd=nameless)


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte order mark, and with any line ends."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EnvmapError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise EnvmapError(f"{path} is not UTF-8 text. Check the path, or save it as UTF-8.") from error


def read_json(path: Path) -> object:
    return decode_json(read_text(path), path)


def decode_json(text: str, source: object, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> object:
    """`source` names the text for the user."""
    try:
        return json.loads(text, object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise bad_json(source, error) from error


def bad_json(source: object, error: Exception) -> EnvmapError:
    """The error to raise. People edit JSON, so a fault before its end is more likely a typing mistake than damage."""
    if not (isinstance(error, json.JSONDecodeError) and error.doc[error.pos :].rstrip().endswith(("}", "]"))):
        return damaged(source, error)
    place = f"line {error.lineno}, column {error.colno}"
    return EnvmapError(f"{source} is not JSON at {place}. Look for a missing quote, or a comma too many or too few.")


def plain(record: Any) -> Any:
    """A dataclass as JSON's dicts, lists and scalars."""
    try:
        return TypeAdapter(type(record)).dump_python(record, mode="json", by_alias=True)
    except ValueError as error:
        raise EnvmapError(
            f"A file cannot hold this ({first_line(error)}). Give env_args as plain data, or pass the env itself."
        ) from error


def parse(shape: type[T], content: object, source: object) -> T:
    """JSON content as the dataclass `shape`, with every field checked."""
    try:
        return TypeAdapter(shape).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "top level"
        raise damaged(source, f"{field}: {first['msg']}") from error


def damaged(source: object, detail: object) -> EnvmapError:
    """The error to raise for a file that cannot be what it should."""
    cause = " ".join(str(detail).split()).rstrip(".")
    return EnvmapError(f"{source} is damaged or cut off ({cause}). Copy it or make it again.")


def write_json(path: Path, content: object) -> None:
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())


def write_record(path: Path, file_format: str, record: object) -> None:
    """A dataclass as JSON, stamped with its format and version."""
    write_json(path, _stamp(file_format) | plain(record))


def read_record(path: Path, file_format: str, shape: type[T]) -> T:
    """What this release or an earlier one wrote with `write_record`, as the dataclass `shape`."""
    header, version = _open_header(read_text(path), file_format, path)
    return parse(shape, _migrate(Contents({}, header), file_format, version).header, path)


def write_tensors(path: Path, file_format: str, arrays: Mapping[str, np.ndarray], **header: object) -> None:
    """A safetensors file. `header` must fit in JSON, and is stamped with the format, its version and a checksum."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    stamped = _stamp(file_format) | header | {CHECKSUM: _checksum(contiguous, header)}
    write_bytes(path, safetensors.numpy.save(contiguous, {"envmap": json.dumps(stamped)}))


def open_tensors(path: Path, file_format: str) -> tuple[Any, dict[str, Any], int]:
    """A memory-mapped tensor file, its header and its version. Nothing is migrated: that is left to the reader."""
    require(path.is_file(), f"Cannot read {path}: there is no such file. Check the path.")
    try:
        file = safetensors.safe_open(path, framework="numpy")
    except (safetensors.SafetensorError, OSError) as error:
        raise damaged(path, error) from error
    return file, *_open_header((file.metadata() or {}).get("envmap", "{}"), file_format, path)


def read_tensors(path: Path, file_format: str) -> Contents:
    """The whole file, migrated to the newest version. Files from envmap 0.1 have no checksum."""
    file, header, version = open_tensors(path, file_format)
    try:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # a dtype that numpy lacks
        raise damaged(path, error) from error
    predates_checksums = header.keys() <= _FIRST_HEADER_KEYS
    if not predates_checksums and header.pop(CHECKSUM, None) != _checksum(arrays, header):
        raise damaged(path, "its checksum differs")
    return _migrate(Contents(arrays, header), file_format, version)


def newest_version(file_format: str) -> int:
    """The one that this release writes."""
    return 1 + len(MIGRATIONS[file_format])


def _migrate(contents: Contents, file_format: str, version: int) -> Contents:
    for migration in MIGRATIONS[file_format][version - 1 :]:
        contents = migration(contents)
    return contents


def _checksum(arrays: Mapping[str, np.ndarray], header: Mapping[str, object]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(ascii((name, array.dtype.name, array.shape)).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _stamp(file_format: str) -> dict[str, object]:
    return {"format": f"envmap.{file_format}", "version": newest_version(file_format)}


def _open_header(text: str, file_format: str, path: Path) -> tuple[dict[str, Any], int]:
    header = decode_json(text, path)
    if not isinstance(header, dict) or header.pop("format", None) != f"envmap.{file_format}":
        raise EnvmapError(f"{path} is not an envmap {file_format} file. Check the path.")
    version = header.pop("version", None)
    if not isinstance(version, int) or version < 1:
        raise damaged(path, "no format version")
    newest = newest_version(file_format)
    require(version <= newest, f"{path} has format version {version}, but envmap reads up to {newest}. Upgrade envmap.")
    return header, version
