"""Run folders: who may write to one, and when it counts as finished.

A run writes its plan first, as `TYPE.plan.json`, and renames it to `TYPE.json` last of all. A forced run grows
in a folder inside the finished one, and so on the same disk, and replaces that only when it is whole.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from torch import nn

from envmap import storage
from envmap.errors import EnvmapError, require
from envmap.training.checkpoints import BOARD, CHECKPOINT, REPLACEMENT, Position, checkpoint_interval
from envmap.training.ranks import ALONE, Ranks
from envmap.training.weights import WEIGHTS

T = TypeVar("T")

LOCK = ".lock"
SUMMARY = "summary.json"
SCORES = "scores.safetensors"
MAPPER_COPY = "own-mapper"  # in an agent's folder, a copy of the mapper that it was trained with
SETTLER = "settler"  # in a mapper's folder, the run of the network that draws its whole maps

# A settler checks its own plan, and so may be added to a finished run. A reading's shape follows from its sensor.
_NOT_COMPARED = ("settler_steps", "reading")

# What --force may delete for each type of run. Anything else in the folder is the user's.
_OUTPUTS = {
    "agent": (WEIGHTS, CHECKPOINT, SUMMARY, BOARD, MAPPER_COPY),
    "mapper": (WEIGHTS, CHECKPOINT, SUMMARY, SCORES, BOARD, SETTLER),
    "settler": (WEIGHTS, CHECKPOINT, SUMMARY, BOARD),
    "fewshot": (WEIGHTS, CHECKPOINT, SUMMARY, SCORES, BOARD),
    "episodes": ("shard-*.safetensors",),
}
_WHERE_IT_GOES = {
    "agent": "an agent. Give that as --agent, or to `agent eval`",
    "mapper": "a mapper. Give that as the MODEL, or as --mapper",
    "fewshot": "a model for pictures. Give that to `envmap fewshot`",
    "episodes": "episodes. Give those as --data",
}


@dataclass(frozen=True)
class Summary:
    """What a finished run leaves beside its weights."""

    steps: int
    seconds: float
    parameters: int
    curve: list[dict[str, float]]
    metrics: dict[str, Any]  # of the last weights, on validation tasks

    @classmethod
    def from_run(cls, network: nn.Module, position: Position, metrics: dict[str, Any]) -> "Summary":
        """It counts only the weights that train."""
        parameters = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
        return cls(position.step, round(position.seconds, 1), parameters, position.curve, metrics)


def manifest_path(folder: Path, run_type: str, finished: bool = True) -> Path:
    """Where a run's manifest lies once it has `finished`, or until then."""
    return folder / (f"{run_type}.json" if finished else f"{run_type}.plan.json")


def is_finished(folder: Path, run_type: str) -> bool:
    return manifest_path(folder, run_type).is_file()


def work_folder(folder: Path, run_type: str) -> Path:
    """Where the latest run of `folder` lies: there, unless it is to replace another."""
    return folder / REPLACEMENT if _has_run(folder / REPLACEMENT, run_type) else folder


def _has_run(folder: Path, run_type: str) -> bool:
    return any(manifest_path(folder, run_type, finished).is_file() for finished in (True, False))


def finished_manifest(folder: Path, run_type: str) -> Path:
    """The path of a run's manifest. Fails, saying why, unless the folder holds a finished run of this type."""
    if is_finished(folder, run_type):
        return manifest_path(folder, run_type)
    if _has_run(work_folder(folder, run_type), run_type):
        raise EnvmapError(f"The run in {folder} has not finished. Run its command again with --resume.")
    for other, advice in _WHERE_IT_GOES.items():
        require(not is_finished(folder, other), f"{folder} is no {run_type} folder, since it holds {advice}.")
    raise EnvmapError(f"{folder} has no {run_type}.json, so it is not an envmap {run_type} folder. Check the path.")


def check_output(folder: Path, run_type: str, resume: bool, force: bool) -> None:
    """Fail unless a run of this type may start or go on in `folder`. Writes nothing."""
    check_flags(resume, force)
    checkpoint_interval()  # a bad value is refused before anything is written
    storage.check_writable(manifest_path(folder, run_type))
    if is_finished(folder, run_type):
        require(resume or force, f"{folder} holds a finished run. Choose another --out, or replace it with --force.")
    elif not _has_run(work_folder(folder, run_type), run_type):
        taken = next((path for pattern in _OUTPUTS[run_type] for path in folder.glob(pattern)), None)
        require(taken is None, f"{taken} belongs to something else and would be overwritten. Choose another --out.")
    elif not (resume or force):
        with locked(folder):  # if it is still running, that is the thing to say
            raise EnvmapError(f"{folder} holds an unfinished run. Add --resume to go on, or --force to start again.")


def check_flags(resume: bool, force: bool) -> None:
    """Fail if both are given."""
    require(not (resume and force), "--resume and --force contradict each other. Give one of them.")


