"""What `client data` counts and shows. Users' text goes through `Text`, never through rich's markup."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..core import Corpus, Sentence
from ..progress import printable
from .copies import copy_key_of
from .download import data_folders
from .named import CATALOG, is_present

_SAMPLES = 5
_SAMPLE_LENGTH = 400


def list_corpora() -> dict[str, Any]:
    corpora = [
        {"name": name, "about": named.about, "task": named.task, "terms": named.terms, "credit": named.credit}
        | {"present": is_present(name)}
        for name, named in CATALOG.items()
    ]
    return {"corpora": corpora, "folder": str(data_folders()[0])}


def summarise(corpus: Corpus, only: str | None = None) -> dict[str, Any]:
    key_of = copy_key_of(corpus)
    texts = {split: [key_of(each.text) for each in sentences] for split, sentences in corpus.splits.items()}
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
            "intent_counts": dict(Counter(each.intent for each in sentences if each.intent).most_common()),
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


def catalog(listing: dict[str, Any]) -> RenderableType:
    rows = [
        [
            each["name"],
            each["task"],
            "yes" if each["present"] else "no",
            each["about"],
            f"{each['terms']}. {each['credit']}",
        ]
        for each in listing["corpora"]
    ]
    return Group(
        _table(["name", "task", "here", "about", "terms and credit"], rows),
        _plain(
            f"A corpus that is not here is downloaded on first use to {listing['folder']}. "
            "For media, bring your own copy.",
            "dim",
        ),
    )


def overview(corpus: Corpus, summary: dict[str, Any]) -> RenderableType:
    splits = summary["splits"]
    counts = ["sentences", "spans", "labels", "without_spans", "repeats"]
    labels: Counter[str] = sum((Counter(each["label_counts"]) for each in splits.values()), Counter())
    parts: list[RenderableType] = [
        _plain(f"{corpus.name} ({'entities and slots' if corpus.task == 'both' else corpus.task})", "bold"),
        _table(
            ["split", *(name.replace("_", " ") for name in counts)],
            [[split, *(each[name] for name in counts)] for split, each in splits.items()],
        ),
        "",
        _table(
            ["label", *splits],
            [
                [label, *(each["label_counts"].get(label, 0) for each in splits.values())]
                for label, _ in labels.most_common()
            ],
        ),
        "",
    ]
    if intents := sum((Counter(each["intent_counts"]) for each in splits.values()), Counter[str]()):
        rows = [
            [intent, *(each["intent_counts"].get(intent, 0) for each in splits.values())]
            for intent, _ in intents.most_common()
        ]
        parts += [_table(["intent", *splits], rows), ""]
    sentences = corpus.splits[next(iter(splits))]
    marked = [sentence for sentence in sentences if sentence.spans] or sentences
    parts += map(highlighted, marked[:: max(1, len(marked) // _SAMPLES)][:_SAMPLES])
    warnings = [_plain(warning, "yellow") for warning in _warnings(splits)] + [
        _plain(note) for note in corpus.notes
    ]
    return Group(*parts, Text(), *warnings) if warnings else Group(*parts)


def highlighted(sentence: Sentence) -> Text:
    """`[label : value]`, which shows the spans without colour too. Overlapping spans follow the text."""
    shown, at = Text(), 0
    overlapping = []
    for span in sorted(sentence.spans, key=lambda span: (span.start, -span.end)):
        if span.end > _SAMPLE_LENGTH:
            continue
        mark = Text.assemble(
            (f"[{span.label} : ", "cyan"), _plain(sentence.value(span), "bold"), ("]", "cyan")
        )
        if span.start < at:
            overlapping.append(mark)
        else:
            shown += _plain(sentence.text[at : span.start]) + mark
            at = span.end
    shown += _plain(sentence.text[at:_SAMPLE_LENGTH] + ("..." if len(sentence.text) > _SAMPLE_LENGTH else ""))
    return shown + Text("  also ", "dim") + Text(" ").join(overlapping) if overlapping else shown


def _warnings(splits: dict[str, Any]) -> list[str]:
    warnings = []
    for split, each in splits.items():
        if missing := each["labels_missing_from_train"]:
            warnings.append(f"Labels in {split} that train lacks: {', '.join(missing)}.")
        for other in {"dev": ["train"], "test": ["train", "dev"]}.get(split, []):
            if count := each["also_in"].get(other):
                warnings.append(f"Sentences of {split} that are also in {other}: {count:,}.")
        if count := each["with_overlapping_spans"]:
            warnings.append(f"Sentences of {split} with nested or overlapping spans: {count:,}.")
    return warnings


def _plain(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))


def _table(names: Sequence[str], rows: Sequence[Sequence[str | int]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, name in enumerate(names):
        figures = bool(rows) and isinstance(rows[0][at], int)
        table.add_column(name, justify="right" if figures else "left", no_wrap=figures, overflow="fold")
    for row in rows:
        table.add_row(*(_plain(cell if isinstance(cell, str) else f"{cell:,}") for cell in row))
    return table
