"""The `surestep` command."""
