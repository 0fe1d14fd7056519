"""The tool contract, the gate and the executor."""
