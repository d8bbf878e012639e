"""A first-person camera at free poses, and its tracker."""

import math
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import believe

import envmap
from envmap.grid.data.recordings import EpisodeParser
from envmap.grid.localisation.free_poses import is_at
from envmap.grid.localisation.walls import Walls
from envmap.grid.model.motion_model import fit_motion, step_between
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.legend import Legend
from envmap.worlds.described import find_facts
from envmap.worlds.memory_maze.layouts import read_episode
from envmap.worlds.registry import resolve_world
from examples.ray_maze import RayMaze, cast_rays

WALK = Path(__file__).parents[2] / "fixtures/memory-maze/walk.npz"  # in the benchmark's own format
CAMERA = envmap.CameraSensor(80, 5)


@pytest.fixture(scope="module")
def maze_mapper():
    return envmap.load("memory-maze")


@pytest.fixture(scope="module")
def real_walk():
    return read_episode(WALK)


@pytest.mark.parametrize("seed", range(5))
def test_a_footprint_holds_the_cells_in_view_and_little_else(seed):
    rng = np.random.default_rng(seed)
    x, y, heading = pose = np.array([*rng.uniform(6, 7, 2), rng.uniform(-7, 7)])
    readings: Readings = CAMERA.to_readings(np.zeros((1, 8, 8, 3), np.uint8), pose[None])
    footprint = set(readings.place((14, 14))[0].tolist()) - {14 * 14}

    def crossed(degrees, depth):
        angles = heading + np.radians(np.linspace(-degrees / 2, degrees / 2, 200))[:, None]
        lengths = np.linspace(0, depth, 200)
        return set((14 * np.floor(x + lengths * np.cos(angles)) + np.floor(y + lengths * np.sin(angles))).ravel())

    centres = (np.indices((14, 14)).reshape(2, -1).T + 0.5 - (x, y)) @ (1, 1j) * np.exp(-1j * heading)
    assert set(np.flatnonzero((np.abs(np.angle(centres)) < np.radians(40)) & (np.abs(centres) < 5))) <= footprint
    assert len(footprint - crossed(82, 5)) <= 1


def drive(seed, steps=80):
    """A cart that turns by 0.2, and whose push carries it 0.1 now and 0.05 in the next step."""
    actions = np.random.default_rng(seed).integers(3, size=steps)
    poses = [np.array([20.0, 20.0, seed])]
    earlier = 0j
    for action in actions:
        push = (action == 0) * np.exp(1j * poses[-1][2])
        move = 0.1 * push + 0.05 * earlier
        poses.append(poses[-1] + (move.real, move.imag, (0, -0.2, 0.2)[action]))
        earlier = push
    layout = np.pad(np.zeros((38, 38), int), 1, constant_values=1)
    return {
        "readings": np.zeros((steps + 1, 8, 8, 3), np.uint8),
        "poses": np.array(poses),
        "layout": layout,
        "actions": actions,
    }


def test_the_motion_model_finds_a_carts_momentum():
    parser = EpisodeParser(
        find_facts(Legend.from_classes(("floor", "wall")), CAMERA, drive(0)["readings"][0], has_layouts=True)
    )
    motion = fit_motion([parser.parse(drive(seed), seed) for seed in range(4)])
    actions = np.array([[2, 0, -1, -1, -1, -1], [0, 0, -1, -1, -1, -1]])
    headings = np.array([[1, 1, 0, 0, 0, 0], [0, math.pi / 2, 0, 0, 0, 0]])
    np.testing.assert_allclose(motion.expect(actions, headings), [(0.05, 0, 0.2), (0.1, 0.05, 0)], atol=1e-3)
    assert motion.obstacles == [parser.facts.legend.kinds[1]]


@pytest.mark.parametrize(
    ("message", "spoil"),
    [
        ("in degrees", lambda poses: poses * (1, 1, 180 / math.pi)),
        ("negated", lambda poses: poses * (1, 1, -1)),
    ],
)
def test_mixed_up_headings_are_named(message, spoil, tmp_path):
    episodes = [drive(seed) | {"poses": spoil(drive(seed)["poses"])} for seed in range(4)]
    envmap.write_episodes(tmp_path / "data", episodes, classes=("floor", "wall"), sensor=CAMERA)
    with pytest.raises(envmap.EnvmapError, match=message):
        envmap.train(data=tmp_path / "data", out=tmp_path / "run")


@pytest.mark.parametrize(
    ("message", "spoil"),
    [
        ("transposed", lambda walk: {"layout": walk["layout"].T}),
        ("flipped top to bottom", lambda walk: {"layout": walk["layout"][:, ::-1]}),
        ("doubled", lambda walk: {"poses": walk["poses"] * (0.5, 0.5, 1)}),
        ("quarter turns", lambda walk: {"poses": walk["poses"] * (1, 1, 2 / math.pi)}),
        (
            "in degrees and measured from north",
            lambda walk: {"poses": walk["poses"] * (1, 1, 180 / math.pi) + (0, 0, 90)},
        ),
    ],
)
def test_a_camera_that_stands_in_walls_or_moves_sideways_is_refused(message, spoil, tmp_path):
    episodes = [
        {"readings": np.zeros((101, 8, 8, 3)), "poses": walk.sensor_poses, "layout": to_kinds(walk.layout.grid) % 2}
        for walk in resolve_world(RayMaze()).samples
    ]
    envmap.write_episodes(
        tmp_path / "data", [each | spoil(each) for each in episodes], classes=("a", "b"), sensor=CAMERA
    )
    with pytest.raises(envmap.EnvmapError, match=message):
        envmap.train(data=tmp_path / "data", out=tmp_path / "run")


