"""From a file to a day store: reading tables and prices, and making the stand-in."""
