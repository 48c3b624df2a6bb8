"""Kaggle's market competitions, a file each, and what such a file is made of."""
