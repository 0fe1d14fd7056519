"""A workflow's nodes. LangGraph runs them, and each is held against the journal."""
