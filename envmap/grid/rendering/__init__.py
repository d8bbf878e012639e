"""GIFs and galleries."""
