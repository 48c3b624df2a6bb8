"""Nets with memory along each symbol, and attention across a step's symbols."""
