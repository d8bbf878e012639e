"""Any size, any view, any id, and envs of the user's own."""

import json
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLUTTER, DOOR_KEY, ROOT, believe, stock_walk
from minigrid.core.world_object import Ball
from minigrid.envs import EmptyEnv
from PIL import Image

import envmap
from envmap import EnvmapError
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.mapping.skip_unseen import skip_unseen
from envmap.grid.world.cells import WALKABLE, to_kinds
from envmap.grid.world.sight import Window, look
from envmap.workflows.maps import render as rendering
from scripts.results import every_env

UNWATCHED = ("--set", "validations=0", "--set", "validation_tasks=8")

SAMPLE_IDS = [
    "BabyAI-BossLevel-v0",  # prints during reset
    "BabyAI-PutNextS5N2Carrying-v1",  # starts with something in hand
    "MiniGrid-DistShift1-v0",
    "MiniGrid-Dynamic-Obstacles-16x16-v0",
    "MiniGrid-GoToDoor-5x5-v0",
    "MiniGrid-LockedRoom-v0",
    "MiniGrid-MemoryS13Random-v0",
    "MiniGrid-ObstructedMaze-2Dlhb-v1",
    "MiniGrid-Playground-v0",
]


@pytest.fixture(scope="module")
def general():
    return envmap.load("minigrid", "cpu")


@pytest.mark.parametrize("env_id", SAMPLE_IDS)
def test_a_random_walk_is_mapped_in_a_sample_of_ids(general, env_id):
    cells, pasted, decoded = every_env.cells_in_view(general, env_id)
    assert pasted == cells > 100
    assert decoded >= 0.995 * cells


@pytest.mark.parametrize(("width", "height", "view_size"), [(4, 5, 3), (21, 6, 5), (64, 64, 15), (128, 9, 31)])
def test_the_general_mapper_takes_any_grid_and_view(general, width, height, view_size):
    views, poses, grids = stock_walk(CLUTTER, width=width, height=height, agent_view_size=view_size, steps=30)
    belief = believe(general, views, poses, size=(width, height))
    for paste, least in ((True, 1), (False, 0.99)):
        estimate = general.decode(belief, paste=paste)
        assert estimate.grid.shape == (width, height, 3)
        assert (estimate.grid == grids[-1]).all(axis=2)[estimate.seen].mean() >= least


def test_a_cell_still_decodes_after_hundreds_of_views(general):
    grid = stock_walk(CLUTTER, steps=0, width=18, height=18)[2][0]
    poses = np.array([(x, y, d) for x, y in np.argwhere(WALKABLE[to_kinds(grid)]) for d in range(4)])
    views = look(to_kinds(grid)[None], np.zeros(len(poses)), poses, Window.ahead(15), see_through=True)
    assert (general.decode(believe(general, views, poses, size=(18, 18)), paste=False).grid == grid).mean() > 0.995


def test_agents_with_different_views_merge_and_save(general, tmp_path):
    near, far = (stock_walk(DOOR_KEY, steps=n, walk_seed=n, agent_view_size=n)[:2] for n in (3, 9))
    merged = general.merge(*(believe(general, *walk, size=(8, 8)) for walk in (near, far)))
    fresh = [n for n, pose in enumerate(far[1].tolist()) if pose not in near[1].tolist()]
    in_turn = believe(general, far[0][fresh], far[1][fresh], believe(general, *near, size=(8, 8)))
    np.testing.assert_allclose(merged._known.state.global_, in_turn._known.state.global_, rtol=1e-3, atol=1e-3)
    grid, estimate = stock_walk(DOOR_KEY, steps=0)[2][0], general.decode(merged, paste=False)
    assert np.array_equal(estimate.grid[estimate.seen], grid[estimate.seen])
    merged.save(tmp_path / "belief")
    assert general.load_belief(tmp_path / "belief") == merged


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "model"),
    [
        ("MiniGrid-FourRooms-v0", "four-rooms"),
        (DOOR_KEY, "door-key"),
        ("MiniGrid-MultiRoom-N4-S5-v1", "multi-room"),
        ("BabyAI-GoToRedBall-v0", "minigrid"),
    ],
)
def test_demo_picks_a_mapper_for_the_env(cli, env_id, model, monkeypatch):
    monkeypatch.setattr(rendering, "render", partial(rendering.render, steps=4))
    result = cli.json("demo", "--env", env_id)
    assert (result["model"], result["agent"]) == (model, "frontier")
    with Image.open("map.gif") as gif:
        assert gif.n_frames == result["steps"] + 1


