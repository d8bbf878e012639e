"""Spoilt files: each opens or raises `EnvmapError`, within a bound on memory. ENVMAP_FUZZ_ROUNDS runs more."""

import copy
import json
import os
import shutil
from pathlib import Path

import made_up_images as made_up
import numpy as np
import pytest
import safetensors.numpy
from helpers import CPU, ROOT, memory_to_spare

import envmap
from envmap import EnvmapError, storage
from envmap.agents.ppo.agent import TrainedAgent
from envmap.config import Schedule
from envmap.core.seeding import rng_for
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.data.shards import StoredEpisodes
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.registry import stored_sensor
from envmap.grid.world.splits import layouts_at
from envmap.images.config import DataConfig
from envmap.images.data.sources import SOURCES, find_root
from envmap.images.data.splits import split_classes
from envmap.learners.registry import stored_learner
from envmap.training.checkpoints import Checkpointer
from envmap.training.loop import Descent
from envmap.training.runs import Summary, stored_plan
from envmap.workflows.fewshot.evaluate import open_run
from envmap.worlds.minigrid.task_files import read_task_file
from envmap.worlds.registry import resolve_world

ROUNDS = int(os.environ.get("ENVMAP_FUZZ_ROUNDS", 40))
ENV = "MiniGrid-LavaGapS5-v0"
ODD = [
    None,
    True,
    -1,
    0,
    2,
    127,
    1023,
    4096,
    2**31 - 1,
    10**30,
    0.5,
    float("nan"),
    float("inf"),
    "",
    "x",
    "\0",
    "\ud800",
]
ODD += [[], {}, [[]], [128, 128], [10**9] * 3, {"size": 10**5}, {"size": "x"}, {"room_size": 128, "num_rows": 128}]


def pick(options, rng):
    return options[rng.integers(len(options))]


def spoilt_json(content, rng):
    root = [content]
    places, open_ = [], [root]
    while open_:
        parent = open_.pop()
        for key in list(parent) if isinstance(parent, dict) else range(min(len(parent), 3)):
            places.append((parent, key))
            if isinstance(parent[key], dict | list):
                open_.append(parent[key])
    for parent, key in (pick(places, rng) for _ in range(1 + rng.integers(2))):
        if isinstance(parent, dict) and rng.random() < 0.15:
            parent.pop(key, None)
        else:
            parent[key] = copy.deepcopy(pick(ODD, rng))
    return json.dumps(root[0])


def spoilt_tensors(path, rng):
    with safetensors.safe_open(path, "numpy") as file:
        arrays, header = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()["envmap"]  # noqa: SIM118
    name, way = pick(sorted(arrays), rng), rng.integers(6)
    array = arrays.pop(name)
    if way == 0:
        arrays[name], header = array, spoilt_json(json.loads(header), rng)
    elif way == 1:
        arrays[name] = pick([array[None], array.ravel()[:0], array.ravel()[1:], np.zeros((0, 2**40), array.dtype)], rng)
    elif way == 2:
        arrays[name] = array.astype(pick(["float64", "float16", "int64", "uint8", "bool"], rng))
    elif way < 5 and array.size:
        arrays[name] = array.copy()
        arrays[name].flat[rng.integers(array.size)] = np.array(pick([-1, 200, 2**31 - 1, 2**62], rng)).astype(
            array.dtype
        )
    return safetensors.numpy.save(arrays, {"envmap": header})


def spoilt(path, rng):
    content = bytearray(path.read_bytes())
    if rng.random() < 0.75 and path.suffix in (".json", ".jsonl"):
        return spoilt_json(json.loads(content), rng).encode()
    if rng.random() < 0.75 and path.suffix == ".safetensors":
        return spoilt_tensors(path, rng)
    at = int(len(content) * rng.random() ** 3)  # headers come first
    filler = pick([b"", b"\xff" * 4, b"9" * 30, b"[" * 5000, b"\n", b"\0", rng.bytes(2)], rng)
    content[at : at + pick([0, 1, len(filler), len(content)], rng)] = filler
    return bytes(content)


def use_mapper(folder):
    mapper = envmap.load(folder, "cpu")
    resolve_world(None, None, unwrap_mapper(mapper).network.manifest.world)
    mapper.decode(mapper.prior((5, 5), batch=1))


