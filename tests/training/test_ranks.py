"""Two processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys

import made_up_images as made_up
import pytest
import ranked_job
import torch
from helpers import ROOT, same_weights

from envmap import storage
from envmap.training.ranks import ALONE
from envmap.workflows.common.settings import Choices
from envmap.workflows.maps.training import MAPPER_SETTINGS, plan_training


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.mark.slow
def test_two_ranks_share_the_work_and_survive_the_writers_death(tmp_path):
    made_up.folder(tmp_path / "images")
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}  # as if started by hand
    piped = {"cwd": tmp_path, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    script = [sys.executable, ROOT / "tests/ranked_job.py"]
    ranks = [subprocess.Popen(script, env=os.environ | job | {"RANK": rank}, **piped) for rank in "01"]
    try:
        (_, first_said), (second_printed, second_said) = (rank.communicate(timeout=280) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()

    apart = [ranked_job.gradients(ALONE, rank) for rank in (0, 1)]
    assert not torch.allclose(*apart, atol=1e-3)
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(tmp_path / f"gradients-{rank}"), sum(apart) / 2)

    assert not second_printed
    assert len(list((tmp_path / "whole/tensorboard").iterdir())) == 1
    assert "poem, seed 0: trained" in first_said
    assert "protonet, seed 0: trained" in second_said
    assert json.loads((tmp_path / "table/results.json").read_text())["learners"]["protonet"]["status"] == "ok"
    assert json.loads((tmp_path / "few/summary.json").read_text())["steps"] == 2

    assert [rank.returncode for rank in ranks] == [-signal.SIGKILL, 2]
    assert "step 7 is kept" in second_said
    assert storage.read_tensors(tmp_path / "broken/checkpoint.safetensors", "checkpoint")[1]["step"] == 7
    torchrun = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    resume = ["-m", "envmap", "train", "--out", "broken", "--resume", "--device", "cpu", "--json"]
    resumed = subprocess.run([sys.executable, "-m", *torchrun, *resume], timeout=280, **piped)
    assert json.loads(resumed.stdout)["steps"] == 12
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


def test_each_rank_collects_walks_of_its_own():
    settings = {"env": "MiniGrid-LavaCrossingS9N2-v0", "support": "random", "query": "random", "episodes_per_round": 16}
    walks = plan_training(Choices.gather(MAPPER_SETTINGS, [], settings)).walks

    def seeds(rank):
        return {pair.support.layout.seed for pair in walks.episodes(rank)(0)}

    assert seeds(1) == seeds(1)
    assert not seeds(0) & seeds(1)
