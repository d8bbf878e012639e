"""Memory Maze: its files, its scores and its game. The game is played in the ray maze, which needs no MuJoCo."""

import math
import os
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from ray_game import RAY_MAPPER, RayGame

import envmap
from envmap.grid.mapping.loading import open_runner
from envmap.grid.world.cells import FIRST_CLASS
from envmap.grid.world.objects import find_places, objects_error, walls_right
from envmap.workflows.maps.agents import score_agent
from envmap.worlds.memory_maze import env as maze_env
from envmap.worlds.memory_maze.agent import TargetSeeker
from envmap.worlds.memory_maze.layouts import draw_layout, read_episode, to_poses
from envmap.worlds.registry import resolve_world

WALK = Path(__file__).parents[2] / "fixtures/memory-maze/walk.npz"
needs_mujoco = pytest.mark.skipif(
    not (find_spec("memory_maze") and (find_library("OSMesa") or os.environ.get("DISPLAY"))),
    reason="needs the memory-maze extra, and OSMesa or a display",
)


@pytest.mark.slow
def test_the_benchmarks_files_are_imported_and_probed(cli):
    """Worked on paper: its row 0 is the bottom, 1 is free, and an action comes before its picture."""
    Path("files").mkdir()
    layouts = np.random.default_rng(0).integers(2, size=(240, 3, 3))
    layouts[0] = [[1, 1, 1], [1, 1, 1], [1, 1, 0]]
    for number, layout in enumerate(layouts):
        arrays = {"agent_pos": [(0.5, 0.25)] * 3, "agent_dir": [(0, 1)] * 3, "action": np.eye(6)[[0, 3, 5]]}
        np.savez(f"files/{number:03}.npz", image=np.zeros((3, 64, 64, 3), np.uint8), maze_layout=layout, **arrays)
    assert cli.json("import", "files", "--out", "data")["episodes"] == 240
    first = envmap.read_episodes("data")[0]
    assert np.argwhere(first.layout).tolist() == [[2, 0]]
    np.testing.assert_allclose(first.poses[0], (0.5, 2.75, -math.pi / 2), rtol=1e-6)
    assert first.actions.tolist() == [3, 5]
    np.savez("features.npz", *[np.tile(layout.ravel(), (3, 1)) for layout in layouts])
    probes = cli.json("probe", "--features", "features.npz", "--episodes", "data", "--probe-steps", 150)["probes"]
    assert probes["linear"]["second_half_accuracy"]["mean"] > 0.9
    assert probes["pose"]["second_half_accuracy"]["mean"] < 0.7
    Path("files/007.npz").write_bytes(Path("files/007.npz").read_bytes()[:200])
    assert "007.npz is damaged" in cli.error("import", "files", "--out", "other")
    assert not Path("other").exists()


def test_a_missing_renderer_gets_one_line(cli, monkeypatch):
    monkeypatch.setattr(maze_env, "require_extra", lambda *names: None)
    monkeypatch.setattr(maze_env, "find_library", lambda name: None)
    monkeypatch.setattr(os, "environ", {**os.environ, "MUJOCO_GL": "osmesa"})
    assert "apt install libosmesa6" in cli.error("collect", "--env", "memory-maze-9x9", "--out", "data")


@pytest.mark.slow
def test_imported_targets_are_classes_and_a_mapper_of_walls_takes_them_for_floor(cli):
    arrays = dict(np.load(WALK))
    y, x = np.argwhere(arrays["maze_layout"] == 1)[[0, 7, 20]].T
    np.savez(
        "walk.npz", **arrays | {"targets_pos": np.tile(np.column_stack([x, y]) + 0.5, (len(arrays["image"]), 1, 1))}
    )
    cli.json("import", "walk.npz", "--out", "targets")
    np.savez("walk.npz", **{name: array for name, array in arrays.items() if name != "targets_pos"})
    cli.json("import", "walk.npz", "--out", "walls")
    layout = envmap.read_episodes("targets")[0].layout
    assert layout[x, len(layout) - 1 - y].tolist() == [2, 3, 4]
    with_targets, without = (envmap.evaluate("memory-maze", data=name) for name in ("targets", "walls"))
    assert with_targets["cell_accuracy"] == without["cell_accuracy"]
    scores = envmap.evaluate("memory-maze-targets", data="targets")
    assert scores["classes"]["wall"]["recall"]["mean"] > 0.5
    assert scores["classes"]["red"]["recall"]["mean"] == 0  # there is no ball where we put it
    assert scores["classes"]["salmon"]["recall"]["n"] == 0
    assert scores["objects_error"]["mean"] > 1


