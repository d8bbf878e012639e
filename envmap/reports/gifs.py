"""Encoding a GIF frame by frame. Pillow's own writer would hold every frame in memory."""

from collections.abc import Iterable, Iterator

from PIL import GifImagePlugin, Image, ImageChops


def gif_pieces(frames: Iterable[tuple[Image.Image, int]]) -> Iterator[bytes]:
    """The bytes of a looping GIF of these RGB frames, each with its milliseconds."""
    previous = None
    for frame, milliseconds in frames:
        indexed = frame.convert("P", palette=Image.Palette.ADAPTIVE)
        header = [] if previous else GifImagePlugin.getheader(indexed, info={"loop": 0})[0]
        box = (0, 0, *frame.size)
        if previous:  # only the part that has changed is stored
            box = ImageChops.difference(frame, previous).getbbox() or (0, 0, 1, 1)
        data = GifImagePlugin.getdata(indexed.crop(box), box[:2], duration=milliseconds, include_color_table=True)
        yield b"".join([*header, *data])
        previous = frame
    yield b";"
