"""What is read at a pose, and what of it counts as evidence."""
