"""What several test files need. Stock MiniGrid is the independent answer throughout."""

import os
import resource
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

import envmap
from envmap import storage
from envmap.bundled import shipped
from envmap.config import DEFAULT_ENV, NetworkConfig, TaskConfig, TrainConfig
from envmap.grid.mapping.loading import read_manifest
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.registry import make_sensor, sensor_name
from envmap.grid.world.splits import find_palette
from envmap.learners.registry import find_learner, get_name
from envmap.workflows.common.settings import Choices
from envmap.workflows.fewshot.train import FEWSHOT_SETTINGS, chosen_images, plan_training
from envmap.worlds.registry import resolve_world

ROOT = Path(__file__).parent.parent
REPLAY = ROOT.parent / "shared" / "data" / "crossing-replay.jsonl"
SHARED_IMAGES = REPLAY.parent / "images"
CROSSING = DEFAULT_ENV
SMALL = "MiniGrid-SimpleCrossingS9N2-v0"
DOOR_KEY = "MiniGrid-DoorKey-8x8-v0"
CLUTTER = "examples.clutter:Clutter-v0"
CPU = torch.device("cpu")
SMALL_TASKS = TaskConfig(ways=6, queries_per_way=6, stages=2, swapped=0.2, longest_support=30)
SIMULATED_MAPPERS = [name for name, folder in shipped("mapper").items() if not read_manifest(folder).world.described]


def stock_walk(env_id=CROSSING, seed=0, steps=60, actions=None, walk_seed=None, **env_args):
    """Views, poses and true grids of a random (or given) walk in stock MiniGrid."""
    env = gym.make(env_id, **env_args)
    obs, _ = env.reset(seed=seed)
    if actions is None:
        rng = np.random.default_rng(seed if walk_seed is None else walk_seed)
        actions = rng.choice(3, steps, p=[0.2, 0.2, 0.6])
    rows = [(obs["image"], envmap.pose_of(env), env.unwrapped.grid.encode())]
    for action in actions:
        obs, _, terminated, truncated, _ = env.step(int(action))
        rows.append((obs["image"], envmap.pose_of(env), env.unwrapped.grid.encode()))
        if terminated or truncated:
            break
    return tuple(np.array(column) for column in zip(*rows, strict=True))


def stock_readings(sensor, env_id=CROSSING, seed=0, actions=(), noise_seed=0):
    """Readings and poses of a walk in stock MiniGrid, and the last true grid."""
    env = resolve_world(env_id).make()
    env.reset(seed=seed)
    rng = np.random.default_rng(noise_seed)
    rows = [(sensor.read(env, rng), envmap.pose_of(env))]
    for action in actions:
        env.step(int(action))
        rows.append((sensor.read(env, rng), envmap.pose_of(env)))
    return *(np.array(column) for column in zip(*rows, strict=True)), env.unwrapped.grid.encode()


def believe(mapper, views, poses, belief=None, size=None):
    belief = mapper.prior(size) if belief is None else belief
    for view, pose in zip(views, poses, strict=True):
        belief = mapper.update(belief, view, pose)
    return belief


def assert_same(belief, other):
    for (name, ours), theirs in zip(belief._known.arrays().items(), other._known.arrays().values(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3, err_msg=name)


def untrained(learner="poem", env_id=SMALL, env_args=None, sensor="symbolic", **network):
    world = resolve_world(env_id, env_args)
    config = TrainConfig.for_preset(network.pop("preset", None))
    config = replace(
        config,
        learner=get_name(learner),
        decode_posterior=network.pop("decode_posterior", False),
        sensor=sensor_name(sensor),
        network=NetworkConfig(**vars(config.network) | network),
    )
    manifest = MapperManifest(world, find_palette(world), config, "", "")
    return MapNetwork(manifest, find_learner(learner), CPU, make_sensor(sensor, {}))


def weights(folder):
    return storage.read_tensors(folder / "weights.safetensors", "weights")[0]


def same_weights(a, b, prefix=""):
    theirs = weights(b)
    return all(np.array_equal(array, theirs[name]) for name, array in weights(a).items() if name.startswith(prefix))


def signal_at_call(monkeypatch, owner, method, call, number):
    original, calls = getattr(owner, method), iter(range(1, 10**6))

    def counted(*args, **kwargs):
        if next(calls) == call:
            os.kill(os.getpid(), number)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, method, counted)


def image_job(data, learner="poem", **options):
    choices = Choices.gather(FEWSHOT_SETTINGS, [], {"source": "folder", "data": data, "learner": learner}, options)
    return plan_training(choices, chosen_images(choices))


@contextmanager
def memory_to_spare(size):
    if sys.platform != "linux":
        yield
        return
    before, used = resource.getrlimit(resource.RLIMIT_AS), int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (used * resource.getpagesize() + size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
