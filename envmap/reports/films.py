"""Writing frames as they are made, to a GIF or an MP4."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from PIL import GifImagePlugin, ImageChops, ImageOps
from PIL.Image import Image, Palette

from envmap import storage
from envmap.errors import require_extra
from envmap.progress import progress
from envmap.reports.layout import PAPER

FILM_SUFFIXES = (".gif", ".mp4")
FRAME_MS = 280
FIRST_FRAME_MS = 900
LAST_FRAME_MS = 2500
LONG_FILM = 60  # frames, from which they are fast
FAST_FRAME_MS = 100  # an explorer's walk would otherwise last minutes
MILLISECOND = Fraction(1, 1000)


def check_encoder(path: Path) -> None:
    """Fail now if this type of film could not be written later."""
    if path.suffix.lower() == ".mp4":
        require_extra("video", "av")


def write_film(path: Path, frames: Iterable[Image], count: int, speed: float | None = None) -> None:
    """Of `count` frames, `speed` a second. It rests on the first and the last."""
    between = 1000 / speed if speed else FRAME_MS if count <= LONG_FILM else FAST_FRAME_MS
    rests = {0: max(between, FIRST_FRAME_MS), count - 1: max(between, LAST_FRAME_MS)}
    with storage.replacing(path) as file, progress(f"drawing {path.name}", count) as report:

        def timed() -> Iterator[tuple[Image, int]]:
            due = 0.0
            for number, frame in enumerate(frames):
                shown = round(due, -1)  # a GIF counts in hundredths of a second
                due += rests.get(number, between)
                yield frame, int(round(due, -1) - shown)
                report(number + 1, "")

        if path.suffix.lower() == ".mp4":
            _write_mp4(file, timed())
        else:
            file.writelines(gif_pieces(timed()))


def _write_mp4(file: BinaryIO, frames: Iterator[tuple[Image, int]]) -> None:
    """H.264 in 4:2:0, which every player takes, and which needs even sides."""
    import av

    with av.open(file, "w", "mp4") as film:
        stream = film.add_stream("h264", options={"crf": "16", "bf": "0"}, time_base=MILLISECOND)
        stream.codec_context.time_base = MILLISECOND
        now = 0
        for picture, milliseconds in frames:
            even = ImageOps.expand(picture, (0, 0, picture.width % 2, picture.height % 2), PAPER)
            if not now:
                stream.width, stream.height = even.size
            for moment in (now, now + milliseconds - 1)[: 1 + (milliseconds >= LAST_FRAME_MS)]:  # or it ends at once
                frame = av.VideoFrame.from_image(even)
                frame.pts = moment
                film.mux(stream.encode(frame))
            now += milliseconds
        film.mux(stream.encode())


def gif_pieces(frames: Iterable[tuple[Image, int]]) -> Iterator[bytes]:
    """The bytes of a looping GIF of RGB frames, each with its milliseconds. Pillow's own would hold them all."""
    previous = None
    for frame, milliseconds in frames:
        box = (0, 0, *frame.size)
        if previous:  # only the part that has changed is stored
            box = ImageChops.difference(frame, previous).getbbox() or (0, 0, 1, 1)
        indexed = frame.crop(box).convert("P", palette=Palette.ADAPTIVE)
        header = [] if previous else GifImagePlugin.getheader(indexed, info={"loop": 0})[0]
        data = GifImagePlugin.getdata(indexed, box[:2], duration=milliseconds, include_color_table=True)
        yield b"".join([*header, *data])
        previous = frame
    yield b";"
