"""The bonus that a policy is paid on top of its task's reward, and the returns of both."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from envmap.config import BonusName
from envmap.grid.mapping.runner import DecodedMaps


class Bonus:
    """The bonuses of a batch of envs. `weights` are by name, and those that are missing are zero.

    `count` pays 1 / N for a pose's Nth visit, `information` each nat that the map loses, and `discovery` what a
    `TaskMemory` has discovered.
    """

    def __init__(self, weights: Mapping[BonusName | None, float], envs: int) -> None:
        self.weights = {name: weight for name, weight in weights.items() if name}
        self.entropies = np.zeros(envs)  # of the maps, as they were last paid for
        self.returns = np.zeros((envs, 2))  # of the task and of the bonus

    def restart(self, envs: np.ndarray, maps: DecodedMaps | None) -> None:
        """Count from these envs' first view, which is not the agent's doing. Only `information` needs `maps`."""
        self.returns[envs] = 0
        if maps:
            self.entropies[envs] = maps.entropy[envs].sum(axis=(1, 2), dtype=np.float64)

    def pay(
        self, task_rewards: np.ndarray, done: np.ndarray, maps: DecodedMaps | None, earned: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """After a step that has `earned` the other bonuses: each env's whole reward, and what its `info` says."""
        entropies = maps.entropy.sum(axis=(1, 2), dtype=np.float64) if maps else self.entropies
        earned = earned | {"information": self.entropies - entropies}
        self.entropies = entropies
        bonus = sum((weight * earned[name] for name, weight in self.weights.items()), np.zeros(len(done)))
        rewards = np.column_stack([task_rewards, bonus])
        self.returns += rewards
        infos = [{"task_reward": task, "intrinsic_reward": intrinsic} for task, intrinsic in rewards.tolist()]
        for n in np.flatnonzero(done):
            infos[n]["task_return"], infos[n]["intrinsic_return"] = self.returns[n].tolist()
        return rewards.sum(axis=1), infos
