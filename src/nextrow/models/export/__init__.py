"""Trained models of each framework, traced into engine programs."""
