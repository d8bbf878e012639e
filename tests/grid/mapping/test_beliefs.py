"""The Python API and its rules of behaviour, on walks in stock MiniGrid."""

import copy
import pickle
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import (
    CROSSING,
    DOOR_KEY,
    ROOT,
    assert_same,
    believe,
    memory_to_spare,
    stock_readings,
    stock_walk,
    untrained,
)
from minigrid.core.world_object import Wall

import envmap
from envmap import EnvmapError
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.mapping.compiled_runner import SHARE, ConvRunner, MlpRunner
from envmap.grid.mapping.runner import Runner


@pytest.mark.parametrize("name", ["crossing", "crossing-protonet", "crossing-gru"])
@pytest.mark.parametrize("paste", [True, False])
def test_seen_cells_are_those_that_stock_saw_and_are_right(name, paste):
    mapper, env, seen = envmap.load(name), gym.make(CROSSING).unwrapped, np.zeros((11, 11), bool)
    obs, belief = env.reset(seed=3)[0], mapper.prior()
    for action in np.random.default_rng(0).choice(3, 60, p=[0.2, 0.2, 0.6]):
        belief = mapper.update(belief, obs["image"], envmap.pose_of(env))
        for x, y in product(range(11), repeat=2):
            seen[x, y] |= bool((at := env.relative_coords(x, y)) and obs["image"][at][0])
        estimate = mapper.decode(belief, paste=paste)
        assert np.array_equal(estimate.seen, seen)
        assert np.array_equal(estimate.grid[seen], env.grid.encode()[seen])
        obs = env.step(action)[0]
    assert estimate.grid.dtype == np.uint8
    assert estimate.confidence[seen].min() > 0.9
    # No distribution with this top probability has less entropy.
    assert (estimate.entropy >= -np.log(estimate.confidence) - 1e-5).all()
    assert estimate.entropy.max() > 0.1


def test_beliefs_are_values(mapper):
    views, poses, _ = stock_walk()
    belief, other = believe(mapper, views[:9], poses[:9]), believe(mapper, views[20:], poses[20:])
    copies = copy.deepcopy((belief, other, views))
    assert mapper.update(belief, views[-1], poses[-1]) != belief != mapper.merge(belief, other)
    assert mapper.reset(belief, True) == mapper.prior()
    estimate = mapper.decode(belief)
    assert estimate == copy.deepcopy(estimate) == pickle.loads(pickle.dumps(estimate)) != mapper.decode(other)
    estimate.seen[:], estimate.grid[:] = False, 0
    assert (belief, other) == copies[:2]
    assert np.array_equal(views, copies[2])


def test_facing_a_wall_adds_nothing(mapper):
    views, poses, _ = stock_walk(steps=0)
    assert believe(mapper, views.repeat(10_000, 0), poses.repeat(10_000, 0)) == believe(mapper, views, poses)


