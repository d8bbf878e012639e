"""Plans as text: a typed maze, or MovingAI's `.map`."""

import re
import textwrap
from pathlib import Path

import numpy as np

from envmap import storage
from envmap.config import MOST_PLAN_PIXELS
from envmap.errors import EnvmapError, require
from envmap.grid.world.cells import EMPTY, GOAL, IS_DOOR, IS_GOAL, IS_LAVA, LAVA, SAFE, UNSEEN, WALL
from envmap.grid.world.sight import Pose

STARTS = {">": 0, "V": 1, "<": 2, "^": 3, "S": 0, "A": 0}  # with the direction
_MAZE_LETTERS = {WALL: "#XW*1+-|█", EMPTY: ". _0" + "".join(STARTS), GOAL: "GE", LAVA: "L~", UNSEEN: "?"}
_MOVINGAI_LETTERS = {WALL: "@OTW", EMPTY: ".GS"}
_MOVINGAI_HEADER = re.compile(r"(?im)^\s*type\s+octile\s*\n((?:\s*(?:height|width)\s+\d{1,9}\s*\n){2})\s*map *$")
_WORD = re.compile(r"[^\W\d_]{2,}")
_SEPARATED = re.compile(r"\S(?:(?:[,;\t] ?| )\S)+")
_TITLE = re.compile(r"(?i:\blevel\b)|\b[A-Z][aeiou][a-z]{2}")
_NUMBER = r"[01](?:\.0*)?(?:E\+?0+)?"  # as numpy and spreadsheets write 0 and 1
_NUMBERS = re.compile(rf"{_NUMBER}(?:[,;\s]+{_NUMBER})+")

Rows = dict[int, str]
"""By line number."""


def read_text_plan(path: Path) -> tuple[np.ndarray, Pose | None]:
    """Kinds [x, y], and the start if one is marked."""
    require(path.stat().st_size <= MOST_PLAN_PIXELS, f"{path} has over {MOST_PLAN_PIXELS:,} bytes, which is the limit.")
    text = storage.read_text(path)
    if header := _MOVINGAI_HEADER.search(text[:1000]):
        return _read_movingai(path, text, header), None
    require(
        path.suffix.lower() != ".map",
        f"{path} lacks MovingAI's four lines: type octile, height H, width W and map. Name a plain maze .txt.",
    )
    rows = _maze_rows(text)
    holds_floats = any(re.search(r"\.\d+E[+-]\d\d", row) for row in rows.values())
    require(not holds_floats, f"{path} holds numbers other than 0 and 1. Save walls as 1 and floor as 0.")
    letters = _letters(path, rows)
    starts = np.argwhere(np.isin(letters, list(STARTS))).tolist()
    kinds = _kinds(path, rows, letters, _MAZE_LETTERS)
    require(len(starts) < 2, f"{path} marks {len(starts)} starts. Keep one, or none for a random start.")
    return kinds, next(((x, y, STARTS[letters[x, y]]) for x, y in starts), None)


def _maze_rows(text: str) -> Rows:
    """The maze's rows, without blank lines, words above and below, indentation, and separators between all cells."""
    lines = {number: line.rstrip() for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
    drawn = [number for number, line in lines.items() if not _has_words(line)]
    if not drawn:
        return {}
    alphabet = set("".join(lines[number] for number in drawn)) - {" "}
    width = len(lines[drawn[0]])
    # A line that is as wide as the maze, and mostly of its letters, is a row with a mistake in it.
    as_wide = {number: line for number, line in lines.items() if len(line) == width}
    drawn += [number for number, line in as_wide.items() if sum(letter in alphabet for letter in line) > width / 2]
    numbers = [number for number in lines if min(drawn) <= number <= max(drawn)]
    rows = textwrap.dedent("\n".join(lines[number] for number in numbers)).upper().split("\n")
    if all(_NUMBERS.fullmatch(row) for row in rows):
        rows = ["".join(number[0] for number in re.findall(_NUMBER, row)) for row in rows]
    elif all(_SEPARATED.fullmatch(row) for row in rows):
        rows = [re.sub(r"[,;\s]", "", row) for row in rows]
    return dict(zip(numbers, rows, strict=False))


def _has_words(line: str) -> bool:
    """Letters that are no kind of cell, or that are but spell a word, as in `Lava` and `LEVEL 1`."""
    known = set("".join(_MAZE_LETTERS.values()))
    return bool(_TITLE.search(line)) or any(set(word) - known for word in _WORD.findall(line.upper()))


def _read_movingai(path: Path, text: str, header: re.Match[str]) -> np.ndarray:
    first = text.count("\n", 0, header.end()) + 1
    lines = enumerate(text[header.end() :].upper().split("\n"), start=first)
    rows = {number: line.strip() for number, line in lines if line.strip()}
    kinds = _kinds(path, rows, _letters(path, rows), _MOVINGAI_LETTERS)
    stated = {name: int(value) for name, value in re.findall(r"(\w+)\s+(\d+)", header[1].lower())}
    width, height = kinds.shape
    require(
        stated == {"width": width, "height": height},
        f"{path} has {height} rows of {width}, which is not what its header says. Correct one of them.",
    )
    return kinds


def _letters(path: Path, rows: Rows) -> np.ndarray:
    """[x, y]."""
    require(rows, f"{path} holds no maze. Draw one with # for walls and . for floor.")
    (first, width), *others = ((number, len(row)) for number, row in rows.items())
    for number, length in others:
        require(
            length == width,
            f"{path} is ragged: line {number} has {length} cells, but line {first} has {width}. Make them alike.",
        )
    return np.array(list(rows.values())).view("U1").reshape(len(rows), width).T


def _kinds(path: Path, rows: Rows, letters: np.ndarray, meanings: dict[int, str]) -> np.ndarray:
    masks = [np.isin(letters, list(symbols)) for symbols in meanings.values()]
    for y, x in np.argwhere(~np.any(masks, axis=0).T)[:1]:
        raise EnvmapError(
            f"Line {list(rows)[y]} of {path} has {str(letters[x, y])!r}, which is no kind of cell. "
            f"Use {meanings[WALL][0]} for walls and . for floor."
        )
    return np.select(masks, list(meanings)).astype(np.uint8)


def write_text_plan(path: Path, kinds: np.ndarray, start: Pose | None) -> None:
    """As MovingAI's if the name ends in .map, in which unknown cells are blocked."""
    is_floor = (SAFE | IS_DOOR)[kinds]
    if path.suffix.lower() == ".map":
        header = ["type octile", f"height {kinds.shape[1]}", f"width {kinds.shape[0]}", "map"]
        letters = np.where(is_floor | IS_GOAL[kinds], ".", "@")
    else:
        header = []
        letters = np.select([is_floor, IS_GOAL[kinds], IS_LAVA[kinds], kinds == UNSEEN], list(".GL?"), "#")
        if start:
            letters[start[:2]] = ">v<^"[start[2]]
    storage.write_bytes(path, "\n".join([*header, *map("".join, letters.T), ""]).encode())
