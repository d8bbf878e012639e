"""Finding the pose: on a known map, or while the map is being made."""
