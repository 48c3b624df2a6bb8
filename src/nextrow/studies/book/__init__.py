"""Order-book timing."""
