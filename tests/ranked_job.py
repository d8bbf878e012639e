"""What `test_ranks.py` runs in each of two processes, under the environment that torchrun would set."""

import os
import signal
import sys
from contextlib import suppress

import torch
from helpers import CPU, SMALL, SMALL_TASKS, untrained

from envmap.agents.pairs import AgentPair
from envmap.cli.main import main
from envmap.config import Schedule
from envmap.core.seeding import rng_for
from envmap.grid.world.splits import draw_layouts
from envmap.training.loop import Descent
from envmap.training.ranks import Ranks, joined
from envmap.workflows.maps.training import make_objective
from envmap.worlds.registry import resolve_world

TINY = "--env MiniGrid-LavaGapS6-v0 --width 16 --device cpu --set validations=2 --set validation_tasks=1"


def gradients(ranks, own):
    """On the first task of rank `own`."""
    agents, network = AgentPair.named(resolve_world(SMALL), "shortest-path", "random"), untrained()
    episodes = agents.episodes(draw_layouts(agents.world, "train", 4 * SMALL_TASKS.ways, rng_for(0)), rng_for(1), 30)
    descent = Descent(network, make_objective(network, lambda step: episodes, own), Schedule(), 0, ranks)
    descent.find_gradients(0)
    return torch.cat([parameter.grad.flatten() for parameter in descent.parameters])


def die_at(step, ranks: Ranks, victim):
    take = Descent.take

    def taking(descent, number):
        if (number, ranks.rank) == (step, victim):
            os.kill(os.getpid(), signal.SIGKILL)
        return take(descent, number)

    Descent.take = taking


def command(line):
    with suppress(SystemExit):
        main(line.split())


if __name__ == "__main__":
    torch.set_num_threads(1)
    with joined(CPU) as ranks:
        torch.save(gradients(ranks, ranks.rank), f"gradients-{ranks.rank}")
        command(f"train {TINY} --steps 12 --out whole")
        command(f"compare {TINY} --learners poem,protonet --seeds 1 --steps 2 --episodes 2 --out table")
        command(
            "fewshot train --source folder --data images --size 16 --width 2 --steps 2 --out few --device cpu --json"
        )
        die_at(7, ranks, victim=0)
        main(f"train {TINY} --steps 12 --out broken".split())
    sys.exit()
