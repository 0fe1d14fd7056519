"""The nodes of a team. It shares intake and approve with an agent."""
