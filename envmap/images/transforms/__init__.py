"""Changing pixels: resizing, augmenting and distorting."""