def test_a_world_of_one_layout_maps_with_a_note(cli):
    result = cli.json("eval", "minigrid", "--env", "MiniGrid-Empty-6x6-v0", "--episodes", 2)
    assert "too few layouts" in result["note"]
    assert result["ways"] == result["layouts"] == 1
    assert result["recognition"]["mean"] is None
    assert "recognition means nothing" in result["note"]


@pytest.mark.slow
def test_an_own_env_is_learnt_and_imported_only_when_named(cli, tmp_path, monkeypatch):
    source = (ROOT / "examples/clutter.py").read_text()
    noisy = source.replace("Clutter-v0", "Mine-v0").replace("self.place_agent()", "print('hi'); self.place_agent()")
    (tmp_path / "mine.py").write_text(noisy)
    monkeypatch.setattr(sys, "path", list(sys.path))
    env, size = ("--env", "mine:Mine-v0"), json.dumps({"width": 6, "height": 5, "max_steps": 15})
    result = cli.json("train", *env, "--env-args", size, "--form", "conv", "--steps", 200, "--out", "run", *UNWATCHED)
    assert result["seen_accuracy"]["mean"] > 0.9

    del sys.modules["mine"], gym.registry["Mine-v0"]
    assert "--env mine:Mine-v0" in cli.error("eval", "run")
    assert envmap.load("run").size is None
    assert "mine" not in sys.modules
    assert cli.json("render", "run", *env, "--out", "walk.gif")["env"] == "mine:Mine-v0"
    del sys.modules["mine"], gym.registry["Mine-v0"]


@pytest.mark.slow
def test_a_mix_of_worlds_trains_one_mapper(cli):
    worlds = "MiniGrid-LavaGapS5-v0,MiniGrid-Fetch-6x6-N2-v0"
    assert cli.json("train", "--env", worlds, "--steps", 120, "--out", "run", *UNWATCHED)["env"] == worlds
    for env_id in worlds.split(","):
        assert cli.json("eval", "run", "--env", env_id, "--episodes", 2)["seen_accuracy"]["mean"] > 0.85
    assert "--form conv" in cli.error("train", "--env", worlds, "--form", "mlp", "--out", "other")


class Beacon(Ball):
    def encode(self):
        return 40, 0, 0


class Beacons(EmptyEnv):
    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.grid.set(2, 1, Beacon())


def test_a_custom_object_is_told_which_codes_are_free(general, cli, monkeypatch):
    monkeypatch.setitem(gym.registry, "Beacons-v0", gym.envs.registration.EnvSpec("Beacons-v0", Beacons))
    with pytest.raises(EnvmapError, match=r"\(40, 0, 0\).*11 to 18"):
        envmap.MapWrapper(gym.make("Beacons-v0"), general).reset()
    assert "(40, 0, 0)" in cli.error("train", "--env", "Beacons-v0", "--out", "run")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.prior(), "must be told"),
        (lambda m: m.prior((1025, 9)), "from 3 to 1024"),
        (lambda m: m.prior(8), "width, height"),
        (lambda m: m.update(m.prior((8, 8)), np.zeros((56, 56, 3), np.uint8), (1, 1, 0)), "not an RGB"),
        (lambda m: m.update(m.prior((8, 8)), np.full((35, 35, 3), 100, np.uint8), (1, 1, 0)), "not pixels"),
        (lambda m: m.merge(m.prior((8, 8)), m.prior((8, 9))), "differ in size"),
        (lambda m: envmap.MapWrapper(gym.make("MiniGrid-Empty-5x5-v0", size=1030), m), "from 3 to 1024"),
    ],
)
def test_bad_input_is_named(general, call, message):
    with pytest.raises(EnvmapError, match=message):
        call(general)


@pytest.mark.parametrize("size", [(64, 47), (20, 81)])
def test_a_large_map_with_unseen_lines_skipped_equals_the_whole_one(size, monkeypatch):
    mapper = envmap.load("minigrid", "cpu")
    views, poses, _ = stock_walk(steps=5)
    belief = believe(mapper, [*views, views[0]], [*poses, (size[0] // 2, size[1] - 25, 1)], size=size)
    small, _ = skip_unseen(unwrap_mapper(mapper).network, belief._known)
    assert small.record.cells.size < size[0] * size[1]
    found = mapper.decode(belief, paste=False)
    monkeypatch.setattr("envmap.grid.mapping.runner.skip_unseen", lambda network, known: (known, None))
    whole = mapper.decode(belief, paste=False)
    assert np.array_equal(found.seen, whole.seen)
    assert np.array_equal(found.grid, whole.grid)
    np.testing.assert_allclose(found.entropy, whole.entropy, atol=1e-4)
    np.testing.assert_allclose(found.probability("wall"), whole.probability("wall"), atol=1e-4)
