"""A Gaussian belief for each class of pictures, over where its mean lies among a backbone's features.

Features have unit length. They are whitened by the scatter within classes, so that each example is an expert of unit
precision, and a class's belief is the product of its examples' experts with a prior at the mean of all classes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from envmap.core.gaussians import Gaussian, agreement, from_natural, natural
from envmap.core.placement import sum_rows
from envmap.images.config import ClassifierConstants

TINY = 1e-9
FOLDS = 10


class Answers(NamedTuple):
    """For some pictures."""

    logits: Tensor  # [n, classes]
    signs: Tensor  # [n, signs]: see `novelty_signs`

    def unknown(self, constants: ClassifierConstants) -> Tensor:
        """[n]: the chance of none of the classes."""
        odds = (
            constants.unknown_odds * (self.signs @ self.signs.new_tensor(constants.unknown_weights)).clamp(max=50).exp()
        )
        return odds / (1 + odds)


@dataclass(frozen=True)
class Whitening:
    """Shrinks the directions in which examples of one class differ."""

    centre: Tensor  # [d]
    directions: Tensor  # [k, d], orthonormal
    gains: Tensor  # [k]
    within: Tensor  # the squared distance expected from a new picture to its class's true mean, once whitened
    between: Tensor  # and to the centre

    @staticmethod
    def fit(features: Tensor, labels: Tensor, constants: ClassifierConstants) -> "Whitening":
        """From examples [n, d] and their classes [n]."""
        _, labels, counts = labels.unique(return_inverse=True, return_counts=True)
        means = sum_rows(features, labels, len(counts)) / counts[:, None]
        centre = means.mean(dim=0)
        residuals = features - means[labels]
        freedom = len(features) - len(counts)
        between = (features - centre).square().sum() / max(len(features) - 1, 1) + TINY
        guess = constants.within_weight * constants.within_share * between
        within = (residuals.square().sum() + guess) / (freedom + constants.within_weight)
        _, singular, directions = torch.linalg.svd(residuals, full_matrices=False)
        gains = (1 + singular.square() / (constants.ridge * within)).rsqrt()
        examples_keep = 1 - (singular.square() * (1 - gains.square())).sum() / (residuals.square().sum() + guess)
        kept = examples_keep.sqrt()  # new pictures shrink less than those that chose the directions
        return Whitening(centre, directions, gains, within * kept, between * kept)

    def __call__(self, features: Tensor) -> Tensor:
        """[n, d] -> [n, d], in units of the noise within a class."""
        centred = features - self.centre
        return (centred - (centred @ self.directions.T * (1 - self.gains)) @ self.directions) / self.within.sqrt()


@dataclass(frozen=True)
class ClassBeliefs:
    """What some examples say."""

    whitening: Whitening
    belief: Gaussian  # [classes, d]
    examples: int
    constants: ClassifierConstants

    @staticmethod
    def fit(examples: Tensor, labels: Tensor, constants: ClassifierConstants) -> "ClassBeliefs":
        """From `examples` [n, d] of the classes `labels` [n], of which none is empty."""
        whitening = Whitening.fit(examples, labels, constants)
        belief = from_natural(_evidence(whitening(examples), labels), constants.prior_precision)
        return ClassBeliefs(whitening, belief, len(examples), constants)

    def answer(self, queries: Tensor) -> Answers:
        """For features [m, d]."""
        distances = torch.cdist(self.whitening(queries), self.belief.mean)
        precisions = self.belief.precision[:, 0].expand_as(distances)
        return _judge(distances, precisions, self.whitening, self.examples, self.constants)


def left_out_logits(examples: Tensor, labels: Tensor, constants: ClassifierConstants) -> Tensor:
    """[n, classes]: each example, judged with its own expert taken out, and a whitening made without its fold."""
    logits = examples.new_empty(len(examples), int(labels.max()) + 1)
    folds = labels.argsort(stable=True).argsort() % FOLDS
    for fold in folds.unique():
        held = folds == fold
        whitening = Whitening.fit(examples[~held], labels[~held], constants)
        whitened = whitening(examples)
        evidence = _evidence(whitened, labels)
        belief = from_natural(evidence, constants.prior_precision)
        held_labels, pictures = labels[held], whitened[held]
        rest = from_natural(evidence[held_labels] - _experts(pictures), constants.prior_precision)
        distances = torch.cdist(pictures, belief.mean).scatter(
            1, held_labels[:, None], (pictures - rest.mean).norm(dim=1, keepdim=True)
        )
        precisions = belief.precision[:, 0].expand_as(distances).scatter(1, held_labels[:, None], rest.precision[:, :1])
        logits[held] = _judge(distances, precisions, whitening, len(examples), constants).logits
    return logits


def _experts(whitened: Tensor) -> Tensor:
    return natural(Gaussian(whitened, torch.ones_like(whitened)))


def _evidence(whitened: Tensor, labels: Tensor) -> Tensor:
    """[classes, 2d]: each class's product of experts, in natural parameters."""
    return sum_rows(_experts(whitened), labels, int(labels.max()) + 1)


def _judge(
    distances: Tensor, precisions: Tensor, whitening: Whitening, examples: int, constants: ClassifierConstants
) -> Answers:
    """From the `distances` [m, classes] to the beliefs' means, and their `precisions`.

    A belief is round, so its `agreement` with a query is that of one dimension, times their number. A picture that is
    far from every class gets a vague expert.
    """
    misfits = distances.square() / (1 + 1 / precisions) + TINY
    variance = constants.own_noise * misfits.amin(dim=1, keepdim=True) + 1 - constants.own_noise
    scores = agreement(Gaussian(torch.zeros(()), precisions / variance), Gaussian(distances, 1 / variance))
    shots = examples / distances.shape[1]
    logits = constants.dimensions * shots**constants.dimensions_per_shot * scores
    return Answers(logits, novelty_signs(misfits, whitening.between / whitening.within, shots))


def novelty_signs(misfits: Tensor, separation: Tensor, shots: float) -> Tensor:
    """[m, classes] -> [m, signs]. A picture of no class is far from the nearest, and about as far from the others."""
    nearest, *others = misfits.log().sort(dim=1).values.unbind(dim=1)
    runner_up, usual = (others[0], torch.stack(others).mean(dim=0)) if others else (nearest, nearest)
    ones = torch.ones_like(nearest)
    signs = [
        ones,
        nearest,
        runner_up - nearest,
        usual - nearest,
        separation.log() * ones,
        ones / shots,
        ones / misfits.shape[1],
    ]
    return torch.stack(signs, dim=1)
