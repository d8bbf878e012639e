"""Train sb3-contrib's RecurrentPPO to cross the maze from its view alone, and probe it at three stages.

python3 scripts/run.py python scripts/probe_study.py runs/probe-study
"""

import sys
from pathlib import Path

import torch
from sb3_contrib import RecurrentPPO

import envmap
from envmap.config import DEFAULT_ENV
from envmap.reports.tables import format_metric, text_table

STAGES = (0, 60_000, 300_000)  # env steps
METRICS = ("in_view_accuracy", "remembered_accuracy", "unseen_accuracy")

if __name__ == "__main__":
    torch.set_num_threads(1)
    envs = envmap.MapVecEnv(DEFAULT_ENV, envmap.load("crossing", "cpu"), 64, observation="view")
    settings = {"n_steps": 32, "batch_size": 512, "n_epochs": 3, "learning_rate": 1e-3, "gamma": 0.98, "ent_coef": 0.01}
    sizes = {"lstm_hidden_size": 128, "enable_critic_lstm": False, "shared_lstm": True}
    model = RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs=sizes, seed=0, device="cpu", **settings)
    rows = []
    for steps in STAGES:
        model.learn(max(steps - model.num_timesteps, 0), reset_num_timesteps=False)
        success = format_metric("", envmap.evaluate_agent(model, episodes=200)["success"])
        for name, own in envmap.probe(model, out=Path(sys.argv[1], str(steps)))["probes"].items():
            above_view = format_metric("", own["remembered_above_view"], signed=True)
            rows.append([steps, success, name, *(format_metric(key, own[key]) for key in METRICS), above_view])
    print(text_table(["steps", "success", "probe", *METRICS, "remembered_above_view"], rows))
