"""A deployment on one machine, and the trials that it must pass."""
