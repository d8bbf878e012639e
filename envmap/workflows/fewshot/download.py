"""`envmap fewshot download`."""

from pathlib import Path
from typing import Any

from envmap.errors import require
from envmap.images.config import SourceName
from envmap.images.data.archives import unpack
from envmap.images.data.downloads import DOWNLOADS, fetch, split_url
from envmap.images.data.sources import SOURCES, find_root
from envmap.training.runs import locked


def download(
    source: SourceName,
    data: Path,
    splits: Path | None = None,
    splits_only: bool = False,
    mirror: str | None = None,
    resume: bool = True,
) -> dict[str, Any]:
    """What is there is kept, whatever `resume` says. With `splits`, the split file is read from there, not fetched."""
    require(source != "folder", "A folder of your own needs no download. Pass it to --data.")
    require(
        splits_only or source in DOWNLOADS,
        f"Get {source} from its makers, under their terms, as docs/images.md says. Then add --splits-only.",
    )
    require(not mirror or mirror.startswith(("http://", "https://")), "--mirror must start with http:// or https://.")
    split_file = SOURCES[source].split_file
    result = {"source": source, "data": str(data)}
    if split_file and splits:
        require((splits / split_file).is_file(), f"{splits} has no {split_file}. Leave --splits out to fetch it.")

    def address(url: str) -> str:
        return f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}" if mirror else url

    with locked(data):
        if split_file:
            path = (splits or data / "splits") / split_file
            fetch(address(split_url(split_file)), path, None)
            result["splits"] = str(path.parent)
        if splits_only:
            return result
        for item in DOWNLOADS[source]:
            folder = data / item.folder
            if not (folder / item.gives).exists():
                fetch(address(item.url), folder / item.name, item.md5)
                if item.gives != item.name:
                    unpack(folder / item.name, folder, last=item.gives)
    return result | {"folder": str(find_root(source, data))}
