"""What a table's columns mean, the day store, and daily prices."""
