"""ROS 1 and ROS 2 bags, whole or in parts, as one stream of messages. `rosbags` reads their files."""

import gzip
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.errors import EnvmapError, first_line, require, require_extra

BAG_SUFFIXES = (".bag", ".mcap", ".db3")
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
LONGEST_PAUSE = 5 * 10**9  # nanoseconds between two parts of one recording
OLD_FORMATS = (b"#ROSRECORD V1.", b"#ROSLOG V1.")


class Bag:
    """Only standard messages are read, so the definitions in the bag are not, and a broken one does no harm."""

    def __init__(self, files: list[Path], name: Path, stack: ExitStack) -> None:
        from rosbags import rosbag1, rosbag2
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore

        is_ros1 = files[0].suffix.lower() == ".bag"
        readers = (stack.enter_context((rosbag1 if is_ros1 else rosbag2).Reader(file)) for file in files)
        self.parts = sorted((part for part in readers if part.message_count), key=lambda part: part.start_time)
        require(
            all(abs(second.start_time - first.end_time) < LONGEST_PAUSE for first, second in pairwise(self.parts)),
            f"The bags in {name} do not follow one another, as the parts of a split recording do. Give one of them.",
        )
        self.types = {each.topic: each.msgtype for part in self.parts for each in part.connections if each.msgcount}
        store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
        for kind in TRANSFORMS if is_ros1 else ():
            store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", kind))
        self.deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Each message of these topics, after its topic and the time at which it was logged."""
        for part in self.parts:
            connections = [each for each in part.connections if each.topic in topics]
            for connection, time, raw in part.messages(connections) if connections else ():
                yield connection.topic, time, self.deserialize(raw, connection.msgtype)


@contextmanager
def open_twice(path: Path) -> Iterator[tuple[Bag, Bag]]:
    """Two readers of one bag, so that one can run ahead. Inside, what they fail on is called damage."""
    require_extra("ros", "rosbags")
    try:
        with ExitStack() as stack:
            files = [_unzip(file, stack) for file in _list_parts(path)]
            for file in filter(Path.is_file, files):
                is_old = stack.enter_context(file.open("rb")).read(16).startswith(OLD_FORMATS)
                require(not is_old, f"{path} has ROS's old format 1.2. Convert it with `rosbag fix`.")
            yield Bag(files, path, stack), Bag(files, path, stack)
    except (EnvmapError, MemoryError):
        raise
    except Exception as error:  # each of a bag's formats and compressions fails in its own ways
        raise storage.damaged(path, first_line(error)) from error


def _list_parts(path: Path) -> list[Path]:
    """A recorder that is killed leaves whole data, but no metadata.yaml."""
    path = path.parent if path.name == "metadata.yaml" else path
    if not path.is_dir() or (path / "metadata.yaml").exists():
        return [path]
    return [file for file in path.iterdir() if file.name.lower().removesuffix(".gz").endswith(BAG_SUFFIXES)]


def _unzip(path: Path, stack: ExitStack) -> Path:
    if path.suffix.lower() != ".gz":
        return path
    unzipped = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.stem)
    with gzip.open(path) as zipped, unzipped.open("wb") as file:
        shutil.copyfileobj(zipped, file)
    return unzipped
