"""The map track's jobs."""
