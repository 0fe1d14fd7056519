"""How an answer is held against the goal and the ledger."""
