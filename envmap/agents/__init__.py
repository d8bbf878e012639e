"""Agents that walk the worlds: PPO and scripted."""
