"""Rebuild the book in numba: `ladder` holds it, `flow` changes it, and `clock` samples it."""
