"""Walks, in memory and on disk."""
