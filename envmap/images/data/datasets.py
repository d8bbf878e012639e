"""A source opened for a task: its classes, their splits, and their decoded pixels."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from envmap.config import Split
from envmap.errors import EnvmapError, require
from envmap.images.config import DataConfig, EpisodeConfig, SourceName
from envmap.images.data.archives import unpacked
from envmap.images.data.cache import AnyRows, StreamedRows, cached_rows, digest
from envmap.images.data.decoding import Decoding
from envmap.images.data.folders import tidy
from envmap.images.data.pictures import Numbered, Picture, Pool, check_pool
from envmap.images.data.sources import SOURCES, find_root, is_present
from envmap.images.data.splits import episode_nodes, split_classes
from envmap.progress import progress, say

DECODED_AT_ONCE = 256
DECODING_THREADS = 4


@dataclass(frozen=True)
class ImageSet:
    """A source's images, by split and class. `note` warns if the splits are not the published ones."""

    pools: dict[Split, Pool]
    pixels: AnyRows  # uint8 [images, side, side, 3]
    subject: str  # digests: of which files these are, and of their present state
    state: str
    note: str | None


Sources = dict[SourceName, ImageSet]


class TooFewClasses(EnvmapError):
    """A source cannot give the episodes that are asked of it."""


def open_sources(
    data: DataConfig, episodes: EpisodeConfig, needed: Sequence[Split]
) -> tuple[Sources, dict[SourceName, str]]:
    """Each source that `data` names. Under `all`, those that are there, and why any of them was passed over."""
    opened, passed_over = {}, {}
    for name in data.sources:
        only_tests = "train" in needed and not SOURCES[name].trains
        if data.takes_what_is_there and (only_tests or not is_present(name, Path(data.data))):
            continue
        require(not only_tests, f"Meta-Dataset keeps {name} out of training. Leave it out, and score it with eval.")
        try:
            opened[name] = open_images(replace(data, source=name), episodes, needed)
        except TooFewClasses as error:
            if not data.takes_what_is_there:
                raise
            passed_over[name] = str(error).partition(". ")[0]
            say(f"Passing over {name}. {passed_over[name]}.")
    require(opened, f"{data.data} holds no source of Meta-Dataset that will do. Give the folder above the sources.")
    return opened, passed_over


def open_images(data: DataConfig, episodes: EpisodeConfig, needed: Sequence[Split]) -> ImageSet:
    """Finds whatever would stop episodes in the `needed` splits, and unless it streams, any unreadable picture."""
    (name,) = data.sources
    given = Path(data.data)
    root = find_root(name, unpacked(given) if given.is_file() else given)
    classes = SOURCES[name].read(root)
    splits, note = split_classes(data, root, list(classes))
    nodes = episode_nodes(data, root)
    pictures = Numbered(classes)
    pools = {
        split: Pool({each: pictures.numbers[each] for each in names}, name == "omniglot", nodes.get(split))
        for split, names in splits.items()
    }
    try:
        for split in needed:
            check_pool(pools[split], episodes, f"the {split} split of {root}")
    except EnvmapError as error:
        raise TooFewClasses(str(error)) from error

    decoding = decoding_for(name, episodes)
    subject = digest(str(root.resolve()), name, decoding)
    shape = (len(pictures), episodes.side, episodes.side, 3)
    pixels: AnyRows
    if SOURCES[name].streamed:
        state = digest(pictures.numbers)
        pixels = StreamedRows(partial(_decoded_now, pictures, decoding), shape)
    else:
        listed = [picture for members in classes.values() for picture in members]
        state = digest([_stamp(picture, root) for picture in listed])
        pixels = cached_rows(subject, state, shape, np.uint8, lambda: decoded(listed, decoding))
    if note:
        say(note)
    return ImageSet(pools, pixels, subject, state, note)


def decoding_for(source: str, episodes: EpisodeConfig) -> Decoding:
    """The benchmark's whole images are resized as in Meta-Dataset. Unlike it, we obey EXIF and never re-encode."""
    as_meta_dataset = not episodes.partial and source != "folder"
    return Decoding(episodes.side, as_meta_dataset, inverted=as_meta_dataset and source == "omniglot")


def _decoded_now(pictures: Numbered, decoding: Decoding, numbers: np.ndarray) -> list[np.ndarray]:
    with ThreadPoolExecutor(DECODING_THREADS) as threads:
        return list(threads.map(decoding, [pictures[number] for number in numbers.tolist()]))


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
