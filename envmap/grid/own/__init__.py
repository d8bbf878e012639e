"""Worlds that are not MiniGrid: a `World` that is walked, and recorded episodes."""
