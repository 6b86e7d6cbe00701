"""Who labelled a record decides its use.

A person's labels are gold. A model's are silver: systems learn from them, and are never scored against them.
A text that nobody has labelled is used for neither.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...grammars.words import folded
from ..core import Sentence
from ..errors import InputError
from ..progress import counted
from .records import Entry

_TRUST = "If a person has checked them, pass --trust-labels"


def with_origin(entry: Entry, trusted: bool) -> Entry:
    """Applies `--trust-labels`. Without it, a text that may lack spans counts as unlabelled.

    So does an unchecked text from `pick`: its spans are guesses on the texts that a system finds hardest.
    """
    sentence = entry.sentence
    if trusted and not sentence.is_gold:
        return entry._replace(sentence=replace(sentence, labelled_by="person", teacher_saw=None))
    if not trusted and (entry.partial or entry.truncated or (entry.picked and not sentence.is_gold)):
        blank = replace(sentence, spans=(), labelled_by="nobody", teacher_saw=None)
        return entry._replace(sentence=blank, confidences=None, unplaced=())
    return entry


def incomplete_notes(entries: Sequence[Entry]) -> Iterator[str]:
    for kind, found in (
        ("from a truncated reply", [each for each in entries if each.truncated]),
        ("with only yes-or-no answers on single spans", [each for each in entries if each.partial]),
    ):
        if found:
            yield (
                f"{counted(len(found), 'records')} {kind} may lack spans, first at {found[0].place}. "
                "Such records were read as unlabelled. --trust-labels keeps their spans."
            )


def learnable(sentences: Iterable[Sentence]) -> list[Sentence]:
    """The distinct labelled sentences. A person's labels for a text replace a model's."""
    labelled = [each for each in sentences if each.labelled_by != "nobody"]
    if not all(each.is_gold for each in labelled):
        gold = {folded(each.text) for each in labelled if each.is_gold}
        labelled = [each for each in labelled if each.is_gold or folded(each.text) not in gold]
    return list(dict.fromkeys(labelled))


def gold_rows(sentences: Sequence[Sentence], name: str) -> list[int]:
    """The rows that may be scored. Raises InputError if a score on them would mean nothing."""
    rows = [row for row, each in enumerate(sentences) if each.is_gold]
    if not rows:
        raise InputError(no_gold_message(sentences, name))
    if not any(sentences[row].spans or sentences[row].intent for row in rows):
        raise InputError(no_span_message(len(rows), name))
    return rows


def no_span_message(sentences: int, name: str) -> str:
    return (
        f"{name} has no span in any of its {sentences:,} gold sentences, so there is nothing to score. "
        "Label them, or name the field that holds their spans with --label-column."
    )


def no_gold_message(sentences: Iterable[Sentence], name: str) -> str:
    return (
        f"{name} has no sentence that a person labelled, so there is nothing to score against: "
        f"{_counted(sentences)}. {_TRUST}. Otherwise make a test set with "
        "`client pick TEXTS --count 0 --random 100 --out test.jsonl`, and label it."
    )


def origin_notes(splits: Mapping[str, Sequence[Sentence]]) -> Iterator[str]:
    for name, sentences in splits.items():
        if counted := _counted(sentences):
            is_silver = any(each.labelled_by == "model" for each in sentences)
            training = "Only the model-labelled ones are" if is_silver else "Nor are they"
            yield f"In {name}, {counted}. Such records are never scored. {training} trained on. {_TRUST}."


def _counted(sentences: Iterable[Sentence]) -> str:
    counts = Counter(each.labelled_by for each in sentences)
    words = {"model": "model-labelled", "nobody": "not labelled yet"}
    return " and ".join(
        f"{count:,} {'record is' if count == 1 else 'records are'} {words[origin]}"
        for origin, count in sorted(counts.items())
        if origin in words
    )
