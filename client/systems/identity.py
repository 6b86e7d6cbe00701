"""Telling apart the cells of releases whose built-in wording or taggers differ."""

from ..digest import short_id

# The parts that format 1 was asked with. Its cells' ids name none of them, so they never will.
_RELEASED = {
    *("9769d0ff", "2c3929b5", "853ec09d", "416612bc", "1f51c1d7", "20f2043e"),  # the formats
    *("82726d4c", "9d104d74", "cb726e4a", "51f7254f"),  # two tasks, the prompt, and the counting tagger
}


def unless_released(**parts: object) -> dict[str, str]:
    """A digest of each part that is not as it was in format 1."""
    digests = {name: short_id(part)[:8] for name, part in parts.items()}
    return {name: digest for name, digest in digests.items() if digest not in _RELEASED}