def test_the_offline_scores_are_as_worked_on_paper():
    floor, wall, red, green = FIRST_CLASS + np.arange(4)
    truth = np.array([[floor, floor, floor, wall, wall, red]])  # 2x3, so that red is at (1, 2)
    assert walls_right(np.array([[green, floor, wall, wall, red, floor]]), truth).tolist() == [[1, 1, 0, 1, 0, 1]]
    chances = np.zeros((1, 3, 6))
    chances[0, 2, [0, 5]] = 0.2, 0.5  # odds of 1 to 4, and of 1
    places = find_places(chances, np.array([floor, wall, red]), (2, 3))
    np.testing.assert_allclose(places[0, 2], (0.8, 1.6))
    np.testing.assert_allclose(objects_error(places, truth, (2, 3)), [0.2**2 + 0.4**2])


@pytest.mark.slow
def test_the_game_is_played_in_the_ray_maze(tmp_path):
    world = resolve_world(RayGame())
    seekers = {
        told: TargetSeeker(runner=open_runner(RAY_MAPPER), told=told) for told in ("nothing", "poses", "the maze")
    }
    returns = {
        name: score_agent(agent, world, 4, "test", 0)["return"]["mean"]
        for name, agent in (seekers | {"random": world.agents["random"]}).items()
    }
    assert returns["the maze"] > 2 + returns["random"]
    assert min(returns["poses"], returns["nothing"]) > 1 + returns["random"]

    film = envmap.render(RAY_MAPPER, tmp_path / "game.gif", env=RayGame(), agent="memory-maze", steps=5)
    assert Image.open(film["out"]).n_frames == 6

    result = envmap.evaluate(RAY_MAPPER, RayGame(), episodes=8, support="random", against="constant")
    assert result["against"]["constant"]["difference"]["second_half_accuracy"]["mean"] > 0.03


def test_the_shipped_agent_needs_only_pictures():
    agent = envmap.load_agent("memory-maze")
    assert agent.estimate is None
    pictures = read_episode(WALK)["readings"]
    assert {agent(picture) for picture in pictures[:8]} <= set(range(6))
    assert min(agent.estimate.origin) < 0 < agent.estimate.probability("wall")[agent.estimate.seen].max()
    agent.reset()
    assert agent.estimate is None
    with pytest.raises(envmap.EnvmapError, match="shape"):
        agent(pictures[0, :32])


@needs_mujoco
@pytest.mark.slow
def test_the_benchmarks_own_gym_id_names_the_game():
    assert resolve_world("memory_maze:MemoryMaze-9x9-v0").env_id == "MemoryMaze-9x9-v0"


@needs_mujoco
@pytest.mark.slow
def test_our_step_gives_the_benchmarks_own_pictures_and_rewards_and_the_agent_scores():
    world = envmap.load_world("MemoryMaze-9x9-v0")
    ours, theirs = world.make_env(), world.make_env()
    theirs.reset(seed=5)
    picture, _ = ours.reset(seed=5)
    assert np.array_equal(world.layout(ours), draw_layout(9, 5, has_targets=True))
    agent = envmap.load_agent("memory-maze")
    score = 0
    for _ in range(120):
        action = agent(picture)
        expected = theirs.stock.step(action)
        picture, reward, *_ = ours.step(action)
        assert np.array_equal(picture, expected.observation["image"])
        assert reward == expected.reward
        score += reward
    np.testing.assert_allclose(
        world.pose(ours), to_poses(expected.observation["agent_pos"], expected.observation["agent_dir"], 9)
    )
    assert score >= 2
