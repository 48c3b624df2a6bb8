"""Rebuild the book from events, in numba: `ladder` holds it, `flow` changes it, `clock` samples it."""
