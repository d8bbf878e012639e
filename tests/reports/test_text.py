"""The user's names stay text, in tables and pictures."""

import io

import numpy as np
from markdown_it import MarkdownIt
from PIL import Image, ImageSequence
from rich.cells import cell_len

from envmap.reports.films import gif_pieces
from envmap.reports.plots import Plot, Series, write_plots
from envmap.reports.tables import markdown_table, text_table

NAMES = [
    "__init__.png",
    "<b>",
    "[bold]",
    "猫と犬",
    "a|b",
    "*x* `y` ~~z~~",
    "&amp;",
    "back\\slash",
    "snake_case",
    "$x^$",
]


def test_a_terminals_table_has_the_names_as_they_are_in_even_columns():
    lines = text_table(["name", "n"], [[name, 1] for name in NAMES]).splitlines()
    assert [line[2 : line.rindex(" | ")].rstrip() for line in lines[2:]] == NAMES
    assert len(set(map(cell_len, lines))) == 1


def test_a_markdown_parser_reads_the_names_back():
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown_table(["name"], [[name] for name in NAMES]))
    cells = [token.children for token in tokens if token.type == "inline"][1:]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [[("text", name)] for name in NAMES]


def test_a_legend_takes_no_name_for_a_formula(tmp_path):
    def drawn(name):
        write_plots(tmp_path / "plot.png", [Plot("x", "y", {name: Series([0, 1], np.ones((1, 2)))})], [name], [])
        return (tmp_path / "plot.png").read_bytes()

    assert len({drawn(name) for name in ("$x^$", "_a", "_b")}) == 3


def test_pillow_reads_back_every_frame_of_a_gif():
    frames = [np.zeros((9, 12, 3), np.uint8) for _ in range(4)]
    frames[1][2:4, 5] = frames[2][2:4, 5] = (255, 9, 0)
    frames[3][8, 11] = (0, 0, 77)
    pieces = gif_pieces(zip(map(Image.fromarray, frames), (900, 100, 100, 50), strict=True))
    with Image.open(io.BytesIO(b"".join(pieces))) as gif:
        read = [
            (np.asarray(frame.convert("RGB")).tolist(), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)
        ]
    assert read == list(zip(np.array(frames).tolist(), (900, 100, 100, 50), strict=True))
