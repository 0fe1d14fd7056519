"""Wiring only: which node may follow which."""
