"""Causal transforms of the features, and the targets that models learn."""
