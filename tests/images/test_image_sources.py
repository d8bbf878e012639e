"""Reading images: the official layouts, folders as people keep them, and the cache."""

import json
import pickle
import shutil
import unicodedata
import zipfile
from contextlib import suppress

import made_up_images as made_up
import numpy as np
import pytest
import torch
from helpers import SHARED_IMAGES
from PIL import Image

from envmap import EnvmapError
from envmap.images.config import DataConfig, EpisodeConfig
from envmap.images.data import cache, decoding
from envmap.images.data.datasets import open_images
from envmap.images.data.decoding import Decoding
from envmap.images.data.folders import class_folders
from envmap.images.data.pictures import Picture
from envmap.images.data.sources import SOURCES
from envmap.images.data.splits import split_classes

SPLITS = ("train", "valid", "test")
PARTIAL = EpisodeConfig("partial", 28)


def opened(source, data, episodes=PARTIAL, **options):
    return open_images(DataConfig(source, str(data), **options), episodes, SPLITS)


def by_class(images):
    return {
        name: images.pixels[np.array(rows)] for pool in images.pools.values() for name, rows in pool.classes.items()
    }


@pytest.mark.parametrize("source", sorted(set(SOURCES) - {"folder", "quickdraw", "traffic-signs"}))
def test_each_official_layout_gives_every_class_its_own_images(source, tmp_path):
    own = getattr(made_up, source)(tmp_path / "data")
    for data in (tmp_path / "data", own):
        images = opened(source, data, splits=str(tmp_path / "data/splits"))
        for first, split in zip((0, 5, 10), SPLITS, strict=True):
            found = [images.pixels[np.array(rows)].mean(axis=(1, 2)) for rows in images.pools[split].classes.values()]
            colours = np.array([np.mean(made_up.picture(way, 0), axis=(0, 1)) for way in range(first, first + 5)])
            gaps = np.abs(np.array(found)[:, None] - colours[:, None]).max(axis=(2, 3))  # [found, expected]
            assert np.shape(found) == (5, made_up.EACH, 3)
            assert (gaps.min(axis=0) < 8).all()
            assert images.note is None


def test_missing_classes_get_a_warning_and_validation_comes_out_of_training(tmp_path):
    root, names = made_up.birds(tmp_path), [f"{n + 1:03d}.Bird_{n}" for n in range(16)]
    (root / "cu_birds_splits.json").write_text(
        json.dumps({"train": names[:10], "valid": names[15:], "test": names[10:15]})
    )
    images = opened("birds", root)
    train, valid, test = (set(images.pools[split].classes) for split in SPLITS)
    assert "15 of Meta-Dataset's 16" in images.note
    assert len(valid) == len(train) == 5
    assert train | valid == set(names[:10])
    assert test == set(names[10:15])


def test_a_folders_split_depends_on_its_seed_alone(tmp_path):
    names = [f"class {n}" for n in range(40)]
    first, again, other = (
        split_classes(DataConfig("folder", ".", None, seed), tmp_path, order)[0]
        for seed, order in ((0, names), (0, names[::-1]), (1, names))
    )
    assert first == again != other
    assert [len(first[split]) for split in SPLITS] == [28, 6, 6]


def grey_with_alpha(image):
    """Transparent where the picture is white, with black hidden there."""
    white = np.asarray(image)[..., 0] == 255
    return Image.fromarray(np.dstack([np.asarray(image) * ~white[..., None], 255 * ~white]).astype(np.uint8))


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


KEPT_AS = {
    "0.PNG": (lambda image: image.convert("L"), {}),
    "1.webp": (lambda image: image, {"lossless": True}),
    "2.png": (lambda image: image.quantize(256), {}),
    "3.png": (grey_with_alpha, {}),
    "4.JPEG": (lambda image: image.convert("CMYK"), {"quality": 100}),
    "5.png": (lambda image: Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 257), {}),
    "6.JPG": (lambda image: image.rotate(90, expand=True), {"exif": turned(), "quality": 100}),
    "7.jpg": (lambda image: image, {"format": "PNG"}),
}


