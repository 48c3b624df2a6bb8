"""Reading and writing tables, dates and times, and atomic writes."""
