import gc
import json
import os
from itertools import islice

import pytest
import torch
from helpers import CROSSING, SMALL
from safetensors.torch import save_file

import envmap
from envmap.agents.pairs import AgentPair
from envmap.cli.main import main
from envmap.core import devices
from envmap.core.seeding import rng_for
from envmap.grid.adapter import WorldAdapter
from envmap.grid.world.splits import draw_layouts
from envmap.reports import films
from envmap.worlds.gym import GymAdapter
from envmap.worlds.minigrid.references import baselines
from envmap.worlds.registry import resolve_world

torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for the workers and their children, whose threads would wait on each other
os.environ["MALLOC_TOP_PAD_"] = str(2**28)  # or glibc hands each step's tensors back, and faults them in again


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all the libraries that the tests import


@pytest.fixture(scope="session", autouse=True)
def own_cache_and_the_cpu(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVMAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(devices, "best_device", lambda: "cpu")  # on a GPU, a seed does not give equal weights
        yield


@pytest.fixture(scope="session", autouse=True)
def smaller_samples():
    """The defaults are for narrow intervals, which no test needs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WorldAdapter, "validated_episodes", 64)
        patch.setattr(WorldAdapter, "scored_episodes", 64)
        patch.setattr(GymAdapter, "validated_episodes", 32)
        patch.setattr(baselines, "LAYOUTS_COUNTED", 400)
        yield


@pytest.fixture(scope="session")
def mapper():
    return envmap.load("crossing", device="cpu")


@pytest.fixture(scope="session")
def crossing():
    return resolve_world(CROSSING)


@pytest.fixture(scope="session")
def small_agents():
    return AgentPair.named(resolve_world(SMALL), "shortest-path", "random")


@pytest.fixture(scope="session")
def small_episodes(small_agents):
    layouts = draw_layouts(small_agents.world, "train", 300, rng_for(0))
    return small_agents.episodes(layouts, rng_for(1), limit=120)


class Cli:
    """Runs the command line in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, *arguments):
        self.capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *self.capsys.readouterr()

    def json(self, *arguments):
        code, out, err = self.run(*arguments, "--json")
        assert code == 0, err
        return json.loads(out)

    def text(self, *arguments):
        code, out, err = self.run(*arguments)
        assert code == 0, err
        return out

    def error(self, *arguments):
        code, out, err = self.run(*arguments)
        assert (code, out, err.count("\n")) == (2, "", 1), err
        return err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(capsys)


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A local file for each of timm's own tiny architectures, one of which has batch norm."""
    import timm

    folder = tmp_path_factory.mktemp("weights")
    for name in ("test_resnet", "test_vit"):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            save_file(
                timm.create_model(name, **{"zero_init_last": False} if "res" in name else {}).state_dict(),
                folder / f"{name}.safetensors",
            )
    return lambda name="test_resnet": str(folder / f"{name}.safetensors")


@pytest.fixture
def short_films(monkeypatch):
    """GIFs end after two frames, and the others are never drawn."""
    gif_pieces = films.gif_pieces
    monkeypatch.setattr(films, "gif_pieces", lambda frames: gif_pieces(islice(frames, 2)))
