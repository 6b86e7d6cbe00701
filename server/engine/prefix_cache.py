"""Decides which slot of the key-value store holds which token, and shares slots between equal prefixes."""

from collections import OrderedDict

ROOT = -1


class PrefixCache:
    """A trie with a slot at each node.

    Whoever holds a slot holds its ancestors, and lets go of the deepest first. So the slot that has been
    idle the longest is always a leaf, and can be evicted alone.
    """

    def __init__(self, capacity: int) -> None:
        self._children: dict[tuple[int, int], int] = {}
        self._edges: dict[int, tuple[int, int]] = {}
        self._holders = [0] * capacity
        self._empty = list(reversed(range(capacity)))
        self._idle: OrderedDict[int, None] = OrderedDict()

    @property
    def available(self) -> int:
        return len(self._empty) + len(self._idle)

    def match(self, tokens: list[int]) -> list[int]:
        """The slots of the longest known prefix."""
        slots, parent = [], ROOT
        for token in tokens:
            if (child := self._children.get((parent, token))) is None:
                break
            slots.append(child)
            parent = child
        return slots

    def allocate(self, count: int) -> list[int]:
        slots = [self._empty.pop() if self._empty else self._evict() for _ in range(count)]
        self.hold(slots)
        return slots

    def extend(self, path: list[int], tokens: list[int], slots: list[int]) -> None:
        """Appends freshly computed slots to a held path, and offers them to others."""
        for token, slot in zip(tokens, slots, strict=True):
            edge = (path[-1] if path else ROOT, token)
            known = self._children.setdefault(edge, slot)
            self._edges[known] = edge
            if known != slot:
                self.hold([known])
                self.release([slot])
            path.append(known)

    def hold(self, slots: list[int]) -> None:
        for slot in slots:
            self._holders[slot] += 1
            self._idle.pop(slot, None)

    def release(self, slots: list[int]) -> None:
        for slot in reversed(slots):
            self._holders[slot] -= 1
            if self._holders[slot]:
                continue
            if slot in self._edges:
                self._idle[slot] = None
            else:
                self._empty.append(slot)

    def _evict(self) -> int:
        slot, _ = self._idle.popitem(last=False)
        del self._children[self._edges.pop(slot)]
        return slot
