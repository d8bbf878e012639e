"""Thin commands over the workflows. Nothing here imports torch until a command runs."""
