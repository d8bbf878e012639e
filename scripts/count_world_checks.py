"""Lists the places that ask which sort of world they have, outside the adapters and the readers of files.

    python3 scripts/run.py python scripts/count_world_checks.py

A place is a condition, an assertion or a `require` that reads one of `MARKS`, or a call of `require_minigrid`.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "envmap"
MARKS = re.compile(
    r"\.(own|described|is_recorded|scan_cell|cell_metres)\b|building_cell|in_a_building|SHIPPED_WORLDS"
    r"|isinstance\(.*(Adapter|Source|Batch|Legend|RecordedSensor)\b|\blegend\b(?![.,)])"
)
FILE_READERS = ("grid/data/shards.py", "grid/model/manifest.py", "grid/mapping/knowledge.py", "grid/world/spec.py")


def conditions(tree: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(tree):
        if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert):
            yield node.test
        elif isinstance(node, ast.BoolOp):
            yield node
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("require", "bool"):
            yield node.args[0]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("require_minigrid"):
            yield node


def find_places() -> dict[str, str]:
    """Each one's code, by its file and line."""
    places = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE).as_posix()
        if not name.startswith(("worlds/", "images/", "reports/")) and name not in FILE_READERS:
            for node in conditions(ast.parse(path.read_text(encoding="utf-8"))):
                code = ast.unparse(node)
                if MARKS.search(code) or "require_minigrid" in code:
                    places[f"{name}:{node.lineno}"] = code
    return places


if __name__ == "__main__":
    found = find_places()
    print(*(f"{place}  {code}" for place, code in found.items()), f"{len(found)} places", sep="\n")
