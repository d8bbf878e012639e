"""MiniGrid: its envs, a batched simulator of its rules, and the agents and references that know those rules."""
