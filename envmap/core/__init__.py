"""Gaussian products, placement, encoders and the task record. Knows nothing of MiniGrid."""
