"""The agents, workloads and interfaces of `growth.py`."""
