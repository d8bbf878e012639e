"""The map track: MiniGrid worlds, walks, tasks, mappers and pictures."""
