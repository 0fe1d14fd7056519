"""How plans are made, followed and remembered."""
