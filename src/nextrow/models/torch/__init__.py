"""Learners that train Torch modules."""
