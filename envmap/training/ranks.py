"""The processes of a `torchrun` job. A process on its own is a job of one rank."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from envmap.errors import EnvmapError, first_line
from envmap.progress import is_in_a_job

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


def rank_failure(error: BaseException) -> str:
    """A sentence for an error of which `lost_a_rank` is true. NCCL raises these for its own faults too."""
    return f"Another rank has ended, or cannot be reached ({first_line(error)})."


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    """Join the job that `torchrun` describes in the environment, if any."""
    if not is_in_a_job():
        yield ALONE
        return
    ours = not dist.is_initialized()
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    if ours:
        try:
            dist.init_process_group(_backend(device), timeout=LONGEST_WAIT)
        except (ValueError, dist.DistError) as error:
            raise EnvmapError(
                f"Cannot join the other ranks ({first_line(error)}). Start them with torchrun."
            ) from error
    try:
        yield Ranks(dist.get_rank(), dist.get_world_size())
    except RuntimeError as error:
        if lost_a_rank(error):
            raise EnvmapError(f"{rank_failure(error)} Mend that, then add --resume to continue.") from error
        raise
    finally:
        if ours:
            dist.destroy_process_group()


def _backend(device: torch.device) -> str:
    """NCCL is the fastest, but refuses two ranks on one GPU."""
    has_gpu_each = device.type == "cuda" and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= torch.cuda.device_count()
    return "cpu:gloo,cuda:nccl" if has_gpu_each else "gloo"
