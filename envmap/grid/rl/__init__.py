"""The map as a policy's input and reward."""
