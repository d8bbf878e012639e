"""What all worlds share: cells, legends, layouts and their splits, windows, and the batch that steps them."""
