"""Predict the unknown part of a ROS occupancy grid.

python examples/complete_map.py
"""

from pathlib import Path

import envmap

plan = envmap.read_plan(Path(__file__).with_name("half-explored.yaml"))
filled = envmap.complete(plan)
filled.save("runs/filled.yaml")

predicted = (filled.grid != plan.grid).any(axis=2)
print(f"{predicted.sum()} cells predicted; wrote runs/filled.yaml")
