"""`Agent` and the runner behind it."""
