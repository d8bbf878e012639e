"""`envmap fewshot download`."""

from pathlib import Path
from typing import Any

from envmap.errors import require
from envmap.images.config import SourceName
from envmap.images.data.archives import unpack
from envmap.images.data.downloads import DOWNLOADS, SPLITS_URL, fetch
from envmap.images.data.sources import SOURCES, root_of
from envmap.training.runs import locked


def download(
    name: SourceName, data: Path, splits: Path | None = None, splits_only: bool = False, mirror: str | None = None
) -> dict[str, Any]:
    """Whatever is there already is kept. With `splits`, the split file is read from that folder and not fetched."""
    require(name in DOWNLOADS, "A folder of your own needs no download. Pass it to --data.")
    require(not mirror or mirror.startswith(("http://", "https://")), "--mirror must start with http:// or https://.")
    split_file, result = SOURCES[name].split_file, {"source": name, "data": str(data)}
    if split_file and splits:
        require((splits / split_file).is_file(), f"{splits} has no {split_file}. Leave --splits out to fetch it.")

    def address(url: str) -> str:
        return f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}" if mirror else url

    with locked(data):
        if split_file:
            path = (splits or data / "splits") / split_file
            fetch(address(f"{SPLITS_URL}/{split_file}"), path, None)
            result["splits"] = str(path.parent)
        if splits_only:
            return result
        for item in DOWNLOADS[name]:
            folder = data / item.folder
            if not (folder / item.gives).exists():
                fetch(address(item.url), folder / item.name, item.md5)
                if item.gives != item.name:
                    unpack(folder / item.name, folder, last=item.gives)
    return result | {"folder": str(root_of(name, data))}
