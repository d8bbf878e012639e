"""The bonus that a policy is paid on top of its task's reward, and the returns of both."""

from typing import Any

import numpy as np

from envmap.config import BonusName
from envmap.grid.mapping.runner import DecodedMaps


class Bonus:
    """For a batch of envs. `count` pays 1 / N for a pose's Nth visit, and `information` each nat that the map loses."""

    def __init__(self, name: BonusName | None, weight: float, envs: int) -> None:
        self.name = name
        self.weight = weight
        self.entropies = np.zeros(envs)  # of the maps, as they were last paid for
        self.returns = np.zeros((envs, 2))  # of the task and of the bonus

    def restart(self, envs: np.ndarray, maps: DecodedMaps | None) -> None:
        """After these envs' first view, which is not the agent's doing. Only `information` needs `maps`."""
        self.returns[envs] = 0
        if maps:
            self.entropies[envs] = maps.entropy[envs].sum(axis=(1, 2), dtype=np.float64)

    def pay(
        self, task_rewards: np.ndarray, done: np.ndarray, maps: DecodedMaps | None, visits: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """After a step: each env's whole reward, and what its `info` says of that."""
        entropies = maps.entropy.sum(axis=(1, 2), dtype=np.float64) if maps else self.entropies
        earned = 1 / visits if self.name == "count" and visits is not None else self.entropies - entropies
        self.entropies = entropies
        rewards = np.column_stack([task_rewards, self.weight * earned])
        self.returns += rewards
        infos = [{"task_reward": task, "intrinsic_reward": intrinsic} for task, intrinsic in rewards.tolist()]
        for n in np.flatnonzero(done):
            infos[n]["task_return"], infos[n]["intrinsic_return"] = self.returns[n].tolist()
        return rewards.sum(axis=1), infos