def test_a_folder_as_people_keep_it_reads_as_a_clean_one(tmp_path):
    for way, name in enumerate(["crème brûlée", "two words", "Ω"]):
        messy = tmp_path / "messy" / unicodedata.normalize("NFD", name)
        for number, (file, (change, options)) in enumerate(KEPT_AS.items()):
            image = made_up.picture(way, number).convert("L").convert("RGB")
            image.paste("white", (0, 0, 9, 5))
            made_up.save(image, tmp_path / "clean" / name / f"{number}.png")
            made_up.save(change(image), messy / file, **options)
        for litter in (".DS_Store", "Thumbs.db", "._0.PNG", "notes.txt", f"../__MACOSX/{name}/._0.PNG"):
            made_up.write_windows_text(messy / litter, ["litter"])
    shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "messy")
    clean, *others = (by_class(opened("folder", tmp_path / name)) for name in ("clean", "messy", "zipped.zip"))
    for other in others:
        assert list(other) == list(clean)
        np.testing.assert_allclose(np.array(list(other.values()), int), list(clean.values()), atol=2)


def test_the_standard_task_resizes_as_meta_dataset_does(tmp_path):
    image = made_up.picture(0, 0, (53, 20))
    image.save(tmp_path / "a.png")
    pixels = torch.tensor(np.asarray(image)).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(pixels, (31, 31), mode="bilinear", align_corners=True)
    found = Decoding(31, corners_aligned=True, inverted=True)(Picture(tmp_path / "a.png"))
    np.testing.assert_allclose(255 - found, expected[0].permute(1, 2, 0), atol=1.01)


def test_images_are_decoded_once_and_again_when_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_RESIDENT_BYTES", 1)
    root = made_up.folder(tmp_path / "data")
    first = opened("folder", root)
    made = first.pixels.path.stat().st_mtime_ns
    assert opened("folder", root).pixels.path.stat().st_mtime_ns == made
    assert np.array_equal(pickle.loads(pickle.dumps(first.pixels)).array, first.pixels.array)  # as for a worker
    made_up.save(Image.new("RGB", (9, 9), "red"), root / "class 3/0.png")
    assert (by_class(opened("folder", root))["class 3"][0] == (255, 0, 0)).all()
    assert not first.pixels.path.exists()


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("source", "spoil", "message"),
    [
        ("textures", lambda root: cut(root / "images/oed/2.png"), "oed/2.png is not a whole"),
        ("textures", lambda root: (root / "images/oed/2.png").write_text("<html>"), "oed/2.png is not a whole"),
        ("textures", lambda root: Image.new("1", (999, 999)).save(root / "images/oed/2.png"), "2.png has over"),
        ("textures", lambda root: [path.unlink() for path in root.glob("images/oed/[01].png")], "'oed' .* has 4"),
        ("textures", lambda root: shutil.rmtree(root / "../../splits"), "--splits-only"),
        ("textures", lambda root: cut(root / "../../splits/dtd_splits.json"), "dtd_splits.json is damaged"),
        ("textures", lambda root: shutil.rmtree(root), "holds no textures"),
        ("flowers", lambda root: cut(root / "imagelabels.mat"), "imagelabels.mat is damaged"),
        ("flowers", lambda root: (root / "jpg/image_00002.jpg").unlink(), "image_00002.jpg is listed but missing"),
        ("aircraft", lambda root: cut(root / "data/images_box.txt"), "images_box.txt is damaged"),
        ("aircraft", lambda root: (root / "data/images_variant_test.txt").write_text("0000002 F/A-18"), "cut off"),
        ("fungi", lambda root: (root / "val.json").write_text('{"images": []}'), "annotations"),
    ],
)
def test_bad_data_is_named(source, spoil, message, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_PIXELS", 10**5)
    spoil(getattr(made_up, source)(tmp_path))
    with pytest.raises(EnvmapError, match=message):
        opened(source, tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not SHARED_IMAGES.exists(), reason="needs Omniglot and Meta-Dataset's spec, which are not shipped")
def test_omniglots_rule_gives_meta_datasets_own_split(tmp_path):
    classes = set()
    for archive in SHARED_IMAGES.glob("images_*.zip"):
        with zipfile.ZipFile(archive) as zipped:
            classes |= {name.rpartition("/")[0] for name in zipped.namelist() if name.endswith(".png")}
    splits, _ = split_classes(DataConfig("omniglot", "."), tmp_path, sorted(classes))
    alphabets = json.loads((SHARED_IMAGES / "splits/specs/omniglot_dataset_spec.json").read_text())["superclass_names"]
    assert [len(splits[split]) for split in SPLITS] == [883, 81, 659]
    assert {name.split("/")[1] for name in splits["valid"]} == {alphabets[str(n)] for n in range(25, 30)}


@pytest.mark.parametrize(
    ("dtype", "white", "said"),
    [
        ("float32", 1, False),
        ("float32", 255, True),
        ("int32", 255, True),
        ("uint16", 4095, True),
        ("uint16", 65535, False),
        ("int32", 10**6, True),
    ],
)
def test_deep_pixels_are_read_as_their_picture(tmp_path, capsys, dtype, white, said):
    picture = np.tile([0, 60, 160, 255], (4, 1))
    Image.fromarray((picture / 255 * white + (0.5 if "int" in dtype else 0)).astype(dtype)).save(tmp_path / "deep.tif")
    np.testing.assert_allclose(Decoding(4)(Picture(tmp_path / "deep.tif"))[..., 0], picture, atol=1)
    assert (f"range is taken to be 0 to {white:g}" in capsys.readouterr().err) == said


@pytest.mark.parametrize("value", [-1.0, np.nan])
def test_pixels_with_no_black_are_named(tmp_path, value):
    Image.fromarray(np.float32([[value, 1]])).save(tmp_path / "deep.tif")
    with pytest.raises(EnvmapError, match=r"deep\.tif has negative or missing"):
        Decoding(4)(Picture(tmp_path / "deep.tif"))


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "gif", "tif", "ppm"])
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_a_picture_cut_anywhere_is_whole_or_named(tmp_path, suffix):
    path = tmp_path / f"picture.{suffix}"
    made_up.picture(0, 0, (6, 6)).save(path)
    whole = path.read_bytes()
    expected = Decoding(6)(Picture(path))
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with suppress(EnvmapError):
            assert np.array_equal(Decoding(6)(Picture(path)), expected), length


