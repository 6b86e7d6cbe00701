"""Tables for people, and their layout in a terminal or a file."""
