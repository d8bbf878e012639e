"""`--show`: which steps of a walk a film or a figure has."""

import re
from collections.abc import Sequence

import numpy as np

from envmap.errors import EnvmapError, require

StepsLike = str | int | Sequence[int | str] | None
"""Numbers, or text such as "0,5,10-20,last", where "0-last:10" is every tenth step."""

_RANGE = re.compile(r"(\d{1,9}|last)(?:-(\d{1,9}|last)(?::([1-9]\d{0,8}))?)?")


def shown_steps(given: StepsLike, last: int) -> list[int]:
    """In order, for a walk of `last` steps. A step beyond its end stands for the last one."""
    text = str(given) if isinstance(given, str | int) else ",".join(map(str, given or ()))
    parts = re.sub(r"\s*([-:])\s*", r"\1", text.lower()).replace(",", " ").split()
    steps: set[int] = set()
    for part in parts:
        if not (match := _RANGE.fullmatch(part)):
            raise EnvmapError(f"Cannot show step '{part}'. Give steps such as 0,5,10-20,last, or 0-last:10.")
        ends = [last if end == "last" else int(end) for end in (match[1], match[2] or match[1])]
        require("last" in part or ends[0] <= ends[1], f"The steps {part} run backward. Put the earlier one first.")
        steps.update(range(min(*ends, last), min(ends[1], last) + 1, int(match[3] or 1)))
    require(steps, "--show is empty. Give steps such as 0,5,last.")
    return sorted(steps)


def spread_steps(count: int, last: int) -> list[int]:
    """At most `count`, closer together early on, where a map changes fastest."""
    return np.unique((last * np.linspace(0, 1, count) ** 1.5).round()).astype(int).tolist()
