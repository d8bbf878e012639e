"""Memory Maze (Pasukonis, Lillicrap and Hafner, 2023): its layouts and files, its envs, and its walkers."""
