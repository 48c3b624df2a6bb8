"""Learners, and the export of trained models to engine programs.

Importing a learner's settings never imports its framework.
"""
