"""Buildings and mazes from plans: walking them, completing them, and choosing where to look next."""
