"""The database: journal, ledger, requests, leases and checkpoints."""
