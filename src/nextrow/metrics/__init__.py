"""What a run is judged by, and whether its result can be told from luck."""
