"""Few-shot learners on one contract, a file per method."""
