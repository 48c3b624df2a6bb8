"""Learners that train Keras models."""
