"""A source opened for a task: its classes, their splits, and their decoded pixels."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from envmap.config import Split
from envmap.errors import EnvmapError, require
from envmap.images.config import DataConfig, EpisodeConfig
from envmap.images.data.archives import unpacked
from envmap.images.data.cache import Rows, cached_rows, digest
from envmap.images.data.decoding import Decoding
from envmap.images.data.folders import tidy
from envmap.images.data.pools import Pool, check_pool
from envmap.images.data.sources import SOURCES, Picture, root_of
from envmap.images.data.splits import split_classes
from envmap.progress import progress, say

DECODED_AT_ONCE = 256
DECODING_THREADS = 4


@dataclass(frozen=True)
class ImageSet:
    """A source's images, by split and class. `note` warns if the splits are not the published ones."""

    pools: dict[Split, Pool]
    pixels: Rows  # uint8 [images, side, side, 3]
    subject: str  # digests: of which files these are, and of their present state
    state: str
    note: str | None


def open_images(data: DataConfig, episodes: EpisodeConfig, needed: Sequence[Split]) -> ImageSet:
    """Whatever would stop episodes in the `needed` splits is found here, with every unreadable picture."""
    given = Path(data.data)
    root = root_of(data.source, unpacked(given) if given.is_file() else given)
    classes = SOURCES[data.source].read(root)
    splits, note = split_classes(data, root, list(classes))

    pictures: list[Picture] = []
    rows = {}
    for name, own in classes.items():
        rows[name] = np.arange(len(pictures), len(pictures) + len(own))
        pictures += own
    pools = {split: Pool({n: rows[n] for n in names}, data.source == "omniglot") for split, names in splits.items()}
    for split in needed:
        check_pool(pools[split], episodes, f"the {split} split of {data.data}")

    as_meta_dataset = not episodes.partial and data.source != "folder"
    decoding = Decoding(episodes.side, as_meta_dataset, inverted=as_meta_dataset and data.source == "omniglot")
    subject = digest(str(root.resolve()), data.source, decoding)
    state = digest([_stamp(p, root) for p in pictures])
    shape = (len(pictures), episodes.side, episodes.side, 3)
    pixels = cached_rows(subject, state, shape, np.uint8, lambda: decoded(pictures, decoding))
    if note:
        say(note)
    return ImageSet(pools, pixels, subject, state, note)


def decoded(pictures: Sequence[Picture], decoding: Decoding) -> Iterator[np.ndarray]:
    """In batches [n, side, side, 3]."""
    require(pictures, "There are no pictures to read. Check the folder.")
    with ThreadPoolExecutor(DECODING_THREADS) as threads, progress("decoding", len(pictures)) as report:
        for first in range(0, len(pictures), DECODED_AT_ONCE):
            yield np.stack(list(threads.map(decoding, pictures[first : first + DECODED_AT_ONCE])))
            report(min(first + DECODED_AT_ONCE, len(pictures)), "")


def _stamp(picture: Picture, root: Path) -> tuple[object, ...]:
    try:
        stat = picture.path.stat()
    except OSError as error:
        raise EnvmapError(f"Cannot read {tidy(str(picture.path))}: {error.strerror}. Replace or remove it.") from error
    return str(picture.path)[len(str(root)) :], picture.box, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
