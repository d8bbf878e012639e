"""Ordinary uses that could give a wrong number, a hang or a traceback in place of an answer."""

import os
import random
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import CROSSING, ROOT, SMALL, stock_walk, untrained
from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper, SymbolicObsWrapper
from PIL import Image, ImageSequence

import envmap
from envmap.config import TYPICAL_SEED
from envmap.core.pixels import as_bytes
from envmap.reports import layout
from envmap.reports.films import write_film
from envmap.worlds.minigrid.stock_wrappers import find_wrappers, observer


def run_python(code, folder, **environment):
    environment = os.environ | environment
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.slow
@pytest.mark.parametrize("draw", [lambda: np.random.randint(3), lambda: random.randrange(3)])  # noqa: NPY002
def test_a_policy_gets_fresh_global_numbers_that_repeat_under_a_seed(draw):
    runs = []
    for _ in range(2):
        draw()
        runs.append(envmap.evaluate_agent(lambda obs: draw(), SMALL, episodes=4)["coverage"]["mean"])
    assert runs[0] == runs[1]
    assert runs[0] > 0.3


@pytest.mark.parametrize("wrapper", [SymbolicObsWrapper, FullyObsWrapper])
@pytest.mark.parametrize("env_id", ["MiniGrid-Empty-5x5-v0", "MiniGrid-Empty-16x16-v0"])
def test_wrappers_of_one_shape_are_told_apart(wrapper, env_id):
    env = ImgObsWrapper(wrapper(gym.make(env_id)))
    expected, _ = env.reset(seed=0)
    (stack,) = find_wrappers(env.observation_space, env.unwrapped)
    assert np.array_equal(observer(env.unwrapped, stack)(), expected)


def test_floats_just_past_white_or_black_keep_their_picture():
    assert as_bytes(np.array([-1e-4, 0.5, 1.0001]), "it").tolist() == [0, 128, 255]
    with pytest.raises(envmap.EnvmapError, match="range is unknown"):
        as_bytes(np.array([0, 2.6]), "it")


def test_a_scan_in_millimetres_is_refused_but_rays_with_no_return_are_not():
    mapper = envmap.load("buildings")
    metres = np.linspace(0.5, 3, 720)
    with pytest.raises(envmap.EnvmapError, match="in metres"):
        mapper.update(mapper.prior((40, 40)), 1000 * metres, (20, 20, 0))
    beliefs = [
        mapper.update(mapper.prior((40, 40)), np.where(metres > 1, far, metres), (20, 20, 0)) for far in (20, 1e300)
    ]
    assert beliefs[0] == beliefs[1]


def test_a_walk_that_leaves_its_own_frame_is_told_so():
    views, _, _ = stock_walk("MiniGrid-Empty-16x16-v0", actions=[2] * 40, size=48)
    tracker = envmap.Tracker(envmap.load("minigrid"), slip=0)
    track = tracker.reset(views[0])
    for step, view in enumerate(views[1:31], start=1):
        track = tracker.update(track, 2, view)
        assert track.pose == (31 + step, 31, 0)
    with pytest.raises(envmap.EnvmapError, match="larger size"):
        tracker.update(track, 2, views[31])


class HalfFloats(envmap.Sensor):
    exact = True

    def sense(self, truth, rng):
        return truth.views.astype(np.float16)


class Floats(HalfFloats):
    def sense(self, truth, rng):
        return truth.views.astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("sensor", [HalfFloats, Floats])
def test_an_exact_sensor_of_floats_maps_and_refuses_what_would_overflow(sensor):
    mapper = envmap.Mapper(untrained(sensor=sensor))
    (view, *_), (pose, *_), _ = stock_walk(SMALL)
    assert np.isfinite(mapper.decode(mapper.update(mapper.prior(), view, pose)).entropy).all()
    for huge in (1e30, 1e300):
        with pytest.raises(envmap.EnvmapError, match="beyond"):
            mapper.update(mapper.prior(), view * huge, pose)


@pytest.mark.parametrize("speed", [7, 35, 45])
def test_a_gif_plays_at_its_speed(tmp_path, speed):
    write_film(tmp_path / "a.gif", (Image.new("RGB", (2, 2), (n, 0, 0)) for n in range(102)), 102, speed)
    with Image.open(tmp_path / "a.gif") as film:
        _, *between, _ = (frame.info["duration"] for frame in ImageSequence.Iterator(film))
    assert 1000 / np.mean(between) == pytest.approx(speed, rel=0.01)


@pytest.mark.slow
def test_a_cached_kernel_follows_an_imported_constant_and_survives_an_empty_index(tmp_path):
    kernel = "from envmap.grid.world.jit import compiled\nfrom constant import N\n@compiled\ndef f():\n    return N\n"
    (tmp_path / "kernel.py").write_text(kernel)
    for value in (1, 22, 22):
        (tmp_path / "constant.py").write_text(f"N = {value}")
        assert run_python("import kernel; print(kernel.f())", tmp_path, NUMBA_CACHE_DIR="cache") == str(value)
        for index in tmp_path.rglob("*.nbi") if value == 22 else ():
            index.write_bytes(b"")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_the_wrapper_works_in_forked_workers(tmp_path):
    code = f"""
import envmap, gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv
make = lambda: envmap.MapWrapper(gym.make("{CROSSING}"), envmap.load("crossing"), observation="belief")
envs = gym.vector.AsyncVectorEnv([make] * 2, context="fork")
envs.reset(seed=0)
theirs = SubprocVecEnv([make] * 2, start_method="fork")
theirs.seed(0)
theirs.reset()
print((envs.step([2, 2])[0] == theirs.step([2, 2])[0]).all())
"""
    assert run_python(code, tmp_path, OMP_NUM_THREADS="2") == "True"


def test_the_image_track_names_its_extra(tmp_path):
    code = "import sys, envmap; sys.modules['timm'] = None\ntry: envmap.fewshot\nexcept ImportError as e: print(e)"
    assert "pip install '.[images]'" in run_python(code, tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"), [('{"settings": null}', "object of settings"), ('{"steps": 5,\n}', "not JSON at line")]
)
def test_a_bad_json_config_is_named(cli, text, cause):
    Path("config.json").write_text(text)
    assert cause in cli.error("train", "--config", "config.json", "--out", "run")


def test_letters_beyond_ascii_are_drawn_as_themselves():
    assert len({layout.text(letter).tobytes() for letter in "éèßЖλ"}) == 5


@pytest.mark.slow
def test_the_demo_improves_and_is_the_readmes_picture(cli):
    assert "has no wrong cells" in cli.text("demo")
    with Image.open("map.gif") as ours, Image.open(ROOT / "assets/map.gif") as shown:
        assert (ours.n_frames, ours.size) == (shown.n_frames, shown.size)
    early = envmap.render("crossing", "early.gif", seed=TYPICAL_SEED, steps=1)
    assert early["wrong_cells"]["mean"] > 5


def test_a_tracked_film_gives_its_pose_accuracy(cli):
    options = ("--slip", 0.4, "--steps", 15, "--show", "last", "--out", "a.gif")
    tracked = cli.json("render", "crossing", "--pose", "tracked", *options)["pose_accuracy"]["mean"]
    reckoned = cli.json("render", "crossing", "--pose", "dead-reckoning", *options)["pose_accuracy"]["mean"]
    assert reckoned < 0.5 < tracked
