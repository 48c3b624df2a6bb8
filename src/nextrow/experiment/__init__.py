"""Configs, jobs and runs."""
