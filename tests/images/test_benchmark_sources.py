"""The sources that stream, the hierarchy sampler, and runs on several sources."""

import tracemalloc

import made_up_images as made_up
import numpy as np
import pytest
from helpers import SHARED_IMAGES

from envmap import EnvmapError
from envmap.core.seeding import rng_for
from envmap.images.config import DataConfig, EpisodeConfig
from envmap.images.data.datasets import open_images
from envmap.images.data.large_sources import grown_box
from envmap.images.data.pictures import Pool
from envmap.images.data.splits import classes_in, eligible_nodes, read_hierarchy
from envmap.images.tasks.samplers import sample_episode

STANDARD = EpisodeConfig("standard", 28)


def opened(source, data):
    return open_images(DataConfig(source, str(data)), STANDARD, ["test"])


def test_the_real_hierarchy_has_the_published_counts_and_episodes_take_whole_nodes():
    spec = SHARED_IMAGES / "splits/specs/ilsvrc_2012_dataset_spec.json"
    if not spec.exists():
        pytest.skip("needs Meta-Dataset's ILSVRC spec")
    graphs = read_hierarchy(spec)
    assert [len(classes_in(leaves)) for leaves in graphs.values()] == [712, 158, 130]
    assert [len(eligible_nodes(leaves)) for leaves in graphs.values()] == [113, 18, 15]
    nodes = eligible_nodes(graphs["test"])
    pool = Pool(dict.fromkeys(classes_in(graphs["test"]), range(40)), nodes=nodes)
    for number in range(40):
        names = set(sample_episode(pool, STANDARD, rng_for(number)).names)
        assert any(names <= set(node) and len(names) == min(50, len(node)) for node in nodes)


def test_coco_boxes_worked_on_paper():
    assert grown_box((10.2, 20.2, 10, 20), 100, 100) == (9, 18, 22, 43)  # from 9.2 to 21.2, and 18.2 to 42.2
    assert grown_box((0, 90, 50, 10), 100, 100)[::3] == (0, 100)
    assert grown_box((120, 5, 3, 3), 100, 100) is None


def test_quickdraw_opens_in_little_memory_however_many_drawings_it_has(tmp_path):
    made_up.quickdraw(tmp_path, rows=200_000)
    tracemalloc.start()
    images = opened("quickdraw", tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(images.pixels) == 3_000_000 > peak
    first = images.pools["test"].classes["the thing 12"][0]
    assert images.pixels[np.array([first, first + 7, first])].mean(axis=(1, 2, 3)).tolist() == [120, 0, 120]


def test_traffic_sign_episodes_do_not_follow_the_video(tmp_path):
    pool = opened("traffic-signs", made_up.traffic_signs(tmp_path).parent).pools["test"]
    assert list(map(len, pool.classes.values())) == [24] * 5
    queries = np.array([sample_episode(pool, STANDARD, rng_for(n)).images[-10:] for n in range(100)])
    assert (np.diff(queries // 12) == 0).mean() == pytest.approx(11 / 23, abs=0.06)


def test_a_streamed_picture_that_is_damaged_is_named(tmp_path):
    (made_up.mscoco(tmp_path) / "train2017/000000000001.jpg").write_bytes(b"no")
    with pytest.raises(EnvmapError, match=r"000000000001\.jpg is not a whole"):
        opened("mscoco", tmp_path).pixels[np.array([0])]


@pytest.mark.slow
def test_one_model_trains_on_all_and_is_scored_on_each(cli, tmp_path):
    for make in (made_up.birds, made_up.ilsvrc, made_up.quickdraw, made_up.traffic_signs):
        make(tmp_path / "data")
    train = ("fewshot", "train", "--data", "data", "--task", "standard", "--size", 28, "--steps", 4, "--width", 4)
    train += ("--set", "validation_episodes=2")
    assert cli.json(*train, "--source", "all", "--out", "all")["source"] == "ilsvrc,birds,quickdraw"
    assert "keeps traffic-signs out of training" in cli.error(*train, "--source", "birds,traffic_signs", "--out", "x")
    cli.json(*train, "--source", "Quickdraw, ilsvrc", "--out", "two")
    result = cli.json("fewshot", "eval", "two", "--episodes", 2)
    rows = result["sources"]
    seen = {"ilsvrc": True, "birds": False, "quickdraw": True, "traffic-signs": False}
    assert {name: row["seen"] for name, row in rows.items()} == seen
    assert result["accuracy"]["mean"] == pytest.approx(np.mean([row["accuracy"]["mean"] for row in rows.values()]))
    assert (
        rows["birds"]["accuracy"]
        == cli.json("fewshot", "eval", "two", "--episodes", 2, "--source", "birds")["accuracy"]
    )
    assert "83.55%" in cli.run("fewshot", "eval", "two", "--episodes", 1)[1]