def test_a_batch_equals_its_members(mapper):
    walks = [stock_walk(seed=seed, steps=15) for seed in range(3)]
    views, poses = (np.stack([walk[part] for walk in walks], axis=1) for part in (0, 1))
    beliefs = believe(mapper, views, poses, mapper.prior(batch=3))
    estimates, scores = (
        mapper.decode(beliefs),
        mapper.score(beliefs, views.swapaxes(0, 1), poses.swapaxes(0, 1)),
    )
    for n, walk in enumerate(walks):
        single = believe(mapper, *walk[:2])
        assert_same(beliefs[n], single)
        np.testing.assert_allclose(estimates.confidence[n], mapper.decode(single).confidence, atol=1e-4)
        np.testing.assert_allclose(scores[n], mapper.score(single, *walk[:2]), rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(mapper.score(beliefs, views[4], poses[4]), scores[:, 4], rtol=1e-3, atol=1e-3)
    assert list(mapper.reset(beliefs, [False, True, False])) == [beliefs[0], mapper.prior(), beliefs[-1]]
    assert_same(mapper.merge(mapper.prior(batch=3), beliefs), beliefs)


def test_a_large_batch_draws_what_its_members_do(mapper):
    views, poses, _ = stock_walk(steps=19)
    beliefs = mapper.reset(mapper.update(mapper.prior(batch=20), views, poses), np.arange(20) == 3)
    singles = [mapper.decode(belief, paste=False).entropy for belief in beliefs]
    np.testing.assert_allclose(mapper.decode(beliefs, paste=False).entropy, singles, atol=1e-3)


def test_the_highest_score_names_the_source(mapper):
    beliefs = [believe(mapper, *stock_walk(seed=seed, steps=200)[:2]) for seed in range(5)]
    for seed in range(5):
        views, poses, _ = stock_walk(seed=seed, steps=100, walk_seed=99)
        assert np.argmax([mapper.score(belief, views, poses).sum() for belief in beliefs]) == seed


@pytest.mark.parametrize("name", ["crossing", "crossing-protonet", "crossing-gru"])
@pytest.mark.parametrize("paste", [True, False])
def test_newer_evidence_wins(name, paste):
    mapper, env = envmap.load(name), gym.make(CROSSING).unwrapped
    views, poses, grids = stock_walk(seed=0, steps=200)
    old, x, y = believe(mapper, views, poses), 1, 2
    env.reset(seed=0)
    env.grid.set(x, y, None if env.grid.get(x, y) else Wall())
    view, changed = env.gen_obs()["image"], env.grid.encode()[x, y]

    def shown(belief):
        return mapper.decode(belief, paste=paste).grid[x, y].tolist()

    assert shown(mapper.update(old, view, poses[0])) == changed.tolist() != shown(old)
    if name != "crossing-gru":
        new = mapper.update(mapper.prior(), view, poses[0])
        assert shown(mapper.merge(old, new)) == changed.tolist()
        assert shown(mapper.merge(new, old)) == grids[0][x, y].tolist()


def test_a_mapper_in_use_can_be_sent_to_another_process(mapper):
    views, poses, _ = stock_walk(steps=5)
    estimate, sent = mapper.decode(believe(mapper, views, poses)), pickle.loads(pickle.dumps(mapper))
    assert sent.decode(believe(sent, views, poses)) == estimate


@pytest.mark.parametrize(
    "model", ["crossing", "crossing-protonet", "crossing-pixels", "four-rooms", "door-key", "oblong"]
)
def test_the_compiled_network_is_used_and_equals_plain_torch(model):
    oblong = "MiniGrid-DistShift1-v0"
    fast, plain = (
        envmap.Mapper(untrained(env_id=oblong)) if model == "oblong" else envmap.load(model, "cpu") for _ in "ab"
    )
    plain._runner = Runner(unwrap_mapper(plain).network)
    assert type(unwrap_mapper(fast)) is MlpRunner
    actions = np.random.default_rng(0).choice([0, 1, 2, 2, 3, 5], 30)
    views, poses, _ = stock_readings(fast.sensor, unwrap_mapper(fast).network.manifest.world.env_id, actions=actions)
    for steps in (0, 1, 31):
        ours, theirs = (believe(mapper, views[:steps], poses[:steps]) for mapper in (fast, plain))
        assert_same(ours, theirs)
        found, expected = (unwrap_mapper(each).run_decoder(ours._known.state, fast.size) for each in (fast, plain))
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("model", ["minigrid", "multi-room", "crossing-noisy", "protonet", "habits", "own"])
def test_the_compiled_conv_form_is_used_and_equals_plain_torch(model):
    options = {"protonet": {"learner": "protonet"}, "habits": {"habits": True, "edge_terms": True}}
    if model in options:
        network = untrained(env_id="MiniGrid-DistShift1-v0", form="conv", **options[model])
        for weights in network.parameters():  # some start at zero, which would hide a fault
            weights.data += 0.05 * torch.randn(weights.shape, generator=torch.Generator().manual_seed(0))
        fast, plain = (envmap.Mapper(network) for _ in "ab")
    else:
        fast, plain = (
            envmap.load(ROOT / "tests/fixtures/v2/forest-mapper" if model == "own" else model, "cpu") for _ in "ab"
        )
    plain._runner = Runner(unwrap_mapper(plain).network)
    assert type(unwrap_mapper(fast)) is ConvRunner
    world = unwrap_mapper(fast).network.manifest.world
    rng = np.random.default_rng(0)
    if model == "own":
        views = rng.integers(len(fast.classes), size=(31, *world.described.reading.shape))
        poses = rng.integers(world.size, size=(31, 2))
    else:
        views, poses, _ = stock_readings(fast.sensor, world.env_id, actions=rng.choice([0, 1, 2, 2, 3, 5], 30))
    for steps in (0, 1, 31):
        ours, theirs = (believe(mapper, views[:steps], poses[:steps], size=world.size) for mapper in (fast, plain))
        assert_same(ours, theirs)
        found, expected = (unwrap_mapper(each).run_decoder(ours._known.state, world.size) for each in (fast, plain))
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_large_batch_equals_one_belief_at_a_time(mapper):
    views, poses, _ = stock_walk(steps=130)
    maps = mapper.decode(mapper.update(mapper.prior(batch=len(views)), views, poses))
    alone = [mapper.decode(mapper.update(mapper.prior(), *each)).entropy for each in zip(views, poses, strict=True)]
    assert len(views) > 2 * SHARE
    assert len(views) % SHARE
    np.testing.assert_allclose(maps.entropy, alone, atol=1e-4)


def test_the_gru_says_that_it_cannot_merge():
    gru = envmap.load("crossing-gru")
    with pytest.raises(EnvmapError, match="gru cannot merge"):
        gru.merge(gru.prior(), gru.prior())


def test_a_saved_belief_carries_on_and_never_grows(mapper, tmp_path):
    views, poses, _ = stock_walk(steps=200)
    early, late, batch = (
        believe(mapper, views[:1], poses[:1]),
        believe(mapper, views, poses),
        mapper.prior(batch=2),
    )
    for name, belief in (("early", early), ("late", late), ("batch", batch)):
        belief.save(tmp_path / name)
        assert envmap.load("crossing", "cpu").load_belief(tmp_path / name) == belief
    assert believe(mapper, views[1:], poses[1:], mapper.load_belief(tmp_path / "early")) == late
    assert (tmp_path / "early").stat().st_size == (tmp_path / "late").stat().st_size
    with pytest.raises(EnvmapError, match="another mapper"):
        envmap.load("crossing-gru").load_belief(tmp_path / "late")
    (tmp_path / "late").write_bytes((tmp_path / "late").read_bytes()[:-9])
    with pytest.raises(EnvmapError, match="cut off"):
        mapper.load_belief(tmp_path / "late")


VIEW = stock_walk(steps=0)[0][0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.update(m.prior(), np.zeros((56, 56, 3), np.uint8), (1, 1, 0)), "not an RGB"),
        (lambda m: m.update(m.prior(), VIEW[1:6, 2:], (1, 1, 0)), "view size 7"),
        (lambda m: m.update(m.prior(), VIEW + 20, (1, 1, 0)), "Unknown cell code"),
        (lambda m: m.update(m.prior(), VIEW / 3, (1, 1, 0)), "whole numbers"),
        (lambda m: m.update(m.prior(), {"image": VIEW}, (1, 1, 0)), "is a dict"),
        (lambda m: m.update(m.prior(), VIEW, (11, 1, 0)), "outside the 11x11"),
        (lambda m: m.update(m.prior(), VIEW, (1, -1, 0)), "outside the 11x11"),
        (lambda m: m.update(m.prior(), VIEW, (1, 1, 4)), "direction"),
        (lambda m: m.update(m.prior(), VIEW, (1, 1)), "A pose is"),
        (lambda m: m.update(m.prior(), VIEW, None), "arrays of numbers"),
        (lambda m: m.update(m.prior(batch=2), VIEW, (1, 1, 0)), "takes n views"),
        (lambda m: m.decode(None), "Expected a belief"),
        (lambda m: m.decode(envmap.load("crossing-gru").prior()), "another mapper"),
        (lambda m: m.merge(m.prior(), m.prior(batch=2)), "batch sizes"),
        (lambda m: m.reset(m.prior(batch=2), [True]), "for each belief"),
        (lambda m: m.prior(size=(9, 9)), "size"),
        (lambda m: m.prior(batch=0), "batch must"),
        (lambda m: m.prior(batch=10**7), "to 1109237,"),
        (lambda m: envmap.load("minigrid").prior((128, 128), batch=10**5), "to 8192,"),
        (lambda m: m.reset(m.prior(batch=2), [True, [False]]), "ragged"),
        (lambda m: envmap.load(None), "model must be"),
        (lambda m: envmap.load("x" * 300), "too long"),
        (lambda m: m.prior().save(None), "path must be"),
        (lambda m: m.load_belief("absent"), "no such file"),
        (lambda m: envmap.MapWrapper(gym.make(CROSSING, agent_view_size=5), m), "view size 7"),
        (lambda m: envmap.MapWrapper(gym.make(DOOR_KEY), m), "11x11"),
        (lambda m: envmap.MapWrapper(gym.make("CartPole-v1"), m), "not a MiniGrid"),
        (lambda m: envmap.pose_of(gym.make(CROSSING)), "reset"),
        (lambda m: envmap.load("crosing"), "Did you mean crossing"),
        (lambda m: envmap.load("crossing", device="cuda:99"), "no 'cuda:99' device"),
    ],
)
def test_bad_input_is_named(mapper, call, message):
    with pytest.raises(EnvmapError, match=message):
        call(mapper)


