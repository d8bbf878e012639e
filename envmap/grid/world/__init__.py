"""Worlds: cells, layouts, sight and the simulator."""