def stored_plan(folder: Path, run_type: str, shape: type[T]) -> T | None:
    """The plan of the latest run in `folder`, finished or not, if there is one."""
    paths = (manifest_path(work_folder(folder, run_type), run_type, finished) for finished in (True, False))
    return next((storage.read_record(path, run_type, shape) for path in paths if path.is_file()), None)


def check_plan(folder: Path, run_type: str, plan: Any) -> None:
    """Fail if `folder` holds a run with another plan, or one made before the user's code was edited."""
    stored = storage.plain(stored_plan(folder, run_type, type(plan)) or plan)
    wanted = storage.plain(plan)
    code_then = stored.pop("code", {})
    code_now = wanted.pop("code", {})
    for name, was, now in _differences(stored, wanted):
        if name in _NOT_COMPARED:
            continue
        raise EnvmapError(f"The run in {folder} has {name} {was}, not {now}. Repeat its settings, or use --force.")
    for name, digest in code_then.items():
        require(
            code_now.get(name, digest) == digest,
            f"The {name} has changed since the run in {folder} began. "
            "Run it again with --force, or choose another --out.",
        )


@contextmanager
def claim(
    folder: Path, run_type: str, plan: Any, resume: bool, force: bool, ranks: Ranks = ALONE
) -> Iterator[Path | None]:
    """Hold `folder` for the run that the dataclass `plan` describes. Yields where to write, or None if it has finished.

    The run is marked finished when the block ends without an exception.
    """

    def begin() -> Path | None:
        check_output(folder, run_type, resume, force)  # again, now that nobody else can change it
        _install_replacement(folder, run_type)
        if force:
            shutil.rmtree(folder / REPLACEMENT, ignore_errors=True)
        if force and not is_finished(folder, run_type):
            _clear(folder, run_type)
        work = folder / REPLACEMENT if force and is_finished(folder, run_type) else work_folder(folder, run_type)
        check_plan(work, run_type, plan)
        if is_finished(work, run_type):
            return None
        storage.write_record(manifest_path(work, run_type, finished=False), run_type, plan)
        return work

    content = storage.plain(plan)
    require(
        all(other == content for other in ranks.gather(content)),
        "The ranks have different settings. Give each the same flags, and the same data under the same path.",
    )
    with locked(folder, ranks):
        work = ranks.from_writer(begin)
        yield work
        if ranks.writes:
            if work:
                manifest_path(work, run_type, finished=False).replace(manifest_path(work, run_type))
            ((work or folder) / CHECKPOINT).unlink(missing_ok=True)
            _install_replacement(folder, run_type)


@contextmanager
def writing_whole(folder: Path, run_type: str, force: bool) -> Iterator[Path]:
    """For a run that cannot resume: yields where to write it, manifest last. If the block fails, nothing is left."""
    made = [each for each in (folder.absolute(), *folder.absolute().parents) if not each.exists()]
    check_output(folder, run_type, resume=False, force=force)
    try:
        with locked(folder):
            _install_replacement(folder, run_type)
            shutil.rmtree(folder / REPLACEMENT, ignore_errors=True)
            try:
                yield folder / REPLACEMENT
            except BaseException:
                shutil.rmtree(folder / REPLACEMENT, ignore_errors=True)
                if made:
                    (folder / LOCK).unlink(missing_ok=True)
                raise
            _install_replacement(folder, run_type)
    finally:
        for each in made:
            with suppress(OSError):  # it holds the run
                each.rmdir()


def _install_replacement(folder: Path, run_type: str) -> None:
    """Move a finished replacement into `folder`. After a crash half-way, another call does the rest."""
    whole = manifest_path(folder / REPLACEMENT, run_type)
    if not whole.is_file():
        return
    if _has_run(folder, run_type):
        _clear(folder, run_type)
    for path in sorted(whole.parent.iterdir(), key=lambda each: each == whole):
        path.replace(folder / path.name)
    whole.parent.rmdir()


@contextmanager
def locked(folder: Path, ranks: Ranks = ALONE) -> Iterator[None]:
    """The writing rank holds the lock. It takes it once all ranks have had their look at the folder."""
    lock = FileLock(folder / LOCK)

    def acquire() -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout as error:
            raise EnvmapError(f"Another command is writing to {folder}. Wait, or choose another --out.") from error
        except OSError as error:
            raise storage.cannot_write(folder, error) from error

    ranks.gather(None)
    try:
        ranks.from_writer(acquire)
        yield
    finally:
        lock.release()


def _clear(folder: Path, run_type: str) -> None:
    # Marked unfinished first, so that a crash half-way leaves a run that --force can still clear.
    planned = manifest_path(folder, run_type, finished=False)
    if is_finished(folder, run_type):
        manifest_path(folder, run_type).replace(planned)
    for path in [path for pattern in _OUTPUTS[run_type] for path in folder.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    planned.unlink(missing_ok=True)


def _differences(stored: Any, wanted: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for key in stored | wanted:
            yield from _differences(stored.get(key), wanted.get(key), key)
    elif stored != wanted:
        yield name, stored, wanted