def test_a_folder_that_is_split_already_keeps_its_splits(tmp_path):
    made_up.folder(tmp_path / "data", ["Train/a", "Train/b", "Train/c", "val/d", "test/e"])
    images = opened("folder", tmp_path / "data")
    assert [list(images.pools[split].classes) for split in SPLITS] == [
        ["Train/a", "Train/b", "Train/c"],
        ["val/d"],
        ["test/e"],
    ]
    assert images.note is None

    (tmp_path / "data/val/d").rename(tmp_path / "data/test/a")
    (tmp_path / "data/val").rmdir()
    images = opened("folder", tmp_path / "data")
    assert [len(images.pools[split].classes) for split in SPLITS] == [2, 1, 2]
    assert "1 test classes" in images.note
    made_up.folder(tmp_path / "data", ["more"])
    with pytest.raises(EnvmapError, match="look like splits, but more does not"):
        opened("folder", tmp_path / "data")


def test_no_picture_or_class_is_dropped_in_silence(tmp_path, capsys):
    root = made_up.folder(tmp_path, ["a", "b"], each=2)
    shutil.copy(root / "a/0.png", root / "a/no extension")
    shutil.copy(root / "a/0.png", root / "loose.png")
    (root / "a/README").write_text("not a picture")
    assert [path.name for path in class_folders(root)["a"]] == ["0.png", "1.png", "no extension"]
    assert "loose.png, which is in no class" in capsys.readouterr().err
    for link, target in ((root / "c", "absent"), (root / "a/loop", "loop")):
        link.symlink_to(target)
        with pytest.raises(EnvmapError, match=f"{link.name} is a link that leads nowhere"):
            class_folders(root)
        link.unlink()
