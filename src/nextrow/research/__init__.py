"""The loop around runs: tune, select, compare, audit and importance."""
