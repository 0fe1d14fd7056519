"""The model's turn: its prompt, and what becomes of its reply."""
