"""A workflow's nodes. The journal says which steps are due, and holds what each returned."""
