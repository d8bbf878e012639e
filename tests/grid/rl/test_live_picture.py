"""The live map in the user's own loop, in TensorBoard, and in a film of an agent."""

import io
import shlex
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pygame
import pytest
from gymnasium.wrappers import HumanRendering, RecordVideo
from helpers import CROSSING
from minigrid.wrappers import ImgObsWrapper
from PIL import Image
from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import envmap
from envmap.grid.world.cells import EMPTY, WALL
from envmap.grid.world.legend import AGENT_COLOUR, ROUTE_COLOUR
from envmap.grid.world.tiles import TILES
from examples.forest import Camp, Forest


def wrapped(mapper, mode="rgb_array"):
    return envmap.MapWrapper(gym.make(CROSSING, render_mode=mode), mapper)


def has(picture, colour):
    return (np.asarray(picture) == colour).all(axis=-1).any()


@pytest.mark.slow
def test_gymnasiums_recorder_films_the_map(mapper, tmp_path):
    env = RecordVideo(wrapped(mapper), str(tmp_path / "films"))
    env.reset(seed=0)
    for action in (1, 2, 2):
        env.step(action)
    last = env.env.render()
    env.close()
    frames = iio.imread(next(tmp_path.glob("films/*.mp4")), plugin="pyav")
    assert len(frames) >= 3
    assert np.abs(frames[-1].astype(int) - last).mean() < 4 < np.abs(frames[0].astype(int) - last).mean()
    assert last.shape[1] > 2.5 * last.shape[0] and has(last[:, last.shape[1] // 3 :], AGENT_COLOUR)


def test_gymnasiums_window_shows_the_map(mapper, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = HumanRendering(wrapped(mapper))
    env.reset(seed=0)
    env.step(1)
    assert np.array_equal(pygame.surfarray.array3d(env.window).swapaxes(0, 1), env.env.render())
    env.close()


@pytest.mark.slow
@pytest.mark.parametrize("is_ours", [False, True])
def test_sb3s_recorder_films_the_map(is_ours, mapper, tmp_path):
    envs = (
        envmap.MapVecEnv(CROSSING, mapper, 1, layouts=1)
        if is_ours
        else DummyVecEnv([lambda: ImgObsWrapper(wrapped(mapper))])
    )
    recorder = VecVideoRecorder(envs, str(tmp_path), lambda step: step == 0, video_length=20)
    recorder.reset()
    for action in (1, 2, 2):
        recorder.step(np.array([action]))
    last = envs.render()
    recorder.close()
    assert np.abs(iio.imread(next(tmp_path.glob("*.mp4")), plugin="pyav")[-1].astype(int) - last).mean() < 4


@pytest.mark.slow
def test_a_growing_map_keeps_its_frames_size_and_shows_its_route(tmp_path):
    class Unknown(Forest):
        layout = envmap.World.layout

    envmap.train(
        Forest(), tmp_path, steps=1, settings={"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 2}
    )
    env = envmap.MapWrapper(
        Forest().make_env(), envmap.load(tmp_path), world=Unknown(), observation="routes", route_actions=True
    )
    with pytest.raises(envmap.EnvmapError, match="reset"):
        env.render()
    env.reset(seed=0)
    first = env.render()
    for _ in range(8):
        env.step(4)  # towards the unseen
    assert env.render().shape == first.shape
    assert has(env.render(), ROUTE_COLOUR) and not has(first, ROUTE_COLOUR)


def test_walls_and_floor_seen_or_not_are_four_colours_far_apart():
    picture = TILES.draw(np.array([[WALL, WALL], [EMPTY, EMPTY]]), 16, np.array([[True, False]] * 2))
    colours = picture[8::16, 8::16].reshape(4, 3).astype(float)
    assert np.sort(np.linalg.norm(colours[:, None] - colours, axis=2), axis=1)[:, 1].min() > 60


@pytest.mark.slow
@pytest.mark.parametrize("env", ["MiniGrid-DoorKey-5x5-v0", "examples.forest:Camp"])
def test_an_agent_is_filmed_as_it_learns_and_drawn_by_its_folder(env, cli):
    said = cli.text("agent", "train", "--env", env, "--out", "my agent", "--steps", 4096)
    board = EventAccumulator("my agent/tensorboard").Reload()
    assert Image.open(io.BytesIO(board.Images("episode")[0].encoded_image_string)).n_frames > 1

    command = shlex.split(said.splitlines()[-1].removeprefix("Next: envmap "))
    assert command[:2] == ["render", "my agent"]
    result = cli.json(*command, "--steps", 6)
    assert (result["agent"], Image.open("agent.gif").n_frames) == ("my agent", result["steps"] + 1)
    assert result["model"] == ("none" if "Camp" in env else "minigrid")


@pytest.mark.slow
@pytest.mark.parametrize(("model", "env"), [("crossing", None), (None, Camp())])
def test_a_film_shows_the_route_of_frontier(model, env, tmp_path):
    if env:
        quick = {"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 2}
        model = envmap.train(env, tmp_path / "run", steps=1, settings=quick)["out"]
    film = envmap.render(model, tmp_path / "film.gif", env=env, agent="frontier", steps=6, show=5)
    assert np.abs(np.asarray(Image.open(Path(film["out"])).convert("RGB"), int) - ROUTE_COLOUR).sum(axis=2).min() < 20
