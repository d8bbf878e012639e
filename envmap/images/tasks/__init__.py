"""Few-shot episodes drawn from a pool of classes."""
