"""Daily prices: read as vendors save them, repaired, and turned into one row a stock and day."""
