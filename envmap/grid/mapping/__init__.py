"""Live mapping: beliefs, estimates and the mapper."""
