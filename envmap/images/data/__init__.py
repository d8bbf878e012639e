"""Finding, splitting and decoding pictures."""
