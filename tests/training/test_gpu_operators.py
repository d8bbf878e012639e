"""CUDA and MPS cannot be run everywhere, so each operation that we use is looked up in torch's own list of kernels."""

from dataclasses import replace
from functools import cache
from importlib.resources import files

import made_up_images as made_up
import pytest
import torch
import yaml
from helpers import CPU, SIMULATED_MAPPERS, SMALL_TASKS, believe, image_job, stock_readings, untrained
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import envmap
from envmap.config import Schedule
from envmap.core import devices
from envmap.core.devices import resolve_device
from envmap.core.seeding import borrowed_generators, rng_for
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.mapping.runner import Runner
from envmap.grid.tasks.sampling import sample_task
from envmap.learners.registry import LEARNERS, find_learner
from envmap.training import ranks
from envmap.training.loop import Descent, fit
from envmap.workflows.common.comparison import default_jobs

META = torch.device("meta")  # takes the branches that a GPU takes
EVERYWHERE = {"CompositeImplicitAutograd", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"}


@cache
def backends():
    """For each of torch's operations, the backends that have a kernel."""
    text = files("torchgen").joinpath("packaged/ATen/native/native_functions.yaml").read_text()
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, yaml.CSafeLoader)}

    def of(entry):
        found = {key.strip() for keys in entry.get("dispatch", ()) for key in keys.split(",")}
        found |= {"CPU", "CUDA"} if "ufunc_inner_loop" in entry else set()
        found |= of(entries[entry["structured_delegate"]]) if "structured_delegate" in entry else set()
        return found or EVERYWHERE

    return {name: of(entry) for name, entry in entries.items()}


class Missing(TorchDispatchMode):
    """Notes what CUDA or MPS could not do."""

    def __init__(self):
        super().__init__()
        self.operations = 0
        self.missing = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        name = operation.name().removeprefix("aten::")
        if operation.namespace == "aten":
            self.operations += 1
            if not backends()[name] & EVERYWHERE:
                self.missing |= {(name, backend) for backend in {"CUDA", "MPS"} - backends()[name]}
        if any(getattr(each, "dtype", None) == torch.float64 and each.dim() for each in tree_leaves(result)):
            self.missing.add((f"{name} in float64", "MPS"))
        if name.startswith("grid_sampler") and "backward" not in name and args[3]:
            self.missing.add((f"{name} with padding", "MPS"))  # in the oldest torch that we allow
        return result


@pytest.mark.slow
def test_the_check_knows_a_missing_kernel():
    with Missing() as seen:
        torch.ones(3).take(torch.zeros(1, dtype=torch.long)).double()
    assert {backend for _, backend in seen.missing} == {"MPS"}
    assert ("_to_copy in float64", "MPS") in seen.missing
    assert (("take", "MPS") in seen.missing) == ("MPS" not in backends()["take"])


def assert_a_step_has_its_kernels(network, objective, monkeypatch):
    descent = Descent(network, objective, Schedule(), 0)
    if descent.device == META:
        monkeypatch.setattr(descent.optimizer, "step", lambda: None)  # it has no fused kernel there
    with borrowed_generators(), Missing() as seen:
        descent.take(0)
    assert seen.operations > 100
    assert not seen.missing


@pytest.mark.parametrize(
    "options",
    [
        *({"learner": name} for name, learner in LEARNERS.items() if learner.meta_trained),
        *({"sensor": name} for name in ("pixels", "noisy", "camera")),
        *({"form": "conv"}, {"census": True}, {"encoder": "appended"}, {"preset": "paper", "width": 4}),
    ],
    ids=str,
)
def test_a_map_training_step(options, small_episodes, monkeypatch):
    """The meta device holds no numbers, so this also fails if a step reads one back, which would stall a GPU."""
    decoded = {"decode_posterior": find_learner(options.get("learner", "poem")).draws_maps}
    network = untrained(**options, **decoded).to(META)
    network.inputs = replace(network.inputs, device=META)
    task = sample_task(small_episodes, SMALL_TASKS, network, rng_for(0))
    assert_a_step_has_its_kernels(network, lambda step: network.losses(*task), monkeypatch)


def test_the_optimisers_step(small_episodes, monkeypatch):
    network = untrained("gru")
    task = sample_task(small_episodes, SMALL_TASKS, network, rng_for(0))
    assert_a_step_has_its_kernels(network, lambda step: network.losses(*task), monkeypatch)


@pytest.mark.parametrize(
    "options", [{"size": 20}, {"size": 70, "crops": "disjoint"}, {"size": 40, "task": "standard"}], ids=str
)
def test_an_image_training_step(options, tmp_path, monkeypatch):
    training = image_job(made_up.folder(tmp_path), **options).prepare(META, rank=0)
    assert_a_step_has_its_kernels(training.network, training.objective, monkeypatch)


@pytest.mark.parametrize("name", SIMULATED_MAPPERS)
def test_a_live_update(name, monkeypatch):
    monkeypatch.setattr("envmap.grid.api.mapper.fastest_runner", Runner)  # as on a GPU
    mapper = envmap.load(name, "cpu")
    world = unwrap_mapper(mapper).network.manifest.world
    views, poses, _ = stock_readings(mapper.sensor, world.env_id, actions=[1, 2, 0, 2])
    with Missing() as seen:
        beliefs = believe(mapper, views[:, None], poses[:, None], mapper.prior(world.size, batch=1))
        mapper.decode(beliefs), mapper.score(beliefs, views[:1], poses[:1])
        fresh = mapper.reset(beliefs, [True])
        if name != "crossing-gru":
            mapper.merge(fresh, beliefs)
    assert seen.operations > 100
    assert not seen.missing


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(devices, "best_device", lambda: "cuda")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_ranks_share_the_gpus_that_there_are(one_gpu, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert resolve_device("auto") == torch.device("cuda:0")
    for processes, backend in (("1", "cpu:gloo,cuda:nccl"), ("2", "gloo")):
        monkeypatch.setenv("LOCAL_WORLD_SIZE", processes)
        assert ranks._backend(torch.device("cuda")) == backend


def test_a_mapper_loads_on_the_cpu_and_a_comparison_runs_one_job_on_a_gpu(one_gpu):
    assert unwrap_mapper(envmap.load("crossing")).network.inputs.device == CPU
    assert (default_jobs(resolve_device("auto")), default_jobs(CPU)) == (1, None)


def test_a_failure_of_nccl_is_told_in_its_own_words(tmp_path):
    def objective(step):
        raise torch.distributed.DistBackendError("Duplicate GPU detected\nand much more")

    with pytest.raises(envmap.EnvmapError, match=r"\(Duplicate GPU detected\)"):
        fit(torch.nn.Linear(1, 1), objective, dict, Schedule(3), 0, tmp_path, "x")
