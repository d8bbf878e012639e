"""`envmap fewshot download`, against a server of the test's own on the loopback address."""

import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import made_up_images as made_up
import pytest

from envmap import EnvmapError
from envmap.images.config import DataConfig, EpisodeConfig
from envmap.images.data import downloads
from envmap.images.data.archives import unpack
from envmap.images.data.datasets import open_images

ARCHIVE = "dtd-r1.0.1.tar.gz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers["Range"]
        server.requests.append((self.path[1:], asked))
        if self.path[1:] not in server.files:
            return self.send_error(404)
        start = int(asked[6:-1]) if asked and server.ranges else 0
        body = server.files[self.path[1:]][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: server.breaks_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    root = made_up.textures(tmp_path / "theirs")
    archive = shutil.make_archive(tmp_path / "theirs/all", "gztar", root.parent, "dtd")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.files = {ARCHIVE: (tmp_path / archive).read_bytes()}
        http.files["dtd_splits.json"] = (tmp_path / "theirs/splits/dtd_splits.json").read_bytes()
        http.requests, http.ranges, http.breaks_after = [], True, None
        http.command = ("fewshot", "download", "--source", "textures", "--data", "data")
        http.command += ("--mirror", f"http://127.0.0.1:{http.server_port}")
        (official,) = downloads.DOWNLOADS["textures"]
        monkeypatch.setitem(
            downloads.DOWNLOADS, "textures", [official._replace(md5=hashlib.md5(http.files[ARCHIVE]).hexdigest())]
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes_and_opens(cli, server, ranges):
    server.ranges, server.breaks_after = ranges, 5000
    assert "again to resume" in cli.error(*server.command)
    server.breaks_after = None
    assert cli.json(*server.command)["folder"] == "data/dtd/dtd" == cli.json(*server.command)["folder"]
    assert server.requests == [("dtd_splits.json", None), (ARCHIVE, None), (ARCHIVE, "bytes=5000-")]
    assert len(open_images(DataConfig("textures", "data"), EpisodeConfig("partial", 20), ["test"]).pixels) == 90


def test_a_wrong_or_missing_file_is_not_kept(cli, server, tmp_path):
    server.files[ARCHIVE] = b"<html>"
    assert "wrong checksum" in cli.error(*server.command)
    assert not list((tmp_path / "data/dtd").iterdir())
    del server.files[ARCHIVE]
    assert "(Not Found). That address no longer serves it" in cli.error(*server.command)
    (tmp_path / "data/dtd" / ARCHIVE).write_bytes(b"cut")
    assert f"{ARCHIVE} is cut off" in cli.error(*server.command)


def tar_with(path, *members):
    with tarfile.open(path, "w:gz") as tar:
        for name, link in members:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
            tar.addfile(entry, io.BytesIO())
    return path


def test_unpacking_stays_in_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("../escaped", "")
    for archive in (tmp_path / "a.zip", tar_with(tmp_path / "a.tgz", ("fine", ""), (str(tmp_path / "escaped"), ""))):
        with pytest.raises(EnvmapError, match="outside its folder"):
            unpack(archive, tmp_path / "out")
        assert not list((tmp_path / "out").iterdir())
    unpack(tar_with(tmp_path / "b.tgz", ("link", str(tmp_path)), ("link/escaped", "")), tmp_path / "out")
    assert not (tmp_path / "escaped").exists()
    assert not (tmp_path / "out/link").is_symlink()


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_cut_off_archive_is_named_before_training(cli, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "mine", kind, made_up.folder(tmp_path / "all"))
    archive.write_bytes(archive.read_bytes()[:-9000])
    error = cli.error("fewshot", "train", "--source", "folder", "--data", archive, "--out", "run")
    assert f"{archive.name} is damaged or cut off" in error
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_cut_anywhere_is_whole_or_named(tmp_path, kind):
    archive = Path(shutil.make_archive(tmp_path / "mine", kind, made_up.folder(tmp_path / "all", ["a"], each=2)))
    whole = archive.read_bytes()
    for length in sorted({*range(0, len(whole), 128), *range(len(whole) - 30, len(whole))}):
        archive.write_bytes(whole[:length])
        try:
            unpack(archive, tmp_path / "out")
        except EnvmapError as error:
            assert "cut off" in str(error), length
        else:  # only a plain tar ends in padding
            assert kind == "tar"
            assert all(
                (tmp_path / f"out/a/{n}.png").read_bytes() == (tmp_path / f"all/a/{n}.png").read_bytes() for n in (0, 1)
            )
        shutil.rmtree(tmp_path / "out")


def test_a_split_file_that_came_cut_off_is_not_kept(cli, server, tmp_path):
    whole = server.files["dtd_splits.json"]
    server.files["dtd_splits.json"] = whole[:40]
    assert "cut off" in cli.error(*server.command, "--splits-only")
    server.files["dtd_splits.json"] = whole
    cli.json(*server.command, "--splits-only")
    assert (tmp_path / "data/splits/dtd_splits.json").read_bytes() == whole
