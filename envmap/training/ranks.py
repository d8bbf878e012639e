"""The processes of a `torchrun` job. A process on its own is a job of one rank."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from envmap.errors import EnvmapError

T = TypeVar("T")

# A rank that dies is noticed at once. This only bounds the wait for one that is busy, as in a long comparison.
LONGEST_WAIT = timedelta(days=7)


@dataclass(frozen=True)
class Ranks:
    """This process's number, and how many the job has."""

    rank: int = 0
    count: int = 1

    @property
    def writes(self) -> bool:
        """Whether this is the rank that writes files and prints."""
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's `value`, once all have come this far."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def from_writer(self, job: Callable[[], T]) -> T:
        """The result of `job`, which only the writing rank runs."""
        values: list[Any] = [job() if self.writes else None]
        if self.count > 1:
            dist.broadcast_object_list(values)
        return values[0]


ALONE = Ranks()


def lost_a_rank(error: BaseException | None) -> bool:
    """Whether the error came from talking to the other ranks."""
    return isinstance(error, dist.DistError) or (isinstance(error, RuntimeError) and "gloo" in str(error))


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    """Join the job that `torchrun` describes in the environment, if any. Gradients on CUDA go by NCCL."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ:
        yield ALONE
        return
    ours = not dist.is_initialized()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if ours:
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=LONGEST_WAIT)
    try:
        yield Ranks(dist.get_rank(), dist.get_world_size())
    except RuntimeError as error:
        if lost_a_rank(error):
            raise EnvmapError("Another rank has ended. See its message, then add --resume to continue.") from error
        raise
    finally:
        if ours:
            dist.destroy_process_group()
