"""Agents in a `World`: rules of movement that are learnt from their own steps, and routes on their own maps."""
