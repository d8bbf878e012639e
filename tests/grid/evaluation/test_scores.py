"""Metrics on cases worked on paper, the references, and the shipped mapper's targets."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from helpers import REPLAY, SMALL, stock_walk
from scipy import stats

import envmap
from envmap.agents.pairs import AgentPair
from envmap.config import EvalConfig
from envmap.grid.data.walk_readings import WalkReadings, sense_walk
from envmap.grid.evaluation.methods import WHOLE_WALK
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.views import Noisy
from envmap.grid.world.cells import CODES, EMPTY, WALL, to_kinds
from envmap.grid.world.sight import Window
from envmap.reports.metrics import bin_totals, estimate_mean, jackknife, pooled_calibration, share_right
from envmap.worlds.minigrid.references.bayes import Bayes, all_layouts
from envmap.worlds.minigrid.references.likelihoods import LogOdds, NoisyBayes
from envmap.worlds.registry import resolve_world


def test_intervals_are_students():
    values = np.array([0.2, 0.5, 0.9, 0.4])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    expected = {"mean": 0.5, "ci95": pytest.approx((high - low) / 2), "n": 4, "over": "tasks"}
    assert estimate_mean([*values, np.nan], "tasks") == expected
    assert jackknife(0.5, (values.sum() - values) / 3, "tasks") == expected  # for a mean the two agree
    assert estimate_mean([1.0], "seeds")["ci95"] is None
    assert estimate_mean([], "tasks")["mean"] is None


def test_ties_count_as_a_fair_draw():
    scores = np.array([[2, 1, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1], [np.nan] * 3])
    assert share_right(scores, np.zeros(5, int)) == pytest.approx((1 + 1 / 2 + 1 / 3) / 5)


def test_calibration_error_on_paper():
    # Two cells at 0.55 with one right, and two at 0.9 and 1.0 with one right: (0.1 + 0.9) / 4.
    tasks = [
        bin_totals(np.array([0.55, 1.0]), np.array([1, 1])),
        bin_totals(np.array([0.55, 0.9]), np.array([0, 0])),
    ]
    assert pooled_calibration(np.stack(tasks), "tasks")["mean"] == pytest.approx(0.25)


def test_crossing_has_the_known_number_of_layouts(crossing):
    grids, weights = all_layouts(crossing)
    assert len(grids) == 37_128
    assert weights.sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [SMALL, "MiniGrid-LavaCrossingS9N1-v0"])
def test_layouts_are_as_likely_as_stock_minigrid_makes_them(env_id):
    grids, weights = all_layouts(resolve_world(env_id))
    env, counts = gym.make(env_id).unwrapped, Counter()
    for seed in range(4000):
        env.reset(seed=seed)
        counts[to_kinds(env.grid.encode()).tobytes()] += 1
    observed = [counts[grid.tobytes()] for grid in grids]
    assert sum(observed) == 4000
    assert stats.chisquare(observed, 4000 * weights).pvalue > 0.001


def test_bayes_equals_brute_force_over_stock_minigrid():
    """Replays each walk in all 42 layouts of the smallest Crossing world, which are equally likely."""
    env_id = "MiniGrid-SimpleCrossingS9N1-v0"
    world, env = resolve_world(env_id), gym.make(env_id).unwrapped
    seeds = {stock_walk(env_id, seed, steps=0)[2].tobytes(): seed for seed in range(400)}.values()
    assert len(seeds) == 42
    (task,) = AgentPair.named(world, "shortest-path", "random").eval_tasks(
        EvalConfig(tasks=1, ways=3, queries=20), "test"
    )
    predictions = Bayes(world).predict([task], [2, WHOLE_WALK], paste=False)

    for way, walk in enumerate(task.walks):
        replays = {seed: stock_walk(env_id, seed, actions=walk.actions) for seed in seeds}
        early = np.array(
            [grids[0] for views, _, grids in replays.values() if np.array_equal(views[:2], walk.views[:2])]
        )
        share_as_drawn = (early == CODES[predictions.maps[2].kinds[way]]).all(axis=-1).mean(axis=0)
        np.testing.assert_allclose(predictions.maps[2].confidence[way], share_as_drawn)

        possible = [seed for seed, (views, *_) in replays.items() if np.array_equal(views, walk.views)]
        asked = np.concatenate([query.views for query in task.queries])
        shown = np.zeros(20)
        for seed in possible:
            env.reset(seed=seed)
            for n, (x, y, direction) in enumerate(task.poses.tolist()):
                env.agent_pos, env.agent_dir = (x, y), direction
                free = env.grid.get(x, y) is None and [x, y, direction] not in walk.poses.tolist()
                shown[n] += free and np.array_equal(env.gen_obs()["image"], asked[n])
        poses_left = 4 * (49 - 6 - 1) - (len(walk.first_visits) - 1)  # less the river and the goal
        np.testing.assert_allclose(predictions.scores[0][:, way], shown / len(possible) / poses_left)


@pytest.mark.slow
def test_the_shipped_mapper_lies_between_the_floor_and_the_ceiling():
    result = envmap.evaluate(
        "crossing", episodes=60, split="valid", whole_maps=False, against=["constant", "occupancy", "bayes"]
    )
    floor, occupancy, bayes = (result["against"][name] for name in ("constant", "occupancy", "bayes"))
    assert floor["recognition"]["mean"] == pytest.approx(0.1)
    assert result["seen_accuracy"]["mean"] > 0.9995
    assert occupancy["difference"]["recognition"]["mean"] > 0
    assert occupancy["difference"]["unseen_accuracy"]["mean"] > 0.1
    assert bayes["difference"]["recognition"]["mean"] > -0.02
    assert bayes["difference"]["unseen_accuracy"]["mean"] > -0.01
    assert max(result[f"calibration_error{when}"]["mean"] for when in ("", "_1_view", "_5_views")) < 0.03


@pytest.mark.slow
@pytest.mark.skipif(not REPLAY.exists(), reason="needs the replay of the POEM authors' agents, which is not shipped")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("constant", {"cell_accuracy": 82.9}),
        (
            "occupancy",
            {"recognition": 88.7, "cell_accuracy": 93.4, "unseen_accuracy": 83.8, "exact_maps": 0.6},
        ),
        ("bayes", {"recognition": 90.6, "cell_accuracy": 98.2, "unseen_accuracy": 95.6, "exact_maps": 73.1}),
    ],
)
def test_the_references_reproduce_an_independent_implementation(name, expected):
    result = envmap.evaluate(name, tasks=REPLAY)
    assert {key: 100 * result[key]["mean"] for key in expected} == pytest.approx(expected, abs=1)


def chance_of_a_noisy_reading(reading, view):
    """From the protocol's words, over the cells that `reading` shows. `view` hides nothing."""
    x, y = np.indices((7, 7))
    flip = np.minimum(0.1 + 0.05 * np.hypot(x - 3, y - 6), 0.45)
    flippable = np.isin(view[..., 0], (1, 2)) & np.isin(reading[..., 0], (1, 2))
    same = (reading == view).all(axis=2)
    chances = np.where(flippable, np.where(same, 1 - flip, flip), same)
    chances[3, 6] = 1
    return chances[reading[..., 0] > 0].prod()


