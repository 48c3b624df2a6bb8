"""Applications of the core. No study imports another."""
