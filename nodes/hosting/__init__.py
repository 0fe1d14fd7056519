"""What every node shares: the set-up, the caller, the lease, and the state beside the journal."""
