"""Score `envmap.fewshot.Classifier` beside the nearest class mean, or with --tune fit its constants.

    python3 scripts/run.py python scripts/results/classifier.py DATA BACKBONE... [--tune]

Scores are on the test classes of Flowers, Birds and Textures. Tuning sees their validation classes and some training
classes only. A task has up to 10 known classes, and a third of the classes are kept unknown.
"""

import argparse
from collections.abc import Iterator
from dataclasses import astuple, replace
from itertools import product
from typing import NamedTuple, get_args

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from envmap.config import Split
from envmap.core.seeding import rng_for
from envmap.images.class_beliefs import Answers, ClassBeliefs
from envmap.images.config import ClassifierConstants, DataConfig, EpisodeConfig
from envmap.images.data.cache import cached_rows, digest
from envmap.images.data.datasets import open_images
from envmap.images.evaluation import NEAREST_MEAN_SCALE
from envmap.images.model.backbones import BackboneChoice, Pretrained
from envmap.reports.metrics import bin_totals, estimate_mean, pooled_calibration
from envmap.reports.tables import format_metric, text_table

SOURCES = ("flowers", "birds", "textures")
SIDE = 126
PICTURES = 40  # of each class
TRAINING_CLASSES = 15
QUERIES = 10  # of each class
SHOTS = (1, 5, 20)
TASKS = 200
TUNING_TASKS = 6  # for each source and backbone


class Trial(NamedTuple):
    examples: Tensor
    labels: Tensor
    queries: Tensor
    truth: Tensor  # -1 for an unknown class

    def answered(self, constants: ClassifierConstants) -> Answers:
        return ClassBeliefs.fit(self.examples, self.labels, constants).answer(self.queries)


def class_features(data: str, source: str, backbone: str, tuning: bool) -> Tensor:
    """[classes, PICTURES, d]."""
    images = open_images(DataConfig(source, data), EpisodeConfig("standard", SIDE), [])
    train, valid, test = (list(images.pools[split].classes.values()) for split in get_args(Split))
    classes = valid + train[:TRAINING_CLASSES] if tuning else test
    rows = np.array([own[:PICTURES] for own in classes])
    choice = BackboneChoice.parse(backbone)
    network = Pretrained(choice.name, SIDE, True, choice)
    subject = digest("classifier", choice.name, images.subject, rows.tolist())
    shape = (rows.size, network.features)
    cached = cached_rows(
        subject, images.state, shape, np.float32, lambda: network.extract_features(images.pixels[own] for own in rows)
    )
    return normalize(torch.tensor(cached.array), dim=1).unflatten(0, rows.shape)


def trial(features: Tensor, shots: np.ndarray, rng: np.random.Generator) -> Trial:
    """With a known class for each of `shots`, and up to as many unknown ones."""
    ways = len(shots)
    drawn = features[rng.permutation(len(features))[: 2 * ways]][:, rng.permutation(PICTURES)]
    examples = torch.cat([own[QUERIES : QUERIES + count] for own, count in zip(drawn, shots, strict=False)])
    truth = torch.arange(len(drawn)).repeat_interleave(QUERIES)
    labels = torch.from_numpy(np.arange(ways).repeat(shots))
    return Trial(examples, labels, drawn[:, :QUERIES].flatten(0, 1), torch.where(truth < ways, truth, -1))


def auroc(novelty: Tensor, unknown: Tensor) -> float:
    return float(mannwhitneyu(novelty[unknown], novelty[~unknown]).statistic / (unknown.sum() * (~unknown).sum()))


def scored(features: Tensor, shots: int) -> Iterator[str]:
    """Accuracy, calibration error and AUROC, each for the classifier and then the nearest mean."""
    ways = min(10, len(features) - len(features) // 3)
    rows = []
    for number in range(TASKS):
        task = trial(features, np.full(ways, shots), rng_for("classifier", shots, number))
        examples, _, queries, truth = task
        ours = task.answered(ClassifierConstants())
        distances = torch.cdist(queries, examples.unflatten(0, (ways, shots)).mean(dim=1))
        theirs = -NEAREST_MEAN_SCALE * distances.square(), distances.amin(dim=1)
        for logits, novelty in ((ours.logits, ours.unknown(ClassifierConstants())), theirs):
            confidence, label = logits[truth >= 0].softmax(dim=1).max(dim=1)
            right = (label == truth[truth >= 0]).numpy()
            rows.append((right.mean(), bin_totals(confidence.numpy(), right), auroc(novelty, truth < 0)))
    accuracy, totals, aurocs = (
        np.stack([column[::2], column[1::2]]) for column in map(np.array, zip(*rows, strict=True))
    )
    yield format_metric("", estimate_mean(accuracy[0], "tasks"))
    yield format_metric("", estimate_mean(accuracy[0] - accuracy[1], "tasks"), signed=True)
    yield from (format_metric("calibration", pooled_calibration(own, "tasks")) for own in totals)
    yield from (format_metric("calibration", estimate_mean(own, "tasks")) for own in aurocs)


def tuned(sets: list[Tensor]) -> ClassifierConstants:
    """By log-likelihood, on tasks of 2 to 10 classes with even numbers of examples and with uneven ones."""
    rng = rng_for("tuning")
    trials = []
    for features, kind in product(sets, range(4 * TUNING_TASKS)):
        ways = rng.choice([2, 3, 5, 10, 10, 10])
        shots = np.full(ways, SHOTS[kind % 4]) if kind % 4 < len(SHOTS) else rng.integers(1, rng.choice([4, 12]), ways)
        trials.append(trial(features, shots, rng))
    start = ClassifierConstants()
    count = 7  # the constants that come before the unknown's weights

    def constants(logs: Tensor) -> ClassifierConstants:
        return ClassifierConstants(*logs.exp())

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = torch.tensor(point, dtype=torch.float32, requires_grad=True)
        total = torch.stack(
            [cross_entropy(each.answered(constants(logs)).logits, each.truth, ignore_index=-1) for each in trials]
        ).mean()
        total.backward()
        assert logs.grad is not None
        return total.item(), logs.grad.double().numpy()

    bounds = [(None, 0.0 if name in ("within_share", "own_noise") else None) for name in list(vars(start))[:count]]
    found = minimize(loss, np.log(astuple(start)[:count]), jac=True, bounds=bounds, options={"maxfun": 20})
    best = ClassifierConstants(*(float(f"{each:.3g}") for each in np.exp(found.x)))  # type: ignore[arg-type]
    signs = torch.cat([each.answered(best).signs for each in trials]).double()
    unknown = torch.cat([each.truth < 0 for each in trials]).double()
    weights = minimize(
        lambda w: binary_cross_entropy_with_logits(signs @ torch.tensor(w), unknown).item(), np.zeros(signs.shape[1])
    )
    return replace(best, unknown_weights=tuple(round(float(each), 2) for each in weights.x))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("backbones", nargs="+")
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    sets = {
        (BackboneChoice.parse(backbone).name, source): class_features(options.data, source, backbone, options.tune)
        for backbone, source in product(options.backbones, SOURCES)
    }
    if options.tune:
        print(tuned(list(sets.values())))
    else:
        header = ["backbone", "source", "shots", "accuracy", "less the mean's", "calibration", "its", "AUROC", "its"]
        print(text_table(header, [[*key, n, *scored(own, n)] for key, own in sets.items() for n in SHOTS]))
