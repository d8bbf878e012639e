"""Train PPO on the view and the belief together, and score it on layouts that it never met.

python examples/train_policy.py [STEPS]
"""

import sys

from stable_baselines3 import PPO

import envmap

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
envs = envmap.MapVecEnv(
    "MiniGrid-SimpleCrossingS11N5-v0",
    envmap.load("crossing"),
    observation="view+belief",
    window=5,
    information_bonus=0.02,  # without it, PPO seldom stumbles on the goal
    layouts=512,
)
model = PPO(
    "MlpPolicy", envs, n_steps=32, batch_size=512, learning_rate=1e-3, ent_coef=0.01, gamma=0.98, seed=0, device="cpu"
)
model.learn(steps)

print(f"success {envmap.evaluate_agent(model, episodes=20)['success']['mean']:.0%}")
