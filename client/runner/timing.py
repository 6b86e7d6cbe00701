"""How long each cell would have taken alone, when several ask one server side by side."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


@dataclass(slots=True)
class Spent:
    """What labelling a text took just now."""

    seconds: float = 0
    """In the system itself, without any wait for a server."""
    read: dict[int, int] = field(default_factory=dict)
    """The tokens that the server computed of each prompt that was sent, by the prompt's hash."""
    written: int = 0
    reused: bool = False
    """Some reply was at hand already."""


class Timings(Generic[Key]):
    def __init__(self) -> None:
        self.sentences: Counter[Key] = Counter()
        """Those that were labelled just now."""
        self._seconds: dict[Key, float] = defaultdict(float)
        self._written: Counter[Key] = Counter()
        self._read: dict[Key, dict[int, int]] = defaultdict(dict)

    def add(self, cell: Key, spent: Spent) -> None:
        self.sentences[cell] += not spent.reused
        self._seconds[cell] += spent.seconds
        self._written[cell] += spent.written
        self._read[cell].update(spent.read)

    def seconds(self, elapsed: float) -> dict[Key, float]:
        """Every computed token took as long. Of cells with one prompt, each would have had to read it."""
        uncached: dict[int, int] = {}
        for read in self._read.values():
            uncached |= {prompt: max(tokens, uncached.get(prompt, 0)) for prompt, tokens in read.items()}
        computed = self._written.total() + sum(sum(read.values()) for read in self._read.values())
        for_a_token = max(0, elapsed - sum(self._seconds.values())) / max(1, computed)
        return {
            cell: own + for_a_token * (self._written[cell] + sum(uncached[each] for each in self._read[cell]))
            for cell, own in self._seconds.items()
        }
