"""Jobs that join the parts; one per command."""