def test_tensors_of_any_type_serve_as_views_poses_and_masks(mapper):
    expected = mapper.update(mapper.prior(), VIEW, (1, 1, 0))
    pose = torch.tensor([1.0, 1.0, 0.0], requires_grad=True)
    for dtype in (torch.bfloat16, torch.float16, torch.float64):
        view = torch.tensor(VIEW, dtype=dtype, requires_grad=True)
        assert (
            mapper.update(mapper.prior(), view, pose)
            == mapper.update(mapper.prior(), list(view), list(pose))
            == expected
        )
    assert mapper.reset(expected, pose[0]) == mapper.prior()


def test_a_batch_within_the_limit_but_beyond_the_memory_gets_a_plain_error(mapper):
    with memory_to_spare(2**28), pytest.raises(EnvmapError, match="more memory"):
        mapper.prior(batch=10**6)


@pytest.mark.parametrize("size", [(64, 64), (40, 70)])
def test_the_compiled_unet_draws_what_torch_does(size):
    mapper = envmap.load("crafter")
    rng = np.random.default_rng(0)
    known = believe(mapper, rng.integers(256, size=(30, 49, 63, 3)), rng.integers(40, size=(30, 2)), size=size)._known
    fast = unwrap_mapper(mapper)
    found, expected = (runner.run_decoder(known.state, size) for runner in (fast, Runner(fast.network)))
    assert type(fast) is not Runner
    np.testing.assert_allclose(found, expected, atol=1e-4)
