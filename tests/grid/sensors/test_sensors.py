"""What each sensor reads, against stock MiniGrid and cases worked on paper."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLUTTER, CROSSING, DOOR_KEY, stock_readings
from minigrid.core.world_object import Ball, Wall
from minigrid.wrappers import RGBImgPartialObsWrapper

from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.sensors import camera_rays
from envmap.grid.sensors.camera import GridCamera
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.truth import truth_in_env
from envmap.grid.sensors.views import Noisy, Pixels, Symbolic
from envmap.grid.world.sight import Window
from envmap.grid.world.splits import layouts_at
from envmap.worlds.minigrid.task_files import replay
from envmap.worlds.registry import resolve_world
from examples.sonar import Sonar

BEACONS = "examples.beacons:Beacons-v0"
ACTIONS = np.random.default_rng(0).choice(6, 40, p=[0.15, 0.15, 0.4, 0.1, 0.1, 0.1]).tolist()


def room(**things):
    """An empty 8x8 room. The agent is at (1, 1) and faces east, so the far wall's face is 5.5 cells away."""
    env = gym.make("MiniGrid-Empty-8x8-v0", **things)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(("env_id", "tile_size"), [(CROSSING, 8), (CLUTTER, 8), (CLUTTER, 5), (CLUTTER, 16)])
def test_pixels_are_stock_minigrids_and_their_footprint_is_the_symbolic_views(env_id, tile_size):
    env = RGBImgPartialObsWrapper(gym.make(env_id), tile_size)
    env.reset(seed=1)
    sensor = Pixels(tile_size)
    for action in ACTIONS:
        picture = env.step(action)[0]["image"]
        np.testing.assert_array_equal(sensor.read(env), picture, strict=True)
        assert np.array_equal(sensor.footprint(picture[None])[0], env.unwrapped.gen_obs()["image"][..., 0] > 0)


def test_pixels_show_an_object_of_the_users_as_it_draws_itself():
    env = RGBImgPartialObsWrapper(gym.make(BEACONS))
    env.reset(seed=1)
    beacons = 0
    for action in [1, 1, 1, 1]:
        picture = env.step(action)[0]["image"]
        assert np.array_equal(Pixels().read(env), picture)
        beacons += (env.unwrapped.gen_obs()["image"][..., 0] == 11).sum()
    assert beacons


def test_noise_flips_walls_and_empty_cells_at_the_protocols_rate():
    env = room()
    view = env.unwrapped.gen_obs()["image"]
    rng = np.random.default_rng(0)
    truth = truth_in_env(env)
    readings = np.concatenate([Noisy().sense(truth, rng) for _ in range(3000)])

    x, y = np.indices((7, 7))
    expected = np.minimum(0.1 + 0.05 * np.hypot(x - 3, y - 6), 0.45) * np.isin(view[..., 0], (1, 2))
    expected[3, 6] = 0
    flipped = (readings != view).any(axis=3)
    np.testing.assert_allclose(flipped.mean(axis=0), expected, atol=0.03)
    assert not flipped[:, expected == 0].any()
    assert {tuple(code) for code in readings[flipped].tolist()} == {(1, 0, 0), (2, 5, 0)}


def test_a_wall_is_as_high_in_the_picture_as_a_pinhole_makes_it():
    picture = GridCamera(width=33, height=64, noise=0).read(room())[:, 16] / 255  # the middle column
    grey = camera_rays.BRIGHTEST / (1 + camera_rays.FADE * 5.5)
    wall_share = (picture[:32, 0] - camera_rays.SKY[0]) / (grey - camera_rays.SKY[0])
    focal_length = 16.5  # pixels, for 90 degrees
    assert wall_share.sum() == pytest.approx(focal_length * 0.5 / 5.5, abs=0.1)
    np.testing.assert_allclose(picture[-1], camera_rays.FLOOR, atol=0.01)


