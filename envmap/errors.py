"""The one exception that bad input raises, and the one for a run that was asked to stop."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

_OUT_OF_MEMORY = ("can't allocate memory", "not enough memory", "out of memory")


class EnvmapError(ValueError):
    """Bad input. The message is one line that names the cause and the next step."""


class Interrupted(KeyboardInterrupt):
    """Work stopped on request, and can be resumed."""


class MissingExtra(EnvmapError, ModuleNotFoundError):
    """A feature's optional package is not installed."""


def require_extra(extra: str, *modules: str) -> None:
    """Fail unless the `modules` that envmap's `extra` brings are installed."""
    if not all(map(find_spec, modules)):
        raise MissingExtra(f"This needs envmap's {extra} extra. In envmap's folder, run: pip install '.[{extra}]'")


def require(condition: object, message: str) -> None:
    """Raise `EnvmapError(message)` unless `condition` is true."""
    if not condition:
        raise EnvmapError(message)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def check_names(given: Iterable[str], known: Collection[str], owner: str) -> None:
    """Fail if `owner`, which starts the message, has no argument of one of the `given` names."""
    for name in given:
        takes = ", ".join(known) or "none"
        require(name in known, f"{owner} has no argument '{name}'.{did_you_mean(name, known)} It takes {takes}.")


def first_line(error: BaseException) -> str:
    """Of its message, or its type's name if it has none."""
    return str(error).strip().partition("\n")[0].rstrip(".: ") or type(error).__name__


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Inside, an error's message starts with `subject`."""
    try:
        yield
    except EnvmapError as error:
        raise EnvmapError(f"{subject}: {error}") from error


@contextmanager
def refusing_system_errors() -> Iterator[None]:
    """Inside, a path or an allocation that the system refuses raises `EnvmapError`."""
    try:
        yield
    except OSError as error:
        about = f"Cannot use {error.filename}" if error.filename else "The system refused"
        raise EnvmapError(f"{about}: {error.strerror or first_line(error)}. Check the path and the disk.") from error
    except (MemoryError, RuntimeError) as error:
        # torch has a type of its own only for a GPU's memory.
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in _OUT_OF_MEMORY):
            raise
        raise EnvmapError("This needs more memory than there is. Ask for less at a time.") from error
