"""Fetching the sources from their official addresses, into the folders where torchvision keeps them.

torchvision supplies the addresses and checksums that it knows. Its own transfer cannot resume, so this one is ours.
"""

import hashlib
import http.client
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

from torchvision.datasets import DTD, FGVCAircraft, Flowers102, Omniglot

from envmap import storage
from envmap.errors import EnvmapError
from envmap.images.config import SourceName
from envmap.progress import progress

SPLITS_URL = (
    "https://raw.githubusercontent.com/google-research/meta-dataset/1676095/meta_dataset/dataset_conversion/splits"
)
CHUNK = 2**20
TIMEOUT_SECONDS = 60
_TRY_LATER = (http.client.REQUEST_TIMEOUT, http.client.TOO_MANY_REQUESTS)
_BIRDS = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
_FUNGI = "https://labs.gbif.org/fgvcx/2018"


class Download(NamedTuple):
    """One file of a source."""

    url: str
    md5: str | None  # where one is published
    folder: str  # under --data
    gives: str  # in that folder: the file itself, or what an archive unpacks to

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def _flowers(part: str, gives: str) -> Download:
    name, md5 = Flowers102._file_dict[part]
    return Download(Flowers102._download_url_prefix + name, md5, "flowers-102", gives)


DOWNLOADS: dict[SourceName, list[Download]] = {
    "aircraft": [Download(FGVCAircraft._URL, None, ".", "fgvc-aircraft-2013b")],
    "birds": [Download(_BIRDS, "97eceeb196236b17998738112f37df78", ".", "CUB_200_2011")],
    "flowers": [_flowers("image", "jpg"), _flowers("setid", "setid.mat"), _flowers("label", "imagelabels.mat")],
    "fungi": [
        Download(f"{_FUNGI}/fungi_train_val.tgz", "df2b2980835668ed1d9a0e286e4bdadd", "fungi", "images"),
        Download(f"{_FUNGI}/train_val_annotations.tgz", "c3c0f1b8a8d0b60619c43d9c89bdbc7e", "fungi", "train.json"),
    ],
    "omniglot": [
        Download(f"{Omniglot.download_url_prefix}/{part}.zip", md5, Omniglot.folder, part)
        for part, md5 in Omniglot.zips_md5.items()
    ],
    "textures": [Download(DTD._URL, DTD._MD5, "dtd", "dtd")],
}


def split_url(name: str) -> str:
    """ILSVRC's splits are in its spec, which lies in the folder beside the others'."""
    folder = SPLITS_URL.removesuffix("splits") + "dataset_specs" if name.endswith("_spec.json") else SPLITS_URL
    return f"{folder}/{name}"


def fetch(url: str, path: Path, md5: str | None) -> None:
    """Unless `path` is there already. A transfer that broke off goes on from its `.part` file."""
    if path.is_file():
        if not _matches(path, md5):
            raise EnvmapError(f"{path} is cut off or not the official file: its checksum differs. Delete it and retry.")
        return
    part = path.with_name(f"{path.name}.part")
    storage.check_writable(part)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _transfer(url, part)
    except (OSError, http.client.HTTPException, ValueError) as error:
        cause = getattr(error, "reason", None) or error
        gone = isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code not in _TRY_LATER
        advice = "That address no longer serves it. Give a --mirror" if gone else "Run this again to resume"
        raise EnvmapError(
            f"Cannot fetch {url} ({cause}). {advice}, or put the file in {path.parent} yourself."
        ) from error
    if not _matches(part, md5):
        part.unlink()
        raise EnvmapError(f"{url} gave a file with the wrong checksum, which was discarded. Run this again.")
    if path.suffix == ".json":  # it has no checksum, and a server need not say how long it is
        storage.decode_json(storage.read_text(part), url)
    part.replace(path)


def _transfer(url: str, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    request = urllib.request.Request(
        url, headers={"User-Agent": "envmap"} | ({"Range": f"bytes={have}-"} if have else {})
    )
    try:
        response = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if not (have and error.code == http.client.REQUESTED_RANGE_NOT_SATISFIABLE):
            raise
        if error.headers.get("Content-Range") != f"bytes */{have}":  # else it was whole already
            part.unlink()
            _transfer(url, part)
        return
    have *= response.status == http.client.PARTIAL_CONTENT  # a server may ignore the range
    total = have + int(response.headers.get("Content-Length", 0))
    with (
        response,
        part.open("ab" if have else "wb") as file,
        progress(f"{part.stem}, MiB", total // CHUNK, have // CHUNK) as report,
    ):
        while chunk := response.read(CHUNK):
            have += file.write(chunk)
            report(have // CHUNK, "")
    if have < total:
        raise ConnectionError(f"it broke off after {have} of {total} bytes")


def _matches(path: Path, md5: str | None) -> bool:
    with path.open("rb") as file:
        return md5 is None or hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == md5
