"""Map a maze from noisy views, without the pose, while some actions turn into others.

python examples/track_pose.py
"""

import gymnasium as gym
import numpy as np
from minigrid.wrappers import StochasticActionWrapper

import envmap

STEPS = 60

slippery = StochasticActionWrapper(gym.make("MiniGrid-SimpleCrossingS11N5-v0"), prob=0.9)
env = envmap.MapWrapper(slippery, envmap.load("crossing-noisy"), pose="tracked")
obs, info = env.reset(seed=1)
for action in np.random.default_rng(0).choice([0, 1, 2, 2], STEPS):
    obs, reward, terminated, truncated, info = env.step(action)

print(f"tracked pose {info['pose']}, {info['pose_confidence']:.0%} sure; true pose {envmap.pose_of(env)}")
print(f"{info['map'].seen.sum()} cells seen")
