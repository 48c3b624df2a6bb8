"""Learners that train boosted trees."""
