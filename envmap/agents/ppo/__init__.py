"""Agents trained with PPO: their inputs, envs and folders."""