def test_the_camera_is_not_mirrored_shows_colour_and_sees_nothing_behind_a_wall():
    env = room()
    camera = GridCamera(noise=0)
    env.unwrapped.grid.set(4, 1, Wall())
    before = camera.read(env)
    env.unwrapped.grid.set(5, 1, Ball("red"))
    assert np.array_equal(camera.read(env), before)

    env.unwrapped.grid.set(3, 2, Ball("red"))  # south of the agent's line, which is on its right
    after = camera.read(env).astype(int)
    rows, columns = np.nonzero((after != before).any(axis=2))
    assert columns.min() >= 16
    assert rows.min() >= 8
    assert (after[..., 0] - after[..., 1]).max() > 100


def test_the_cameras_noise_is_as_stated_and_its_footprint_tells_nothing():
    env = room()
    clean = GridCamera(noise=0).read(env) / 255
    noisy = GridCamera().read(env, np.random.default_rng(0))
    unclipped = (clean > 0.15) & (clean < 0.85)
    assert (noisy / 255 - clean)[unclipped].std() == pytest.approx(0.05, rel=0.1)
    one, other = GridCamera().footprint(np.stack([noisy, np.zeros_like(noisy)]))
    assert np.array_equal(one, other)
    assert one[9].sum() == 10
    assert one[:, -1].sum() == 1


@pytest.mark.parametrize(
    "sensor", [Symbolic(), Pixels(), Noisy(), GridCamera(), Sonar()], ids=lambda s: type(s).__name__
)
@pytest.mark.parametrize("env_id", [DOOR_KEY, CLUTTER])
def test_a_recorded_walk_is_read_as_the_stock_env_was(sensor, env_id):
    world = resolve_world(env_id)
    (walk,) = replay(world, layouts_at(world, [3]), [ACTIONS])
    live, _, _ = stock_readings(sensor, env_id, 3, walk.actions, noise_seed=reading_rng(3))
    assert np.array_equal(sense_walk(sensor, walk), live)


@pytest.mark.parametrize(
    ("sensor", "arguments", "message"),
    [
        ("pixel", "{}", "Did you mean"),
        ("noisy", '{"bse": 0.2}', "no argument 'bse'"),
        ("noisy", '{"base": 2}', "base must be less than or equal to 1"),
        ("noisy", '{"base": "a"}', "base must be a valid number"),
        ("noisy", "base=0.2", "--sensor-args"),
        ("camera", '{"width": 1.5}', "width"),
        ("camera", '{"width": 100000}', "width"),
        ("symbolic", '{"base": 0.2}', "takes none"),
        ("examples.leaky:Leaky", "{}", "envmap.Sensor"),
        ("examples.sonar:Sonar", '{"side": 4}', "odd"),
    ],
)
def test_a_bad_sensor_is_named_before_anything_is_written(cli, tmp_path, sensor, arguments, message):
    assert message in cli.error("train", "--sensor", sensor, "--sensor-args", arguments, "--out", "run")
    assert not (tmp_path / "run").exists()


def test_a_window_lies_where_its_shape_and_anchor_say():
    window = Window((4, 2), (1, 1))  # worked on paper: one cell to the left, two to the right, one row ahead
    assert window.offsets[0, :, 1].tolist() == [[0, -1], [0, 0], [0, 1], [0, 2]]  # facing east
    assert window.offsets[3, 0, 0].tolist() == [-1, -1]  # facing north
    assert window.reach == 2


@pytest.mark.parametrize("side", [4, 5])
def test_centred_cells_are_the_grid_around_the_agent(side):
    env = gym.make("MiniGrid-SimpleCrossingS11N5-v0").unwrapped
    env.reset(seed=0)
    env.agent_pos = (5, 5)
    env.agent_dir = 3  # facing up, as a window does
    expected = env.grid.encode()[3 : 3 + side, 3 : 3 + side]
    assert np.array_equal(truth_in_env(env).cells(side, centred=True)[0], expected)
