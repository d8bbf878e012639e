"""An adapter for each sort of world, and the resolver that chooses among them. The core imports none."""
