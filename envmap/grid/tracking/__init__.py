"""Mapping without being told the pose: a particle filter in which each particle has a map."""