def test_the_motion_model_knows_an_action_that_is_rare(tmp_path):
    episodes = [drive(seed) for seed in range(40)]
    episodes[-1]["actions"][5] = 3
    envmap.write_episodes(tmp_path, episodes, classes=("floor", "wall"), sensor=CAMERA)
    assert fit_motion(resolve_world(tmp_path).samples).action_count == 4


def test_particles_slide_along_walls_and_never_jump_one():
    walls = np.zeros((5, 4), bool)
    walls[2] = True
    places = Walls(walls, (0, 0), 0.2).slide(
        np.array([(1.5, 1.5), (1.5, 1.5), (0.5, 0.5)]), np.array([(0.1, 0.1), (2.5, 1), (-3, 0)])
    )
    np.testing.assert_allclose(places, [(1.6, 1.6), (1.8, 2.5), (0.2, 0.5)], atol=2e-3)


def test_the_shipped_mapper_maps_real_pictures_without_mujoco(maze_mapper, real_walk):
    layout = real_walk["layout"]
    assert maze_mapper.classes == ("floor", "wall")
    prior = maze_mapper.decode(maze_mapper.prior(layout.shape))
    estimate = maze_mapper.decode(believe(maze_mapper, real_walk["readings"], real_walk["poses"], size=layout.shape))
    assert (estimate.classes != layout).sum() < (prior.classes != layout).sum() / 2
    for side in (11, 13):
        assert maze_mapper.decode(maze_mapper.prior((side, side))).classes.shape == (side, side)


@pytest.mark.slow
def test_the_tracker_keeps_its_pose_and_knows_when_it_is_lost(maze_mapper, real_walk):
    pictures, poses, actions = (real_walk[name][20:] for name in ("readings", "poses", "actions"))
    tracker = envmap.Tracker(maze_mapper, particles=64)
    track = tracker.reset(pictures[0], poses[0], size=real_walk["layout"].shape)
    for action, picture in zip(actions, pictures[1:], strict=True):
        track = tracker.update(track, action, picture)
    assert is_at(track.pose, poses[-1])
    assert track.confidence > 0.8
    confidences = []
    for picture in pictures[:10]:  # it is carried back to near its start
        track = tracker.update(track, 0, picture)
        confidences.append(track.confidence)
    assert min(confidences) < 0.3


@pytest.mark.slow
def test_a_tracker_needs_no_start_and_no_size(real_walk):
    pictures, poses, actions = (real_walk[name] for name in ("readings", "poses", "actions"))
    tracker = envmap.Tracker(envmap.load("memory-maze-targets"))
    tracks = [tracker.reset(pictures[0])]
    for action, picture in zip(actions, pictures[1:], strict=True):
        tracks.append(tracker.update(tracks[-1], action, picture))
    believed = np.array([track.pose for track in tracks])
    assert believed[0, :2] == pytest.approx((0.5, 0.5), abs=0.21)
    np.testing.assert_allclose(step_between(believed[0], believed), step_between(poses[0], poses), atol=0.35)
    assert tracks[0] == tracker.reset(pictures[0])  # later steps have left it as it was


@pytest.mark.slow
def test_a_tracker_that_is_carried_off_finds_itself_again(real_walk):
    pictures, poses, actions = (real_walk[name] for name in ("readings", "poses", "actions"))
    tracker = envmap.Tracker(envmap.load("memory-maze-targets"))
    track = tracker.reset(pictures[0], poses[0])
    assert not is_at(poses[0], poses[-1])
    for _ in range(2):
        for action, picture in zip(actions, pictures[1:], strict=True):
            track = tracker.update(track, action, picture)
        assert is_at(track.pose, poses[-1])


def test_a_tracker_sees_a_push_that_goes_nowhere(real_walk):
    tracker = envmap.Tracker(envmap.load("memory-maze-targets"))
    picture, pose = real_walk["readings"][10], real_walk["poses"][10]
    track = tracker.reset(picture, pose)
    for _ in range(6):  # 1.3 cells in the open
        track = tracker.update(track, 1, picture)
    assert math.dist(track.pose[:2], pose[:2]) < 0.4


def test_a_trackers_step_copies_only_the_cells_around_it(maze_mapper, real_walk):
    tracker = envmap.Tracker(maze_mapper, particles=4)
    track = tracker.reset(real_walk["readings"][0], (300.5, 200.5, 0), size=(400, 400))
    later = tracker.update(track, 1, real_walk["readings"][1])
    assert later._state.belief.base is track._state.belief.base
    assert max(later._state.belief.near.record.size) < 32
    assert later.belief._known.record.visited[0, 300, 200].any()


def test_a_cameras_seen_cells_stop_at_walls(maze_mapper, real_walk):
    layout, poses = real_walk["layout"], real_walk["poses"][:12]
    belief = believe(maze_mapper, real_walk["readings"][:12], poses, size=layout.shape)
    seen = maze_mapper.decode(belief).seen
    in_sight = np.zeros_like(seen)
    walls = np.pad(layout == 1, 1, constant_values=True)
    for (x, y), heading in product(poses[:, :2] + 1, np.arange(8) * math.pi / 4):
        _, hits, _ = cast_rays(walls, x, y, heading, 64)
        ends = np.linspace((x, y), hits + 0.5, 40).reshape(-1, 2).astype(int) - 1
        in_sight[*ends[((ends >= 0) & (ends < layout.shape)).all(axis=1)].T] = True
    hidden = belief._known.record.seen[0] & ~in_sight
    assert hidden.sum() > 5
    assert (seen & hidden).sum() < 0.2 * hidden.sum()
    assert seen[*poses[:, :2].astype(int).T].all() and seen.sum() > 10
