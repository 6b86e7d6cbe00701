"""What `client data` counts."""

from collections import Counter
from itertools import pairwise
from typing import Any

from ...grammars.words import folded
from ..core import Corpus
from .catalog import CATALOG
from .download import data_folders
from .named import is_present


def list_corpora() -> dict[str, Any]:
    corpora = [
        {"name": name, "about": named.about, "task": named.task, "terms": named.terms, "credit": named.credit}
        | {"present": is_present(name)}
        for name, named in CATALOG.items()
    ]
    return {"corpora": corpora, "folder": str(data_folders()[0])}


def summarise(corpus: Corpus, only: str | None = None) -> dict[str, Any]:
    texts = {split: [folded(each.text) for each in sentences] for split, sentences in corpus.splits.items()}
    distinct = {split: set(keys) for split, keys in texts.items()}
    labels = {
        split: Counter(span.label for sentence in sentences for span in sentence.spans)
        for split, sentences in corpus.splits.items()
    }
    splits = {
        split: {
            "sentences": len(sentences),
            "spans": labels[split].total(),
            "labels": len(labels[split]),
            "label_counts": dict(labels[split].most_common()),
            "labels_missing_from_train": sorted(
                labels[split].keys() - labels.get("train", labels[split]).keys()
            ),
            "without_spans": sum(not sentence.spans for sentence in sentences),
            "with_overlapping_spans": sum(
                any(a.end > b.start for a, b in pairwise(s.spans)) for s in sentences
            ),
            "repeats": len(sentences) - len(distinct[split]),
            "also_in": {
                other: sum(key in distinct[other] for key in texts[split])
                for other in texts
                if other != split
            },
        }
        for split, sentences in corpus.splits.items()
        if only in (None, split)
    }
    return {"name": corpus.name, "task": corpus.task, "splits": splits, "notes": list(corpus.notes)}
