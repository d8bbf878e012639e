"""Train sb3-contrib's RecurrentPPO to cross the maze from its view alone, and probe it at three stages.

python3 scripts/run.py python -m scripts.results.probe_study runs/probe-study
"""

import sys
from pathlib import Path

import torch

import envmap
from envmap.reports.tables import format_metric, text_table
from scripts.results.compare_inputs import TASKS, untrained

STAGES = (0, 50_000, 200_000)  # env steps
METRICS = ("in_view_accuracy", "remembered_accuracy", "unseen_accuracy")

if __name__ == "__main__":
    torch.set_num_threads(1)
    model = untrained(TASKS["crossing"], "recurrent", seed=0)
    rows = []
    for steps in STAGES:
        model.learn(max(steps - model.num_timesteps, 0), reset_num_timesteps=False)
        success = format_metric("", envmap.evaluate_agent(model, episodes=200)["success"])
        for name, own in envmap.probe(model, out=Path(sys.argv[1], str(steps)))["probes"].items():
            above_view = format_metric("", own["remembered_above_view"], signed=True)
            rows.append([steps, success, name, *(format_metric(key, own[key]) for key in METRICS), above_view])
    print(text_table(["steps", "success", "probe", *METRICS, "remembered_above_view"], rows))
