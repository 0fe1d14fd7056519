"""Agents that act on real systems: the model proposes, the graph disposes."""
