"""Plots, the HTML report and the summary."""
