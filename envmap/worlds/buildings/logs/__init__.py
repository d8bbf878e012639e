"""A robot's laser logs, and the occupancy grid that their scans draw."""