def use_agent(folder):
    agent = TrainedAgent("fuzzed", folder)
    world = resolve_world(None, None, agent.manifest.world)
    agent.walk(world, layouts_at(world, [0]), rng_for(0), 2)


def use_checkpoint(folder):
    plan = stored_plan(folder, "mapper", MapperManifest)
    sensor = stored_sensor(plan.config.sensor, plan.config.sensor_args, None, folder)
    network = MapNetwork(plan, stored_learner(plan.config.learner, None, folder), CPU, sensor, fresh=False)
    descent = Descent(network, lambda step: {"": sum(p.sum() for p in network.parameters())}, Schedule(), 0)
    descent.take(Checkpointer(folder, network, descent.optimizer).position.step)


def use_episodes(folder):
    stored = StoredEpisodes(folder)
    for episode in stored.for_training(resolve_world(None, None, stored.manifest.world)):
        episode.query.grid_at(len(episode.query.actions)), episode.support.first_visits


def use_belief(root):
    mapper = envmap.load(root / "mapper", "cpu")
    belief = mapper.load_belief(root / "belief.safetensors")
    mapper.merge(mapper.reset(belief, np.ones(len(belief)) if belief._batched else 1), belief)


def use_source(name):
    def use(data):
        root = find_root(name, data)
        split_classes(DataConfig(name, str(data)), root, list(SOURCES[name].read(root)))

    return use


FILES = {
    "mapper/mapper.json": use_mapper,
    "mapper/weights.safetensors": use_mapper,
    "mapper/summary.json": lambda folder: storage.read_record(folder / "summary.json", "summary", Summary),
    "conv-mapper/mapper.json": use_mapper,
    "agent/agent.json": use_agent,
    "fewshot/fewshot.json": lambda folder: open_run(folder, "cpu"),
    "unfinished/mapper.plan.json": use_checkpoint,
    "unfinished/checkpoint.safetensors": use_checkpoint,
    "episodes/episodes.json": use_episodes,
    "episodes/shard-00000.safetensors": use_episodes,
    "belief.safetensors": use_belief,
    "tasks.jsonl": lambda root: read_task_file(root / "tasks.jsonl", resolve_world(ENV)),
    "fgvc-aircraft-2013b/data/images_box.txt": lambda folder: use_source("aircraft")(folder.parent.parent),
    "fgvc-aircraft-2013b/data/images_variant_test.txt": lambda folder: use_source("aircraft")(folder.parent.parent),
    "fungi/val.json": lambda folder: use_source("fungi")(folder.parent),
    "splits/fungi_splits.json": lambda folder: use_source("fungi")(folder.parent),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = shutil.copytree(ROOT / "tests/fixtures/v1", tmp_path_factory.mktemp("fuzz"), dirs_exist_ok=True)
    made_up.aircraft(root), made_up.fungi(root)
    ids = [layout.id for layout in layouts_at(resolve_world(ENV), [0, 1])]
    task = {"seeds": [0, 1], "layout_ids": ids, "actions": ["12", "0"], "queries": [[0, 1, 1, 2], [1, 1, 2, 0]]}
    (root / "tasks.jsonl").write_text(json.dumps(task))
    return root


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FILES)
def test_only_envmap_errors_come_out_of_a_spoilt_file(files, name):
    path, use, refused = files / name, FILES[name], 0
    whole = path.read_bytes()
    use(path.parent)
    for number in range(ROUNDS):
        path.write_bytes(spoilt(path, rng_for(name, number)))
        try:
            with memory_to_spare(2**30):
                use(path.parent)
        except EnvmapError as error:
            refused += 1
            assert "\n" not in str(error) and "allocate" not in str(error), number
        finally:
            path.unlink()  # it may still be memory-mapped
            path.write_bytes(whole)
    assert refused >= ROUNDS // 5


@pytest.mark.parametrize("name", ["mapper/mapper.json", "unfinished/mapper.plan.json"])
def test_a_manifest_cannot_ask_for_a_huge_network(files, tmp_path, name):
    path = shutil.copytree((files / name).parent, tmp_path / "run") / Path(name).name
    manifest = json.loads(path.read_text())
    manifest["world"]["size"] = [128, 128]
    manifest["config"]["network"] |= {"width": 1024, "cell_features": 1024, "local_channels": 1024}
    path.write_text(json.dumps(manifest))
    with memory_to_spare(2**30), pytest.raises(EnvmapError, match=r"larger network|would have over"):
        FILES[name](path.parent)
