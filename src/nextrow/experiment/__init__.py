"""Configs, presets, the plan of days, and the run."""
