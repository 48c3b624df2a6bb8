"""Purged splits by day, and tests for look-ahead."""
