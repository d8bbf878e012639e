"""Scoring on episodes that depend on a seed alone, and the references that need no training."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from envmap.config import Split
from envmap.core.placement import sum_rows
from envmap.core.seeding import rng_for
from envmap.core.tasks import Task
from envmap.images.config import EpisodeConfig, SourceName
from envmap.images.data.pictures import Pool
from envmap.images.tasks.samplers import ImageEpisode, sample_episode
from envmap.images.tasks.views import TaskMaker
from envmap.learners.base import Learner
from envmap.progress import progress
from envmap.reports.metrics import Scores, share_right

Predictor = Callable[[Task], Tensor]
"""From a task to its logits [queries, ways]."""

NEAREST_MEAN_SCALE = 10.0  # on squared distances between unit vectors


class EpisodeScores(Scores):
    over: ClassVar[str] = "episodes"


@dataclass(frozen=True)
class EvalEpisodes:
    """The first `episodes` that a seed draws from a pool."""

    pool: Pool
    config: EpisodeConfig
    split: Split
    episodes: int
    seed: int = 0

    def tasks(self, maker: TaskMaker) -> Iterator[tuple[ImageEpisode, Task]]:
        """Each episode with its tensors. They are the same at every call."""
        for number in range(self.episodes):
            rng = rng_for(self.seed, self.split, number)
            episode = sample_episode(self.pool, self.config, rng)
            yield episode, maker(episode, rng)

    def score(self, answer: Predictor, maker: TaskMaker, label: str | None = None) -> EpisodeScores:
        """Shows progress if given a `label`."""
        accuracies = []
        with progress(label and f"scoring {label}", self.episodes) as report:
            for _, task in self.tasks(maker):
                accuracies.append(share_right(answer(task).cpu().numpy(), task.labels.cpu().numpy()))
                report(len(accuracies), "")
        return EpisodeScores({"accuracy": np.array(accuracies)})


def score_sources(
    episodes: Mapping[SourceName, EvalEpisodes],
    answer: Predictor,
    makers: Mapping[SourceName, TaskMaker],
    label: str | None = None,
) -> EpisodeScores:
    """The episodes of all sources together."""
    return EpisodeScores.joined([source.score(answer, makers[name], label) for name, source in episodes.items()])


def make_predictor(learner: Learner) -> Predictor:
    """Infers and predicts, without gradients."""
    return torch.no_grad()(lambda task: learner.predict(learner.infer(task.support), task.queries))


def chance(task: Task) -> Tensor:
    """Equal logits, which score as a fair draw."""
    return torch.zeros(len(task.queries), task.support.ways)


def nearest_mean(task: Task) -> Tensor:
    """For views that are frozen features: at unit length, by the distance to each class's mean."""
    support = task.support
    features = normalize(task.support.views.patches, dim=1)
    means = sum_rows(features, support.item, support.ways) / support.item.bincount()[:, None]
    return NEAREST_MEAN_SCALE * (2 * normalize(task.queries.patches, dim=1) @ means.T - means.square().sum(dim=1))


REFERENCES: dict[str, Predictor] = {"chance": chance, "nearest-mean": nearest_mean}
