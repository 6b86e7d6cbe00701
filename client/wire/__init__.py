"""The network's edge: meeting an OpenAI-compatible server, and keeping it busy."""
