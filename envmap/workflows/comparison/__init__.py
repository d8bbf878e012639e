"""`envmap compare`: learners by seeds on the same tasks, and the report."""
