"""Seeded orders that are the same on every machine and in every release."""

import hashlib


def seeded_order(count: int, seed: int) -> list[int]:
    """Rows 0 to count - 1, shuffled. Any prefix is a fair sample, and lies within every longer one."""
    return sorted(range(count), key=lambda row: hashlib.sha256(b"%d:%d" % (seed, row)).digest())
