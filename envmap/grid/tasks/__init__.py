"""Few-shot tasks cut from walks, for training and for scoring."""
