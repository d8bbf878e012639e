"""PPO in one file, with a memory that is trained end to end from reward.

python -m examples.memory_ppo [map|gru] [STEPS]

The agent is paid for each cell of a maze that it sees for the first time, so it must remember where it has been. Its
memory is `envmap.MapMemory`, or for comparison an `nn.GRU` with as many weights and the same readings and poses.
"""

import sys
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn.functional import one_hot

import envmap

SIDE = 13
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
EPISODE = 48
ENVS, ROLLOUT, EPOCHS, MINIBATCHES = 32, 16, 3, 2
GAMMA, LAMBDA, CLIP, ENTROPY = 0.9, 0.9, 0.2, 0.01


class Survey(gym.Env):
    """Scattered walls, seen through a 3x3 window. An episode's return is the share of all cells that it has seen."""

    observation_space = gym.spaces.Dict(
        reading=gym.spaces.MultiBinary((3, 3)), pose=gym.spaces.MultiDiscrete([SIDE] * 2)
    )
    action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.walls = np.pad(self.np_random.random((SIDE - 2, SIDE - 2)) < 0.15, 1, constant_values=True)
        self.pose = self.np_random.choice(np.argwhere(~self.walls))
        self.seen = np.zeros_like(self.walls)
        self.steps = 0
        return self.look(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = self.seen.mean()
        self.steps += 1
        self.pose = self.pose + MOVES[action] * ~self.walls[*(self.pose + MOVES[action])]
        return self.look(), self.seen.mean() - before, self.steps == EPISODE, False, {}

    def look(self) -> dict[str, np.ndarray]:
        window = tuple(slice(place - 1, place + 2) for place in self.pose)
        self.seen[window] = True
        return {"reading": self.walls[window], "pose": self.pose}


class GruMemory(nn.Module):
    """An `nn.GRU` that is called as `MapMemory` is."""

    hidden = 96

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(9 + 2 * SIDE, 64), nn.ReLU())
        self.gru = nn.GRU(64, self.hidden, batch_first=True)

    def initial_state(self, batch: int) -> Tensor:
        return torch.zeros(batch, self.hidden)

    def forward(self, readings: Tensor, poses: Tensor, state: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.encoder(torch.cat([readings.flatten(2), one_hot(poses, SIDE).flatten(2)], dim=2).float())
        outputs = []
        for step_inputs, start in zip(inputs.unbind(1), starts.unbind(1), strict=True):
            state = self.gru(step_inputs[:, None], (state * ~start[:, None])[None])[1][0]
            outputs.append(state)
        return torch.stack(outputs, dim=1), state


class Agent(nn.Module):
    def __init__(self, memory: str) -> None:
        super().__init__()
        self.memory: Any = GruMemory()
        features = GruMemory.hidden
        if memory == "map":
            self.memory = envmap.MapMemory(envmap.WindowSensor(3), (SIDE, SIDE), classes=2, channels=3, window=9)
            features = self.memory.features * 9 * 9
        self.head = nn.Sequential(
            nn.Linear(features, 128), nn.LayerNorm(128), nn.ReLU(), nn.Linear(128, len(MOVES) + 1)
        )

    def forward(self, readings: Tensor, poses: Tensor, state: Tensor, starts: Tensor) -> tuple[Any, Tensor, Tensor]:
        """The policy and the values [envs, time], and the memory's next state."""
        outputs, state = self.memory(readings, poses, state, starts)
        logits, values = self.head(outputs.flatten(2)).split(len(MOVES), dim=2)
        return Categorical(logits=0.3 * logits), values[..., 0], state


def train(memory: str, steps: int, seed: int = 0, rate: float = 3e-3) -> tuple[Agent, list[float]]:
    """The agent, and the mean return of its episodes in each tenth of the steps. Every maze is a new one."""
    torch.manual_seed(seed)
    envs = gym.vector.SyncVectorEnv([Survey] * ENVS, autoreset_mode="SameStep")
    agent = Agent(memory)
    optimizer = torch.optim.Adam(agent.parameters(), rate, eps=1e-5)
    updates = steps // (ENVS * ROLLOUT)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, updates)
    obs, done = envs.reset(seed=seed * ENVS)[0], np.ones(ENVS, bool)
    state = agent.memory.initial_state(ENVS)
    earned = []
    for _ in range(updates):
        first_state, rows = state, []  # the state is one tensor, so a rollout keeps it as it keeps the rest
        for step in range(ROLLOUT + 1):
            reading, pose, start = (torch.tensor(each)[:, None] for each in (obs["reading"], obs["pose"], done))
            with torch.no_grad():
                policy, last_value, next_state = agent(reading, pose, state, start)
            if step < ROLLOUT:
                state, action = next_state, policy.sample()
                obs, reward, done, *_ = envs.step(action[:, 0].numpy())
                paid, ended = (torch.tensor(each)[:, None] for each in (reward.astype(np.float32), done))
                rows.append((reading, pose, start, action, policy.log_prob(action), last_value, paid, ended))
        readings, poses, starts, actions, logs, values, rewards, dones = (
            torch.cat(column, 1) for column in zip(*rows, strict=True)
        )
        earned.append(EPISODE * rewards.mean().item())

        advantages = SIDE * rewards + GAMMA * ~dones * torch.cat([values[:, 1:], last_value], dim=1) - values
        for step in reversed(range(ROLLOUT - 1)):
            advantages[:, step] += GAMMA * LAMBDA * ~dones[:, step] * advantages[:, step + 1]
        returns = advantages + values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        for some in (part for _ in range(EPOCHS) for part in torch.randperm(ENVS).chunk(MINIBATCHES)):
            policy, value, _ = agent(readings[some], poses[some], first_state[some], starts[some])
            ratios = (policy.log_prob(actions[some]) - logs[some]).exp()
            gains = torch.min(ratios * advantages[some], ratios.clamp(1 - CLIP, 1 + CLIP) * advantages[some])
            loss = 0.5 * (value - returns[some]).square() - gains - ENTROPY * policy.entropy()
            optimizer.zero_grad()
            loss.mean().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()
        schedule.step()
    return agent, [float(np.mean(part)) for part in np.array_split(earned, 10)]


if __name__ == "__main__":
    name, count = [*sys.argv[1:], *["map", "100000"][len(sys.argv) - 1 :]]
    print("return:", *(f"{mean:.2f}" for mean in train(name, int(count))[1]))
