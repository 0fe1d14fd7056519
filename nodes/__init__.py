"""One file a node, with its prompt beside it."""
