"""Guesses how a reply goes on. Extractions mostly copy their prompt."""

LONGEST_MATCH = 8


def continuation(tokens: list[int], length: int) -> list[int]:
    """What followed the latest earlier occurrence of the longest suffix that has one."""
    text = "".join(map(chr, tokens))  # One character a token, to search at the speed of str.rfind.
    for size in range(LONGEST_MATCH, 0, -1):
        found = text.rfind(text[-size:], 0, -1)
        if found >= 0:
            following = tokens[found + size : found + size + length]
            # A match close to the end is a loop, which is likely to go round again.
            return (following * length)[:length]
    return []
