"""Samplers against their definitions, and batched augmentations against torchvision's."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import functional as stock

from envmap.core.seeding import rng_for
from envmap.images.config import EpisodeConfig, PracticeConfig
from envmap.images.data.cache import Rows
from envmap.images.data.pictures import Pool, check_pool
from envmap.images.model.encoders import flip_proof, grain
from envmap.images.tasks import views
from envmap.images.tasks.samplers import sample_episode, varying_shots
from envmap.images.tasks.views import Canvas, TaskMaker, build_task, whole_views
from envmap.images.transforms import augmentations
from envmap.images.transforms.geometry import distort

CROPS = torch.rand(24, 3, 14, 14, generator=torch.Generator().manual_seed(0))


def pool_of(sizes, name=str, by_alphabet=False):
    rows = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return Pool({name(n): own for n, own in enumerate(rows)}, by_alphabet)


def episodes(pool, config, count):
    return [sample_episode(pool, config, rng_for(n)) for n in range(count)]


def test_meta_datasets_shots_on_paper():
    # 10, 30 and 190 images are left, so the budget is 6 + 16 + 51. Weights 40, 40, 200 share 70 of it.
    shots = varying_shots(np.array([20, 40, 200]), 10, 0.5, np.log([2, 1, 1]) + 1e-9 * np.arange(3)[::-1])
    assert shots.tolist() == [10, 11, 50]  # 11 capped at the 10 left; 10 + 1; just under 50, floored, + 1
    assert varying_shots(np.full(50, 500), 10, 0.99, np.zeros(50)).sum() <= 500
    assert varying_shots(np.full(5, 20), 10, 0.0, np.zeros(5)).tolist() == [1] * 5


@pytest.mark.slow
def test_standard_episodes_follow_meta_dataset():
    pool, ways = pool_of([7, *range(20, 200, 3)]), Counter()
    for episode in episodes(pool, EpisodeConfig("standard", 126), 1000):
        sizes = [len(pool.classes[name]) for name in episode.names]
        shots, queries = (np.bincount(part) for part in np.split(episode.labels, [episode.support]))
        assert len(set(episode.images)) == len(episode.images)
        assert len(set(episode.names)) == len(shots)
        assert set(queries) == {3 if 7 in sizes else 10}
        assert shots.min() >= 1
        assert shots.sum() <= 500
        assert all(
            image in pool.classes[episode.names[way]]
            for image, way in zip(episode.images[::9], episode.labels[::9], strict=True)
        )
        ways[len(shots)] += 1
    assert sorted(ways) == list(range(5, 51))
    assert stats.chisquare(list(ways.values())).pvalue > 0.001


def test_omniglot_keeps_to_one_alphabet_drawn_evenly():
    pool = pool_of([20] * 46, lambda n: f"{'small' if n < 6 else 'large'}/{n}", by_alphabet=True)
    drawn = [{name[:5] for name in e.names} for e in episodes(pool, EpisodeConfig("standard", 126), 400)]
    assert all(len(alphabets) == 1 for alphabets in drawn)
    assert 160 < drawn.count({"small"}) < 240


def test_fixed_ways_and_shots():
    (episode,) = episodes(pool_of([8] * 9), EpisodeConfig("standard", 126, ways=3, shots=5), 1)
    assert episode.labels.tolist() == [0] * 5 + [1] * 5 + [2] * 5 + [0] * 3 + [1] * 3 + [2] * 3


@pytest.mark.parametrize(("crops", "expected"), [("random", 0.87), ("disjoint", 0)])
def test_partial_episodes_overlap_as_much_as_the_protocol_says(crops, expected):
    ways, overlaps = set(), []
    for episode in episodes(pool_of([9] * 9), EpisodeConfig("partial", 84, crops), 150):
        ways.add(count := len(set(episode.images)))
        support, queries = (part.reshape(count, -1, 2) for part in np.split(episode.corners, [episode.support]))
        assert (support.shape[1], queries.shape[1]) == (
            18,
            2,
        )
        assert 0 <= episode.corners.min() < episode.corners.max() <= 70
        others = support if crops == "random" else support.reshape(1, -1, 2)
        overlaps += (np.abs(queries[:, :, None] - others[:, None]) < 14).all(axis=3).any(axis=2).ravel().tolist()
    assert ways == {5, 10, 15, 20, 25}
    assert np.mean(overlaps) == pytest.approx(expected, rel=0.03)


def test_crops_are_placed_where_they_were_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(views, "augment", lambda crops, *_: crops)
    pixels = rng_for(0).integers(256, size=(9, 28, 28, 3), dtype=np.uint8)
    pixels.tofile(tmp_path / "rows")
    (episode,) = episodes(pool_of([9]), EpisodeConfig("partial", 28), 1)
    maker = TaskMaker(Rows(tmp_path / "rows", pixels.shape, np.uint8), torch.device("cpu"), Canvas(28))
    queries = maker(episode, rng_for(0)).queries
    under = torch.tensor(pixels[episode.images[episode.support :]]).flatten(1, 2) / 255
    assert (
        queries.patches.permute(0, 2, 3, 1).flatten(0, 2).equal(under[queries.placement.view, queries.placement.cell])
    )


def test_jitter_equals_torchvisions_in_every_order():
    operations = (stock.adjust_brightness, stock.adjust_contrast, stock.adjust_saturation, stock.adjust_hue)
    changes = rng_for(0).uniform(-augmentations.STRENGTHS, augmentations.STRENGTHS, (24, 4))
    orders = np.array([order for order in np.ndindex(4, 4, 4, 4) if len(set(order)) == 4])
    for found, crop, change, order in zip(
        augmentations.jitter(CROPS, changes, orders), CROPS, changes, orders, strict=True
    ):
        for n in order:
            crop = operations[n](crop, change[n] + (n != 3))
        torch.testing.assert_close(found, crop, atol=1e-4, rtol=0)


def test_blur_and_grey_equal_torchvisions():
    found = augmentations.blur(CROPS[:2], torch.tensor([0.4, 1.7]).view(2, 1, 1, 1))
    torch.testing.assert_close(
        found, torch.stack([stock.gaussian_blur(CROPS[n], 3, s) for n, s in enumerate((0.4, 1.7))])
    )
    torch.testing.assert_close(augmentations.grey(CROPS), stock.rgb_to_grayscale(CROPS))


def test_each_crop_gets_its_own_draw_at_the_papers_rates():
    crop = CROPS[0]
    out = augmentations.augment(crop.repeat(4000, 1, 1, 1), 1, rng_for(0))
    same, flipped, greyed = (
        each.flatten(1).all(dim=1).float().mean() for each in (out == crop, out == crop.flip(2), out[:, 0] == out[:, 1])
    )
    assert (same, flipped, greyed) == pytest.approx((0.7 * 0.8 * 0.5 * 0.8, 0.7 * 0.8 * 0.5 * 0.8, 0.2), abs=0.025)


def test_the_local_inputs_ignore_flips():
    for function in (flip_proof, lambda crops: grain(crops)[0]):
        torch.testing.assert_close(function(CROPS), function(CROPS.flip(3)), atol=1e-4, rtol=0)


def test_a_fixed_number_of_ways_spans_the_alphabets():
    pool = pool_of([20] * 12, lambda n: f"{n // 6}/{n}", by_alphabet=True)
    config = EpisodeConfig("standard", 126, ways=8)
    check_pool(pool, config, "two alphabets of six")
    assert all(len(episode.names) == 8 for episode in episodes(pool, config, 5))


def test_a_distortion_pads_by_the_border():
    views = whole_views(torch.full((4, 32, 32, 3), 200, dtype=torch.uint8))
    task = build_task(views, views, torch.zeros(8, dtype=torch.long), 1)
    moved = distort(task, True, PracticeConfig(warp=0.05), rng_for(0))
    torch.testing.assert_close(moved.queries.patches, torch.full((4, 3, 32, 32), 200 / 255))
