"""Carving held-out splits from train, so that neither a text nor a document lies on both sides."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from hashlib import blake2b

from ...grammars.words import folded
from .entry import Entry

HELD_OUT_SHARE = 0.1
_ENOUGH_DOCUMENTS = 10


def carve(train: Sequence[Entry], sizes: Mapping[str, int], seed: int) -> tuple[dict[str, list[Entry]], str]:
    """Splits of about these sizes and what is left as train, each in its first order; and a note of it."""
    keys = [folded(entry.sentence.text) for entry in train]
    documents = [None if entry.document is None else (entry.file, entry.document) for entry in train]
    homes, unit = None, "whole documents"
    if len(set(documents)) >= _ENOUGH_DOCUMENTS:
        homes = _deal(tied_rows(keys, documents), keys, sizes, seed)
    if homes is None or any(homes.count(split) < size / 2 for split, size in sizes.items()):
        homes, unit = _deal(tied_rows(keys, [None] * len(keys)), keys, sizes, seed), "sentences"
    splits: dict[str, list[Entry]] = defaultdict(list)
    for entry, home in zip(train, homes, strict=True):
        splits[home].append(entry)
    carved = " and ".join(f"{split} ({len(splits[split]):,})" for split in sizes if split in splits)
    lacking = " or ".join(split for split in sizes if split not in splits)
    notes = (
        [f"Carved {carved} from {len(train):,} sentences, as {unit} drawn with seed {seed}."]
        if carved
        else []
    )
    notes += [f"There are too few distinct sentences to carve {lacking} from train."] if lacking else []
    return dict(splits), " ".join(notes)


def tied_rows(keys: Sequence[str], documents: Sequence[Hashable]) -> list[list[int]]:
    """The rows that a shared text or a shared document ties together."""
    parent = list(range(len(keys)))

    def root(row: int) -> int:
        while parent[row] != row:
            parent[row] = parent[parent[row]]
            row = parent[row]
        return row

    first: dict[Hashable, int] = {}
    for row, ties in enumerate(zip(keys, documents, strict=True)):
        for tie in ties:
            if tie is not None and (earlier := first.setdefault(tie, row)) != row:
                parent[root(row)] = root(earlier)
    groups = defaultdict(list)
    for row in range(len(keys)):
        groups[root(row)].append(row)
    return list(groups.values())


def _deal(groups: list[list[int]], keys: Sequence[str], sizes: Mapping[str, int], seed: int) -> list[str]:
    """Each row's split. A hash orders the groups, so that no Python version or row order moves them."""
    groups.sort(key=lambda rows: blake2b(f"{seed} {min(keys[row] for row in rows)}".encode()).digest())
    homes = ["train"] * len(keys)
    for split, size in sizes.items():
        taken = 0
        left: list[list[int]] = []
        for at, rows in enumerate(groups):
            is_last_of_train = not left and at == len(groups) - 1
            if taken < size and taken + len(rows) <= 1.5 * size and not is_last_of_train:
                taken += len(rows)
                for row in rows:
                    homes[row] = split
            else:
                left.append(rows)
        if not taken and len(left) > 1:
            left.remove(smallest := min(left, key=len))
            for row in smallest:
                homes[row] = split
        groups = left
    return homes
