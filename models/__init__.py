"""Chat roles, provider differences, usage and the local model."""
