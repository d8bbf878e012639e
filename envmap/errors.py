"""The one exception that bad input raises, and the one for a run that was asked to stop."""

from collections.abc import Iterable
from difflib import get_close_matches


class EnvmapError(ValueError):
    """Bad input. The message is one line that names the cause and the next step."""


class Interrupted(KeyboardInterrupt):
    """Work stopped on request, and can be resumed."""


def require(condition: object, message: str) -> None:
    """Raise `EnvmapError(message)` unless `condition` is true."""
    if not condition:
        raise EnvmapError(message)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
