"""Splitting by day, and judging a strategy."""
