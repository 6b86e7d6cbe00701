"""The local engine: `python -m slotbench.server.engine MODEL`."""
