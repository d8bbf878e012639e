"""The belief as a PyTorch layer. All of it is tensors of fixed shapes, so a GPU never waits for the host."""
