"""What a policy sees of a MiniGrid world."""
