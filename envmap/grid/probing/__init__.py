"""Decoding maps from any agent's frozen features."""
