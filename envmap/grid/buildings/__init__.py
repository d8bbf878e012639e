"""Completing a building's plan, and choosing where to look next."""
