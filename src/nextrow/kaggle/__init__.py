"""A local stand-in for Kaggle's API, and replays through it."""
