"""Pydantic models and settings. No I/O."""
