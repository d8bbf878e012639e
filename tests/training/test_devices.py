"""The GPU path. Without a GPU, torch's meta device stands in: it holds no numbers, so any host sync fails there."""

from contextlib import contextmanager
from dataclasses import replace

import made_up_images as made_up
import numpy as np
import pytest
import timm
import torch
from helpers import CPU, SMALL_TASKS, believe, image_job, stock_walk, untrained
from safetensors.torch import save_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import envmap
from envmap.config import Schedule
from envmap.core import devices
from envmap.core.seeding import borrowed_generators, rng_for
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.tasks.sampling import sample_task
from envmap.images.model import network as image_network
from envmap.images.model.network import ImageNetwork
from envmap.images.tasks.views import TaskMaker
from envmap.learners.registry import LEARNERS
from envmap.training.loop import Descent

META = torch.device("meta")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

# Packing a GRU's sequences reads their lengths, and Finetune has no training step.
MAPS = [{"learner": name} for name in LEARNERS if name not in ("gru", "finetune")]
MAPS += [{"form": "conv"}, {"census": True}, {"encoder": "appended"}, {"preset": "paper", "width": 4}]
IMAGES = [
    {"size": 20},
    {"size": 20, "encoder": "appended"},
    {"size": 70, "crops": "disjoint"},
    {"size": 32, "task": "standard"},
    {"size": 20, "backbone": "test_resnet", "input_size": 32},
    {"size": 32, "task": "standard", "backbone": "test_resnet"},
]


class OneDevice(TorchDispatchMode):
    """The meta device lets some operations mix devices, and CUDA would refuse them or copy with a wait."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        places = {t.device.type for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor) and t.dim()}
        assert len(places) <= 1, f"{operation} mixes {places}"
        return operation(*args, **kwargs or {})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("devices")
    with borrowed_generators():
        save_file(timm.create_model("test_resnet").state_dict(), root / "test_resnet.safetensors")
    made_up.folder(root / "images")
    return root


def map_descent(episodes, device, **options):
    network = untrained(**options).to(device)
    network.inputs = replace(network.inputs, device=device)

    def objective(step):
        return network.losses(*sample_task(episodes, SMALL_TASKS, network, rng_for(step)))

    return Descent(network, objective, Schedule(), 0)


def image_descent(data, device, **options):
    if "backbone" in options:
        options |= {"backbone": str(data / "test_resnet.safetensors")}
    training = image_job(data / "images", **options).prepare(device, rank=0)
    return Descent(training.network, training.objective, Schedule(), 0)


@pytest.fixture(params=[*MAPS, *IMAGES], ids=str)
def descent_on(request, small_episodes, data):
    make, source = (image_descent, data) if request.param in IMAGES else (map_descent, small_episodes)
    with borrowed_generators(accelerators=True):
        yield lambda device: make(source, device, **request.param)


@pytest.mark.slow
def test_a_step_stays_on_its_device_and_reads_nothing_back(descent_on):
    descent = descent_on(META)
    with OneDevice():
        losses = descent.find_gradients(0)
    assert all(loss.is_meta for loss in losses.values())
    assert descent.parameters[-1].grad.is_meta


def test_the_gpus_dense_decoder_equals_the_cpus_sparse_one():
    mapper, (views, poses, _) = envmap.load("minigrid", "cpu"), stock_walk(steps=9)
    network = unwrap_mapper(mapper).network
    state = believe(mapper, views, poses, size=(11, 12))._known.state
    arguments = network.learner.summary(state), state.local.any(dim=2).view(1, 11, 12)
    torch.testing.assert_close(network.decoder.densely(*arguments), network.decoder.sparsely(*arguments))


def test_images_kept_on_the_device_give_the_same_tasks(data, monkeypatch):
    sent = image_descent(data, CPU, size=20).losses(0)
    monkeypatch.setattr(TaskMaker, "resident", property(lambda maker: maker.rows.on_device(CPU)))
    assert image_descent(data, CPU, size=20).losses(0) == sent


@pytest.mark.parametrize("options", [IMAGES[1], IMAGES[4], IMAGES[5]], ids=str)
def test_backbones_run_in_bfloat16_and_the_gaussians_in_float32(data, monkeypatch, options):
    exact, kinds = image_descent(data, CPU, **options).losses(0)["recognition"], {}

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            kinds.setdefault(operation.overloadpacket.__name__, set()).add(getattr(result, "dtype", None))
            return result

    descent = image_descent(data, CPU, **options)
    monkeypatch.setattr(devices, "has_fast_bfloat16", lambda device: True)
    with Recording():
        rough = descent.losses(0)["recognition"]
    assert torch.bfloat16 in kinds["convolution"]
    assert kinds["scatter_add"] == kinds["log1p"] == {torch.float32}
    assert rough.item() == pytest.approx(exact.item(), rel=0.05, abs=0.05)


@contextmanager
def no_sync():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_cuda
def test_cuda_agrees_with_the_cpu_and_never_waits(descent_on):
    on_cpu, on_gpu = descent_on(CPU), descent_on(torch.device("cuda"))
    for name, loss in on_gpu.take(0).items():  # VERSA's noise differs between devices, and backbones round
        assert loss.item() == pytest.approx(on_cpu.find_gradients(0)[name].item(), rel=0.1, abs=0.05)
    with no_sync():
        on_gpu.take(1)


@needs_cuda
@pytest.mark.parametrize("name", ["crossing", "crossing-gru", "minigrid"])
def test_cuda_draws_the_cpus_map(name):
    mappers, (views, poses, _) = [envmap.load(name, device) for device in ("cpu", "cuda")], stock_walk()
    ours, theirs = (m.decode(believe(m, views, poses, size=(11, 11)), paste=False) for m in mappers)
    np.testing.assert_allclose(ours.confidence, theirs.confidence, atol=1e-2)


def test_rounded_features_are_kept_apart_from_the_cpus(data, monkeypatch):
    def features():
        job = image_job(
            data / "images", task="standard", size=32, frozen=True, backbone=data / "test_resnet.safetensors"
        )
        return ImageNetwork(job.plan, job.learner, CPU, fresh=True).task_maker(job.sources["folder"]).rows.array.copy()

    with monkeypatch.context() as patch:
        for module in (devices, image_network):
            patch.setattr(module, "has_fast_bfloat16", lambda device: True)
        rough = features()
    assert 0 < np.abs(features() - rough).max() < 0.1 * np.abs(rough).max()


def test_mamls_inner_steps_are_never_rounded(data, monkeypatch):
    exact = image_descent(data, CPU, learner="maml", **IMAGES[3]).losses(0)
    monkeypatch.setattr(devices, "has_fast_bfloat16", lambda device: True)
    assert image_descent(data, CPU, learner="maml", **IMAGES[3]).losses(0) == exact
