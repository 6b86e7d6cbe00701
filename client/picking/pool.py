"""The texts to pick from: distinct, not yet labelled, and in a seeded random order."""

import heapq
from collections.abc import Iterable

from ...grammars.words import folded
from ..digest import digest
from ..extraction.documents import Document


def shuffled_sample(
    documents: Iterable[Document], size: int, labelled: Iterable[str], seed: int
) -> list[Document]:
    """In bounded memory. The order follows from the texts, so the order of the file makes no difference."""
    known = {"", *map(folded, labelled)}
    kept: dict[bytes, Document] = {}
    for document in documents:
        if (text := folded(document.text)) not in known:
            kept.setdefault(digest([seed, text]), document)
            if len(kept) > 2 * size:
                kept = {key: kept[key] for key in heapq.nsmallest(size, kept)}
    return [kept[key] for key in sorted(kept)[:size]]