def test_noisy_bayes_equals_brute_force_over_stock_minigrid():
    env_id = "MiniGrid-SimpleCrossingS9N1-v0"
    world = resolve_world(env_id)
    env = gym.make(env_id).unwrapped
    env.see_through_walls = True
    seeds = {stock_walk(env_id, seed, steps=0)[2].tobytes(): seed for seed in range(400)}.values()
    (task,) = AgentPair.named(world, "shortest-path", "random").eval_tasks(EvalConfig(tasks=1, ways=3), "test")
    maps = NoisyBayes(world, Noisy()).predict([task], [2], paste=False).maps[2]

    for way, walk in enumerate(task.walks):
        grids = []
        weights = np.ones(len(seeds))
        for n, seed in enumerate(seeds):
            env.reset(seed=seed)
            grids.append(env.grid.encode())
            for reading, (x, y, direction) in zip(sense_walk(Noisy(), walk), walk.poses[:2].tolist(), strict=False):
                env.agent_pos, env.agent_dir = (x, y), direction
                weights[n] *= chance_of_a_noisy_reading(reading, env.gen_obs()["image"]) * (not env.grid.get(x, y))
        as_drawn = (np.array(grids) == CODES[maps.kinds[way]]).all(axis=-1)
        np.testing.assert_allclose(maps.confidence[way], np.average(as_drawn, 0, weights), atol=1e-3)


def test_log_odds_on_paper(crossing):
    """Two readings of a wall and one of nothing, a cell ahead, where each is wrong with chance 0.15."""
    patches = np.zeros((3, 7, 7), np.uint8)
    patches[:, 3, 5] = [WALL, EMPTY, WALL]
    reference = LogOdds(crossing, Noisy())
    walk = WalkReadings(Readings(patches, Window.ahead(patches.shape[1]), np.tile((1, 1, 0), (3, 1))), np.array([3]))
    maps = reference.draw(reference.summarise(walk))
    odds = reference.shares[WALL, 2, 1] / reference.shares[EMPTY, 2, 1] * 0.85 / 0.15
    assert maps.kinds[0, 2, 1] == WALL
    assert maps.confidence[0, 2, 1] == pytest.approx(odds / (1 + odds), abs=1e-3)
